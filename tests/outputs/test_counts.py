from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from flowhawk.outputs import host_counts, timeline
from flowhawk.outputs.charts import number_axis, time_axis
from flowhawk.outputs.host_counts import Host, HostCounts
from flowhawk.outputs.timeline import Timeline
from flowhawk.schema.flow import DAY, IPV4_PREFIX, SECOND
from tests.outputs.builders import NOON, flows


@given(st.lists(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(NOON, NOON + DAY), min_size=1), min_size=1))
def test_any_times_give_a_small_picture_that_accounts_for_every_flow(batches):
    line = Timeline()
    for times in batches:
        line.add(np.array(times), np.array(times) % 2 == 0)
    columns = line.columns([])
    assert len(columns.benign) <= timeline.MOST_COLUMNS
    assert columns.benign.sum() + columns.flagged.sum() + columns.strays == sum(map(len, batches))
    assert 1 <= len(time_axis(columns.start, columns.end).ticks) <= 7


def test_a_week_is_counted_exactly():
    line, times = Timeline(), NOON + np.arange(7 * 86400) * SECOND
    for part in np.array_split(times, 9):
        line.add(part, part % (4 * SECOND) == 0)
    columns = line.columns([])
    assert (columns.step, set(columns.benign), set(columns.flagged)) == (3600 * SECOND, {2700}, {900})


def test_one_wrong_clock_does_not_flatten_the_picture_unless_it_is_an_incident():
    line = Timeline()
    line.add(np.r_[5, NOON + np.arange(1000) * 50_000], np.zeros(1001, bool))
    assert (line.columns([]).strays, line.columns([]).step) == (1, SECOND // 2)
    assert line.columns([5]).strays == 0


def test_host_counts_equal_a_plain_count(monkeypatch):
    monkeypatch.setattr(host_counts, "MERGE_AT", 100)
    sources, targets = np.random.default_rng(1).integers(1, 40, (2, 2000))
    traffic, counts = flows(2000, src_lo=IPV4_PREFIX + sources, dst_lo=IPV4_PREFIX + targets), HostCounts(50)
    flagged = sources > targets
    for part in np.array_split(np.arange(2000), 33):
        counts.add(traffic[part], flagged[part])
    plain = [Counter(side.tolist()) for side in (sources, targets, sources[flagged], targets[flagged])]
    assert set(counts.top(50)) == {Host(f"0.0.0.{n}", *(side[n] for side in plain)) for n in range(1, 40)}
    assert counts.exact


def test_a_flood_of_sources_pushes_out_neither_busy_nor_watched_hosts():
    counts = HostCounts(100)
    counts.watch(["2001:db8::1"])
    counts.add(flows(source="2001:db8::1"), np.ones(1, bool))
    for wave in range(3):
        counts.add(flows(70_000, src_lo=IPV4_PREFIX + wave * 70_000 + np.arange(70_000)), np.ones(70_000, bool))
    assert counts.notable(2) == [Host("2001:db8::1", 1, 0, 1, 0), Host("192.0.2.9", 0, 210_001, 0, 210_001)]
    assert (len(counts), counts.exact) == (100, False)


@given(st.lists(st.floats(0, 1e12), min_size=1))
def test_an_axis_takes_in_its_values(values):
    axis = number_axis("", values, str)
    slack = (axis.high - axis.low) * 1e-6 + max(values) * 1e-12
    assert axis.low - slack <= min(values) <= max(values) <= axis.high + slack
    assert 2 <= len(axis.ticks) <= 8
