import pytest

from flowhawk.engine.stages import Learner
from flowhawk.model.baseline import Habit, load_baseline
from flowhawk.model.file import load_model
from flowhawk.model.scorer import Scorer
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import FlowBatch
from flowhawk.schema.tally import Tally
from tests.model.builders import browsing, flood, incidents_of, mixed, scan

HOUR = 3600


def learn(flows):
    learner = Learner(Scorer(load_model()), Tally())
    learner.add(learner.scorer.classify(FlowBatch(flows)), int(flows["start"][-1]))
    return learner.baseline()


@pytest.fixture(scope="module")
def hourly_load_test():
    return learn(mixed(*(flood(hour * (HOUR + 1), 300) for hour in range(5))))


def test_a_habit_is_silenced_also_after_saving(hourly_load_test, tmp_path):
    hourly_load_test.save(tmp_path / "site.json")
    later = flood(30 * HOUR, 300)
    assert [alert.family for alert in incidents_of(later)] == ["dos"]
    assert incidents_of(later, baseline=load_baseline(tmp_path / "site.json")) == []


def test_a_habit_covers_neither_another_target_nor_a_far_higher_pace(hourly_load_test):
    for attack in (flood(0, 300, target="192.0.2.10"), flood(0, 3000, gap=0.0002)):
        assert [alert.family for alert in incidents_of(attack, baseline=hourly_load_test)] == ["dos"]


@pytest.mark.parametrize("around", [browsing(), browsing()[:0]], ids=["among traffic", "alone"])
def test_one_scan_and_one_flood_in_the_baseline_hide_nothing(around):
    traffic = mixed(around, scan(10), flood(50))
    assert sorted(alert.family for alert in incidents_of(traffic, baseline=learn(traffic))) == ["dos", "scan"]


def test_format_1_opens(tmp_path):
    (tmp_path / "site.json").write_text(
        '{"format": 1, "flows": 9, "hours": 24.0, "habits": [{"family": "dos", "protocol": 6, "source": null,'
        ' "target": "2001:db8::9", "port": 80, "pace": 12.5}]}'
    )
    assert load_baseline(tmp_path / "site.json").habits == (Habit("dos", 6, None, "2001:db8::9", 80, 12.5),)


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 1, "habits": [{"family": "dos"}]}'])
def test_a_bad_file_is_named(tmp_path, text):
    (tmp_path / "site.json").write_text(text)
    with pytest.raises(InputError, match=r"site\.json: not a baseline"):
        load_baseline(tmp_path / "site.json")


def test_an_edited_family_counts_in_any_case_and_an_empty_one_is_refused(tmp_path, hourly_load_test):
    hourly_load_test.save(path := tmp_path / "site.json")
    path.write_text(path.read_text().replace('"dos"', '"DoS"'))
    assert incidents_of(flood(30 * HOUR, 300), baseline=load_baseline(path)) == []
    path.write_text(path.read_text().replace('"DoS"', "null"))
    with pytest.raises(InputError, match=r"got `null` - at `\$\[0\].family"):
        load_baseline(path)
