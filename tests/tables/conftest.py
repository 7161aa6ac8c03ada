import pytest

from tests.tables.builders import read_whole


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Read these bytes as a table named day.csv."""
    path = tmp_path_factory.mktemp("tables") / "day.csv"

    def read(content, columns=None, **options):
        path.write_bytes(content)
        return read_whole(path, columns, **options)

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few rows span many blocks, and reach past the part of a file that is sampled."""
    monkeypatch.setattr("flowhawk.tables.lines.BLOCK_BYTES", 2500)
    monkeypatch.setattr("flowhawk.tables.lines.HEAD_BYTES", 4000)
