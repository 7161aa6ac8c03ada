import gzip

import pytest

from flowhawk.schema.errors import InputError
from flowhawk.schema.tally import Tally
from flowhawk.tables.follow import follow
from tests.tables.builders import cic_csv, cic_row, eve_record, json_lines, zeek_record, zeek_tsv

LOGS = {
    "zeek": lambda ports: zeek_tsv([zeek_record(id_resp_p=port) for port in ports]),
    "zeek-json": lambda ports: json_lines([zeek_record(id_resp_p=port) for port in ports]),
    "eve": lambda ports: json_lines([{"event_type": "stats"}, *(eve_record(dest_port=port) for port in ports)]),
    "cic": lambda ports: cic_csv([cic_row(Dst_Port=port) for port in ports]),
}


class Follower:
    def __init__(self, path, content):
        self.path, self.tally, self.stopping = path, Tally(), False
        path.write_bytes(content)
        self.batches = follow(path, self.tally, lambda: self.stopping)

    def append(self, content, path=None):
        with (path or self.path).open("ab") as file:
            file.write(content)

    def ports(self):
        """What a few looks find."""
        return [port for _ in range(12) for port in next(self.batches).flows["dport"].tolist()]

    def stop(self):
        self.stopping = True
        return [port for batch in self.batches for port in batch.flows["dport"].tolist()]


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("flowhawk.tables.follow.POLL_SECONDS", 0)
    monkeypatch.setattr("flowhawk.tables.follow.LINGER_SECONDS", 0)


@pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)
class TestFollowing:
    def test_a_log_that_grows_from_nothing_in_pieces(self, tmp_path, log):
        follower, content, seen = Follower(tmp_path / "log", b""), log([1, 2, 3]), []
        for start in range(0, len(content), 97):
            follower.append(content[start : start + 97])
            seen += follower.ports()
        follower.append(content.splitlines()[-1][:50])
        assert seen + follower.stop() == [1, 2, 3]
        assert set(follower.tally.skipped) <= {"records that are not flows"}

    def test_a_log_that_is_renamed_and_written_to_before_its_successor_comes(self, tmp_path, log):
        follower = Follower(tmp_path / "log", log([1]))
        assert follower.ports() == [1]
        old = follower.path.rename(tmp_path / "log.1")
        assert follower.ports() == []
        follower.append(log([1, 2])[len(log([1])) :], old)
        follower.append(log([3]))
        assert follower.ports() == [2, 3]
        assert follower.stop() == []

    def test_a_log_that_is_emptied_and_has_grown_past_its_old_length(self, tmp_path, log):
        follower = Follower(tmp_path / "log", log([1]))
        assert follower.ports() == [1]
        follower.path.write_bytes(log([2, 3]))
        assert follower.ports() == [2, 3]
        follower.stop()

    def test_stopping_reads_what_is_there(self, tmp_path, log):
        follower = Follower(tmp_path / "log", log([1]))
        assert follower.ports() == [1]
        follower.append(log([1, 2])[len(log([1])) :])
        assert follower.stop() == [2]


def test_a_runaway_line_does_not_end_a_sensor(tmp_path, monkeypatch):
    monkeypatch.setattr("flowhawk.tables.follow.MAX_LINE", 2000)
    follower = Follower(tmp_path / "log", LOGS["eve"]([1]) + b"x" * 7000 + b"\n" + LOGS["eve"]([2]))
    assert follower.ports() + follower.stop() == [1, 0, 2]  # An unusable row keeps its place, with no flow.
    assert follower.tally.skipped["lines that are not JSON objects"] == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(LOGS["zeek"]([1])), "compressed"),
        (b"words\n" * 20, "not a capture"),
        (b"a,b\n1,2\n", "no addresses"),
    ],
    ids=["gzip", "text", "table"],
)
def test_what_cannot_be_followed(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        Follower(tmp_path / "log", content).ports()


def test_a_missing_log(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        next(follow(tmp_path / "log", Tally(), lambda: False))
