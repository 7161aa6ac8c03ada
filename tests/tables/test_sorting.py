import tempfile
from operator import itemgetter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import FLOW
from flowhawk.schema.order import start_order
from flowhawk.tables.sorting import sort_records

RECORD = np.dtype([("row", "i4"), ("flow", FLOW), ("columns", "f4", 3)])


def make_records(count, starts, seed=0):
    random = np.random.default_rng(seed)
    records = np.zeros(count, RECORD)
    records["row"] = np.arange(count)
    records["flow"]["start"] = random.integers(-1, starts, count)
    records["flow"]["dport"] = random.integers(0, 50, count)
    return records


@given(st.integers(1, 600), st.sampled_from([0, 3, 1500, 10**6]), st.integers(1, 700), st.integers(0, 99))
def test_any_order_and_any_memory_give_one_order(count, starts, in_memory, seed):
    records = make_records(count, starts, seed)
    shuffled = np.random.default_rng(seed).permutation(records)
    result = np.concatenate(list(sort_records(np.array_split(shuffled, 9), in_memory * RECORD.itemsize)))
    assert np.array_equal(result["flow"], records["flow"][start_order(records["flow"])])
    assert np.array_equal(result[np.argsort(result["row"])], records)
    assert (np.diff(result["flow"]["start"]) >= 0).all()


def test_no_records():
    assert list(sort_records([])) == list(sort_records([make_records(0, 5)])) == []


def test_nothing_is_left_on_disk_even_while_sorting(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    batches = sort_records(np.array_split(make_records(100, 50), 10), 1000)
    assert len(next(batches)) and not list(tmp_path.iterdir())
    batches.close()


def test_a_temporary_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    assert len(next(sort_records([make_records(100, 50)]))) == 100
    with pytest.raises(InputError, match=r"gone.*TMPDIR"):
        list(sort_records([make_records(100, 50)], 1000))


@pytest.mark.parametrize("spread", [2, 30, 3000])
def test_each_key_orders_the_ties_of_those_before_it_and_full_ties_keep_their_order(spread):
    records = np.zeros(2000, [(name, "i8") for name in ("a", "b", "c", "row")])
    for name in "abc":
        records[name] = np.random.default_rng(ord(name)).integers(-spread, spread, len(records))
    records["row"] = np.arange(len(records))
    [result] = sort_records([records], keys=[itemgetter(name) for name in "abc"])
    assert result.tolist() == sorted(records.tolist())
