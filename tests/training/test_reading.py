import numpy as np
import polars as pl
import pytest

from flowhawk.schema.errors import InputError
from flowhawk.training.train import train
from flowhawk.training.watcher import Watcher
from tests.training.builders import dataset_of, flow_frame, labelled_frame, saved

INPUTS = ["bytes", "service", "jitter", "seconds"]
ATTACK = pl.col("Label") != "BENIGN"
ROW = pl.int_range(pl.len())


@pytest.mark.parametrize(
    ("name", "column", "reason"),
    [
        ("id", ROW.shuffle(seed=0), "an id"),
        ("IPV4_SRC_ADDR", ROW % 7, "an address"),
        ("Stime", ROW % 7, "a time"),
        ("L4_DST_PORT", ROW % 7, "a port"),
        ("Attempted Category", ROW % 7, "a second label"),
        ("counter", ROW + 5000, "a row number or a time"),
        ("peer", pl.format("10.0.0.{}", ROW % 7), "an address"),
        ("seen", pl.format("2024-01-0{} 10:00", ROW % 7 + 1), "a time"),
        ("token", pl.format("C{}x", ROW), "an id"),
        ("bad", ATTACK.cast(int), "a second label"),
        ("kind", pl.col("Label").str.reverse(), "a second label"),
    ],
)
def test_columns_that_give_the_label_away_are_left_out_and_named(name, column, reason):
    frame, watcher = labelled_frame().with_columns(column.alias(name)), Watcher(quiet=True)
    dataset = dataset_of(frame, watcher)
    assert dataset.inputs == INPUTS
    assert f"{name} ({reason})" in watcher.notes[0]
    np.testing.assert_array_equal(dataset.hashes, dataset_of(labelled_frame()).hashes)
    assert name in dataset_of(frame, keep=[name.upper()]).inputs


def test_addresses_ports_and_times_make_flows_and_not_inputs():
    dataset = dataset_of(flow_frame())
    assert {*dataset.left_out} == {"Src IP", "Src Port", "Dst IP", "Dst Port", "Timestamp"}
    assert dataset.has_flows and dataset.flows["dport"].max() > 443


def test_a_column_of_names_is_preferred_to_one_of_numbers():
    frame = labelled_frame().with_columns(Attack="Label", Label=ATTACK.cast(int))
    assert dataset_of(frame).families == ["benign", "dos", "scan"]
    numbered = dataset_of(frame, label="label")
    assert (numbered.classes, numbered.families, numbered.inputs) == (["0", "1"], ["benign", "attack"], INPUTS)


def test_frames_files_and_folders_give_the_same_rows(tmp_path):
    frame = labelled_frame()
    saved(frame.head(200), tmp_path / "a.csv")
    other = frame.tail(400).select(reversed(frame.columns)).with_columns(pl.col("Label", "service").str.to_uppercase())
    other.rename(str.upper).write_csv(tmp_path / "b.csv", separator=";", decimal_comma=True)
    (tmp_path / "README").write_text("Our flows.\n")
    expected = dataset_of(frame)
    for data in (tmp_path, [tmp_path, tmp_path / "a.csv"], pytest.importorskip("pandas").DataFrame(frame.to_dict())):
        dataset = dataset_of(data)
        np.testing.assert_array_equal(dataset.values, expected.values)
        np.testing.assert_array_equal(dataset.labels, expected.labels)


def test_rows_without_a_label_are_counted():
    watcher = Watcher(quiet=True)
    frame = labelled_frame().with_columns(pl.when(ROW >= 10).then("Label"))
    assert len(dataset_of(frame, watcher)) == 590
    assert "10 rows without a label" in watcher.notes[0]


def test_benign_can_be_named():
    frame = labelled_frame(labels=("fine", "nasty"))
    assert dataset_of(frame, benign=["Fine"]).families == ["benign", "nasty"]
    assert dataset_of(labelled_frame(labels=("0", "1")), benign=["1"]).families == ["benign", "attack"]


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        (labelled_frame().drop("Label"), {}, "no label column"),
        (labelled_frame(), {"label": "kind"}, "no column 'kind'"),
        (labelled_frame(), {"label": "jitter"}, "too many for a label"),
        (labelled_frame(labels=["BENIGN"]), {}, "one class, 'BENIGN'"),
        (labelled_frame(labels=["NeedManualLabel"]), {}, "no usable row has a label"),
        (labelled_frame(labels=["fine", "nasty"]), {}, "--benign"),
        (labelled_frame(), {"benign": "ok"}, "not one of the labels"),
        (labelled_frame(labels=["BENIGN"]).vstack(labelled_frame(1, labels=["Bot"])), {}, r"too few.*Bot \(1\)"),
        (labelled_frame().select("Label", fixed=1), {}, "too few different rows"),
        (labelled_frame(), {"arch": "svm"}, "'svm' is not one of hybrid"),
        (labelled_frame(), {"arch": "tree", "epochs": 3}, "tree has no epochs"),
        (labelled_frame(), {"dense": (0,)}, "size is 0"),
        (labelled_frame(), {"epoch": 3}, "option 'epoch'"),
    ],
)
def test_what_cannot_be_trained_on_is_refused(frame, options, cause):
    with pytest.raises(InputError, match=cause):
        train(frame, quiet=True, **options)


def test_a_class_too_small_to_split_is_named_first_and_still_learnt(capfd):
    model = train(labelled_frame().vstack(labelled_frame(1, labels=["Bot"])), arch="tree")
    assert capfd.readouterr().err.startswith("Classes with too few different rows to split 2 ways: Bot (1).")
    assert "Bot" in model.rows.settings["classes"]


def test_the_output_never_replaces_an_input(tmp_path):
    path = saved(labelled_frame(), tmp_path / "a.csv")
    with pytest.raises(InputError, match="also an input"):
        train(tmp_path, path)
