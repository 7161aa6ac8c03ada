import pytest

from flowhawk.schema.errors import InputError
from flowhawk.schema.files import check_output, whole_file


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "old")]


def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "out.csv"
    path.touch(0o600)
    with whole_file(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_an_input_is_refused_under_any_name(tmp_path):
    (tmp_path / "in.pcap").touch()
    (tmp_path / "link").symlink_to(tmp_path / "in.pcap")
    with pytest.raises(InputError, match="is also an input"):
        check_output(tmp_path / "link", [tmp_path / "in.pcap"])
