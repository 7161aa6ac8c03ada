import gzip
import os
import time

import pytest

from flowhawk.schema.errors import InputError
from flowhawk.schema.tally import Tally
from flowhawk.tables.growing_log import GrowingFlows
from flowhawk.tables.times import TimeOptions
from tests.tables.builders import cic_csv, cic_row, eve_record, json_lines, zeek_record, zeek_tsv

LOGS = {
    "zeek": lambda ports: zeek_tsv([zeek_record(id_resp_p=port) for port in ports]),
    "zeek-json": lambda ports: json_lines([zeek_record(id_resp_p=port) for port in ports]),
    "eve": lambda ports: json_lines([{"event_type": "stats"}, *(eve_record(dest_port=port) for port in ports)]),
    "cic": lambda ports: cic_csv([cic_row(Dst_Port=port) for port in ports]),
}


class Follower:
    def __init__(self, path, content=None, position=None):
        self.path, self.tally = path, Tally()
        if content is not None:
            path.write_bytes(content)
        self.log = GrowingFlows(path, self.tally, TimeOptions.of(None, None), lambda *table: [])
        if position:
            self.log.tail.resume(position)

    def append(self, content, path=None):
        with (path or self.path).open("ab") as file:
            file.write(content)

    def ports(self):
        """What a few looks find."""
        return [port for _ in range(12) for batch in self.log.read() for port in batch.flows["dport"].tolist()]

    def stop(self):
        self.log.tail.close()
        return self.log.tail.position()


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.setattr("flowhawk.tables.follow.LINGER_SECONDS", 0)
    made = []
    yield lambda *given: made.append(Follower(tmp_path / "conn.log", *given)) or made[-1]
    for follower in made:
        follower.stop()


def rows(log, *ports):
    """Rows without the header."""
    return log([9, *ports])[len(log([9])) :]


@pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)
class TestFollowing:
    def test_a_log_that_grows_from_nothing_in_pieces(self, follow, log):
        follower, content, seen = follow(b""), log([1, 2, 3]), []
        for start in range(0, len(content), 97):
            follower.append(content[start : start + 97])
            seen += follower.ports()
        follower.append(content.splitlines()[-1][:50])
        assert seen + follower.ports() == [1, 2, 3]
        assert set(follower.tally.skipped) <= {"records that are not flows"}

    def test_a_last_line_without_its_break_is_read_once_it_is_whole_and_the_log_is_quiet(self, follow, log):
        content = log([1, 2]).partition(b"#close")[0].rstrip()
        follower = follow(content[:-30])
        os.utime(follower.path, (0, 0))
        assert follower.ports() == [1]
        follower.append(content[-30:])
        assert follower.ports() == []
        os.utime(follower.path, (0, 0))
        assert follower.ports() == [2]
        follower.append(b"\n" + rows(log, 3))
        assert follower.ports() == [3]
        assert set(follower.tally.skipped) <= {"records that are not flows"}

    def test_a_torn_last_line_of_a_rotated_log_is_counted(self, follow, tmp_path, log):
        follower = follow(log([1, 2]).partition(b"#close")[0][:-30])
        assert follower.ports() == [1]
        follower.path.rename(tmp_path / "log.1")
        follower.append(log([3]))
        assert follower.ports()[-1] == 3
        assert set(follower.tally.skipped) - {"records that are not flows"}

    def test_a_log_that_is_renamed_and_written_to_before_its_successor_comes(self, follow, tmp_path, log):
        follower = follow(log([1]))
        assert follower.ports() == [1]
        old = follower.path.rename(tmp_path / "log.1")
        assert follower.ports() == []
        follower.append(rows(log, 2), old)
        follower.append(log([3]))
        assert follower.ports() == [2, 3]

    def test_a_log_that_is_emptied_and_has_grown_past_its_old_length(self, follow, log):
        follower = follow(log([1]))
        assert follower.ports() == [1]
        follower.path.write_bytes(log([2, 3]))
        assert follower.ports() == [2, 3]

    @pytest.mark.parametrize("hole", [0, 3000])
    def test_a_log_that_is_copied_and_emptied_goes_on_without_a_header(self, follow, tmp_path, log, hole):
        follower = follow(log([1]))
        assert follower.ports() == [1]
        (tmp_path / "conn.log.1").write_bytes(log([1, 2]))
        follower.path.write_bytes(bytes(hole) + rows(log, 3, 4))
        assert follower.ports() == [2, 3, 4]
        assert not follower.tally.notes

    def test_a_restart_reads_on_through_rotated_and_compressed_files(self, follow, tmp_path, log):
        first = follow(log([1]))
        assert first.ports() == [1]
        first.append(rows(log, 2))
        second = follow(None, first.stop())
        assert second.ports() == [2]
        now = time.time()
        for age, name, ports in ((-9, "conn.log.3", [7]), (1, "conn.log.2.gz", [1, 2, 3]), (2, "conn.log.1", [4])):
            (tmp_path / name).write_bytes(gzip.compress(log(ports)) if name.endswith("gz") else log(ports))
            os.utime(tmp_path / name, (now + age, now + age))
        (tmp_path / "conn_long.log").write_bytes(log([8]))
        third = follow(log([5]), second.stop())
        assert third.ports() == [3, 4, 5]
        assert not third.tally.notes

    def test_a_restart_says_when_the_rotated_file_is_gone(self, follow, log):
        first = follow(log([1]))
        first.ports()
        second = follow(log([5]), first.stop())
        assert second.ports() == [5]
        assert "were lost" in second.tally.notes[0]


def test_a_zeek_log_that_was_emptied_before_the_start_takes_the_header_of_its_copy(follow, tmp_path):
    (tmp_path / "conn.log.1.gz").write_bytes(gzip.compress(LOGS["zeek"]([1])))
    assert follow(rows(LOGS["zeek"], 2, 3)).ports() == [2, 3]


def test_a_zeek_log_whose_columns_change(follow):
    record = zeek_record(id_resp_p=2)
    follower = follow(LOGS["zeek"]([1]) + zeek_tsv([dict(reversed(record.items()))]))
    assert follower.ports() == [1, 2]


@pytest.mark.parametrize("header_too", [True, False])
@pytest.mark.parametrize("separator", [b",", b";"])
def test_a_zeek_log_that_was_saved_with_another_separator(follow, separator, header_too):
    lines = LOGS["zeek"]([1, 2]).splitlines(keepends=True)
    saved = (line.replace(b"\t", separator) if header_too or line[:1] != b"#" else line for line in lines)
    assert follow(b"".join(saved)).ports() == [1, 2]


def test_a_runaway_line_does_not_end_a_sensor(follow, monkeypatch):
    monkeypatch.setattr("flowhawk.tables.follow.MAX_LINE", 2000)
    follower = follow(LOGS["eve"]([1]) + b"x" * 7000 + b"\n" + LOGS["eve"]([2]))
    assert follower.ports() == [1, 0, 2]  # An unusable row keeps its place, with no flow.
    assert follower.tally.skipped["lines that are not JSON objects"] == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(LOGS["zeek"]([1])), "compressed"),
        (b"words\n" * 20, "conn.log"),
        (b"a,b\n1,2\n", "no addresses"),
        (LOGS["cic"]([1]).replace(b"\n", b"\r"), "carriage returns"),
    ],
    ids=["gzip", "text", "table", "returns"],
)
def test_what_cannot_be_followed(follow, content, cause):
    with pytest.raises(InputError, match=cause):
        follow(content).ports()
