import gzip
import lzma
import os
import struct
import subprocess
import sys

import numpy as np
import pytest

from flowhawk.capture import reader
from flowhawk.capture.reader import is_capture, read_captures
from flowhawk.capture.writer import pcapng_bytes
from flowhawk.schema.errors import InputError
from flowhawk.schema.streams import zstd
from flowhawk.schema.tally import Tally
from tests.capture.builders import START, connection, packets, pcap_bytes, udp, write_pcap

SENT = [packet for n in range(40) for packet in connection(n * 0.25, sport=40000 + n)]
FIELDS = ["time", "src_lo", "dst_lo", "sport", "dport", "payload", "flags"]
EXPECTED = packets(SENT).decoded[FIELDS].tolist()

FORMS = {
    "pcap": lambda: pcap_bytes(SENT),
    "big-endian": lambda: pcap_bytes(SENT, order=">"),
    "nanoseconds": lambda: pcap_bytes(SENT, nanoseconds=True),
    "short snap length": lambda: pcap_bytes(SENT, snap=68),
    "pcapng": lambda: pcapng_bytes(packets(SENT)),
    "two sections": lambda: pcapng_bytes(packets(SENT[:9])) + pcapng_bytes(packets(SENT[9:])),
    "gzip": lambda: gzip.compress(pcap_bytes(SENT)),
    "xz": lambda: lzma.compress(pcap_bytes(SENT)),
    "zstd": lambda: b"".join(map(zstd.compress, (pcap_bytes(SENT)[:999], pcap_bytes(SENT)[999:]))),
}


def read(*sources, tally=None, progress=None):
    batches = read_captures(sources, Tally() if tally is None else tally, progress)
    return [row for batch in batches for row in batch.decoded[FIELDS].tolist()]


def saved(tmp_path, content, name="capture.pcap"):
    (tmp_path / name).write_bytes(content)
    return tmp_path / name


@pytest.mark.parametrize("chunk", [7, 1000, reader.CHUNK])
@pytest.mark.parametrize("form", FORMS)
def test_the_content_decides_and_the_chunk_size_does_not(tmp_path, monkeypatch, form, chunk):
    monkeypatch.setattr(reader, "CHUNK", chunk)
    path, tally, used = saved(tmp_path, FORMS[form]()), Tally(), []
    assert is_capture(path)
    assert read(path, tally=tally, progress=used.append) == EXPECTED
    assert tally.read == {"files": 1, "packets": len(SENT), "bytes": sum(len(packet.frame) for packet in SENT)}
    assert (tally.notes, sum(used)) == ([], path.stat().st_size)


