import csv
import io

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from flowhawk.outputs import table_file
from flowhawk.outputs.table_file import write_table
from flowhawk.schema.errors import InputError
from tests.outputs import processes

FRAME = pl.DataFrame({"Label": [f"row {n}" for n in range(500)], "Size": [n - 0.5 for n in range(500)]})


@pytest.mark.parametrize("name", ["flows.csv", "flows.PARQUET", "[a]*.parquet"])
@pytest.mark.parametrize("part_bytes", [300, 1 << 20])
def test_batches_make_one_table_in_order(tmp_path, monkeypatch, name, part_bytes):
    monkeypatch.setattr(table_file, "PART_BYTES", part_bytes)
    path = tmp_path / name
    assert write_table([FRAME.clear(), *FRAME.iter_slices(1)], path) == 500
    assert_frame_equal((pl.read_csv if name.endswith("csv") else pl.read_parquet)(path.read_bytes()), FRAME)
    assert list(tmp_path.iterdir()) == [path]


@given(st.text(alphabet='=+-@ \t\r\n",a1', min_size=1))
def test_text_never_becomes_a_formula(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "formula.csv"
    frame = pl.DataFrame({text: [text], "kind": pl.Series([text], dtype=pl.Categorical), "number": [-1]})
    write_table([frame], path)
    header, row = csv.reader(io.StringIO(path.read_bytes().decode(), newline=""))
    dangerous = text.lstrip().startswith(tuple("=+-@")) or text[0] in "\t\r"
    assert {header[0], row[0], row[1]} == {f"'{text}" if dangerous else text}
    assert row[2] == "-1"


@pytest.mark.parametrize("name", ["flows.csv", "flows.parquet"])
def test_a_failed_run_leaves_the_old_file(tmp_path, monkeypatch, name):
    def frames():
        yield from (FRAME, FRAME)
        raise KeyboardInterrupt

    monkeypatch.setattr(table_file, "PART_BYTES", 300)
    path = tmp_path / name
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(frames(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_full_disk_gives_one_line_and_no_file(tmp_path):
    code = """
import polars as pl
from flowhawk.outputs import table_file
from flowhawk.schema.errors import InputError
for path in f"{sys.argv[1]}/a.csv", f"{sys.argv[1]}/b.parquet":
    for rows, table_file.PART_BYTES in (50, 1), (50, 1 << 30), (50_000, 1), (50_000, 1 << 30):
        frames = [pl.DataFrame({"x": np.random.rand(rows)}) for _ in range(3)]
        limit_file_size(resource.RLIM_INFINITY)
        table_file.write_table(frames, path)
        size = os.path.getsize(path)
        os.remove(path)
        for room in size // 9, size - 1:
            limit_file_size(room)
            try:
                table_file.write_table(frames, path)
            except InputError as error:
                print(error)
"""
    result = processes.run(code, tmp_path)
    assert result.stderr == ""
    assert ["File too large" in line for line in result.stdout.splitlines()] == [True] * 16
    assert not list(tmp_path.iterdir())


def test_a_dash_is_standard_output(capsysbinary):
    write_table([FRAME.head(1)], "-")
    assert capsysbinary.readouterr().out == b"Label,Size\nrow 0,-0.5\n"


def test_another_format_is_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match=r"flows\.xlsx: cannot write \.xlsx files"):
        write_table(map(pytest.fail, ["read"]), tmp_path / "flows.xlsx")