@pytest.mark.parametrize(("resolution", "ticks"), [(9, 10**9), (3, 1000), (0x80 | 20, 1 << 20)])
def test_pcapng_times_follow_the_interface(tmp_path, resolution, ticks):
    options = struct.pack("<HHB3xHHq4x", 9, 1, resolution, 14, 8, START // 10**6)
    interface = struct.pack("<5I", 1, 44, 1, 0, 0)[:16] + options + struct.pack("<I", 44)
    packet = struct.pack("<7I", 6, 76, 0, 0, ticks * 5 // 2, 44, 44) + udp(0, size=2).frame + struct.pack("<I", 76)
    path = saved(tmp_path, pcapng_bytes(packets([])) + interface + packet)
    assert [row[0] for row in read(path)] == [START + 2_500_000]


@pytest.mark.parametrize("form", ["pcap", "pcapng"])
def test_a_cut_capture_gives_what_came_before_and_says_so(tmp_path, form):
    tally = Tally()
    assert read(saved(tmp_path, FORMS[form]()[:-10]), tally=tally) == EXPECTED[:-1]
    assert "capture.pcap is cut off in the middle of a packet" in tally.notes[0]


@pytest.mark.parametrize("form", ["gzip", "zstd"])
def test_a_cut_compressed_capture_likewise(tmp_path, form):
    tally = Tally()
    rows = read(saved(tmp_path, FORMS[form]()[:-100]), tally=tally)
    assert rows and rows == EXPECTED[: len(rows)]
    assert "is cut off" in tally.notes[0]


def test_damage_ends_the_file_and_is_reported(tmp_path):
    tally = Tally()
    assert read(saved(tmp_path, pcap_bytes(SENT[:5]) + b"\xff" * 500), tally=tally) == EXPECTED[:5]
    assert "damaged after packet 5" in tally.notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"a,b\n1,2\n" * 5, "is not a pcap or pcapng capture"),
        (gzip.compress(b"hello, world, at some length"), "is not a pcap or pcapng capture"),
        (b"\x1f\x8b" + bytes(50), "cannot be read"),
        (pcap_bytes([])[:14], "is cut off in its header"),
        (pcap_bytes([]) + b"\xff" * 16, "the limit is 1,048,576"),
        (pcapng_bytes(packets([])) + struct.pack("<3I", 6, 1 << 30, 0), "the limit is 16,777,216"),
        (pcapng_bytes(packets([])) + struct.pack("<3I", 6, 0, 0), "impossible length"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"capture.pcap: .*{cause}"):
        read(saved(tmp_path, content))


def test_a_missing_file_is_refused_before_any_other_is_read(tmp_path):
    with pytest.raises(InputError, match=r"gone\.pcap: no such file"):
        next(read_captures([write_pcap(tmp_path / "a.pcap", SENT), tmp_path / "gone.pcap"], Tally()))
    assert not is_capture(tmp_path / "gone.pcap")


def test_a_folder_of_rotated_files_is_read_in_time_order_not_by_name(tmp_path):
    for name, part in (("b", SENT[:101]), ("c", SENT[101:203]), ("a", SENT[203:]), ("d", [])):
        write_pcap(tmp_path / name, part)
    saved(tmp_path, b"notes", "README")
    tally = Tally()
    assert read(tmp_path, tmp_path / "b", tally=tally) == EXPECTED
    assert (tally.read["files"], tally.skipped) == (4, {"files that are not captures": 1})


def test_the_empty_file_that_rotation_has_just_opened_does_not_stop_a_folder(tmp_path):
    write_pcap(tmp_path / "a", SENT)
    saved(tmp_path, b"", "b")
    assert read(tmp_path) == EXPECTED


def test_a_folder_without_captures_is_an_error(tmp_path):
    with pytest.raises(InputError, match="holds no captures"):
        read(tmp_path)


@pytest.mark.parametrize("chunk", [300, reader.CHUNK])
def test_overlapping_captures_are_interleaved(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(reader, "CHUNK", chunk)
    monkeypatch.setattr(reader, "SMALLEST_CHUNK", chunk)
    paths = [write_pcap(tmp_path / "a", SENT[0::3]), write_pcap(tmp_path / "b", SENT[1::3], order=">")]
    assert read(*paths, saved(tmp_path, pcapng_bytes(packets(SENT[2::3])))) == EXPECTED


def test_many_small_overlapping_captures_need_few_open_files(tmp_path):
    resource = pytest.importorskip("resource")
    for number in range(len(SENT) // 2):
        write_pcap(tmp_path / str(number), SENT[number :: len(SENT) // 2])
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    try:
        assert read(tmp_path) == EXPECTED
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_gives_packets_as_they_come_and_empty_batches_while_silent(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    batches = read_captures([tmp_path / "pipe"], Tally())
    assert len(next(batches)) == 0
    with (tmp_path / "pipe").open("wb", buffering=0) as pipe:
        pipe.write(pcap_bytes(SENT[:1]))
        assert len(next(filter(len, batches))) == 1
        assert len(next(batches)) == 0
        pipe.write(pcap_bytes(SENT[1:3])[24:])
    assert sum(map(len, batches)) == 2


@pytest.mark.parametrize("form", ["pcapng", "gzip"])
def test_standard_input(form):
    program = (
        "from flowhawk.capture.reader import read_captures; from flowhawk.schema.tally import Tally;"
        "print(sum(map(len, read_captures(['-'], Tally()))))"
    )
    run = subprocess.run([sys.executable, "-c", program], input=FORMS[form](), capture_output=True, check=True)
    assert int(run.stdout) == len(SENT)


def test_saved_packets_keep_their_bytes_and_link_types(tmp_path):
    batch = packets(SENT[:4], snap=60)
    batch.frames["link"][2] = 113
    (back,) = read_captures([saved(tmp_path, pcapng_bytes(batch, np.array([1, 2, 3])))], Tally())
    kept = ["time", "captured", "wire", "link"]
    assert back.frames[kept].tolist() == batch.frames[kept][1:].tolist()
    assert back.buffer[back.frames[2]["offset"] :][:60].tobytes() == SENT[3].frame[:60]
