"""Feed damaged captures to the reader, the decoder, the name reader and the meter.

NUMBA_BOUNDSCHECK=1 python -m tests.capture.fuzz ROUNDS [SEED] [CAPTURE...]
"""

import random
import re
import sys
import tempfile
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from flowhawk.capture import reader
from flowhawk.capture.decoder import Decoder
from flowhawk.capture.names.reader import NameReader
from flowhawk.capture.octets import byte
from flowhawk.capture.packets import FRAME, USABLE
from flowhawk.capture.writer import pcapng_bytes
from flowhawk.meter.dialects import DIALECTS
from flowhawk.meter.measures import measure
from flowhawk.meter.meter import Meter
from flowhawk.schema.compiled import kernel
from flowhawk.schema.errors import InputError
from flowhawk.schema.tally import Tally
from tests.capture.builders import CLIENT, SERVER, connection, icmp, ip, packets, pcap_bytes, tcp_segment, together, udp
from tests.capture.logins import LOGINS
from tests.capture.messages import SAMPLES, datagram, segments
from tests.capture.wrappers import LINKS, TUNNELS

TELLING_BYTES = (0, 1, 4, 6, 8, 17, 41, 43, 44, 47, 51, 0x45, 0x4F, 0x60, 0x7F, 0x80, 0x88, 0xFF)
LOGIN_SAMPLES = [(88, message) for login in LOGINS.values() for message in (*login.opening, login.yes, login.no)]
FRAMES_A_ROUND, MESSAGES_A_ROUND = 30, 20


def damaged(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice((0, 1, 1, 2, 4, 16))):
        at = chance.randrange(len(content) or 1)
        change = bytes([chance.choice((chance.randrange(256), *TELLING_BYTES))]) * chance.choice((0, 1, 1, 1, 2, 4))
        content[at : at + chance.choice((len(change),) * 7 + (1,))] = change
    return content[: chance.randrange(len(content) + 1)] if chance.random() < 0.4 else content


def fuzz_frame(decoder, chance):
    """The frame is the whole buffer, so that a read past its end is caught too."""
    ends = chance.choice(((CLIENT, SERVER), ("2001:db8::1", "2001:db8::9")))
    segment = tcp_segment() + b"HTTP/1.1 404 "[: chance.randrange(14)]
    packet = ip(*ends, chance.choice((6, 6, 17, 1, 58, 132, 0, 44)), segment)
    for _ in range(chance.randrange(3)):
        packet = chance.choice(list(TUNNELS.values()))(packet)
    link, wrap = chance.choice(list(LINKS.values()))
    frame = damaged(wrap(packet), chance)
    wire = chance.choice((0, len(frame), 1500, 0xFFFFFFFF))
    (decoded,) = decoder.decode(np.array(frame, np.uint8), np.array([(0, 0, len(frame), wire, link)], FRAME)).decoded
    assert decoded["skip"] != USABLE or decoded["payload"] <= max(wire, 0xFFFF), frame.hex()


def fuzz_message(names, chance):
    """The parsers are given exactly their message, and each packet is the whole buffer."""
    port, message = chance.choice(chance.choice((SAMPLES, LOGIN_SAMPLES)))
    message = bytes(damaged(message, chance)) * chance.choice((1, 1, 1, 2, 200))
    cuts = [0, *sorted(chance.randrange(len(message) + 1) for _ in range(chance.randrange(3))), len(message)]
    parts = [message[start:end][:9000] for start, end in pairwise(cuts)]
    for packet in [datagram(message[:9000], dport=port), *segments(*parts, dport=port)]:
        for piece in names.read(packets([packet], snap=chance.choice((9999, 9999, chance.randrange(200))))):
            for name in piece["name"].tolist():
                assert re.fullmatch(rb"[ -@\[-~]{0,253}", name), message.hex()


def fuzz_file(path, chance):
    """Whatever is read, each usable packet ends up in one flow or is counted as left out."""
    tally, dialect = Tally(), chance.choice(list(DIALECTS))
    reader.CHUNK = chance.choice((64, 1000, 1 << 16))
    meter = Meter(dialect, snapshots=True, ended=True, later=True, capacity=chance.choice((1, 3, 64)), tally=tally)
    with suppress(InputError):
        result = together([*map(meter.feed, reader.read_captures([path], tally)), meter.flush()])
        flows = result.ended["flow"]
        assert flows["fwd_packets"].sum() + flows["bwd_packets"].sum() + tally.skipped.total() == tally.read["packets"]
        assert measure(result.ended, DIALECTS[dialect])["Fwd IAT Min"].min(initial=0) >= 0


@kernel
def read_past_the_end(buffer):
    return byte(buffer, len(buffer))


def main(rounds, seed=0, *captures):
    with suppress(IndexError):
        read_past_the_end(np.zeros(4, np.uint8))
        sys.exit("bounds are not being checked: set NUMBA_BOUNDSCHECK=1")
    chance, decoder, names = random.Random(int(seed)), Decoder(Tally()), NameReader(Tally())
    sent = [*connection(0, exchanges=((2, 3),)), udp(1), icmp(2), *connection(200, "::1", "::1", exchanges=())]
    files = [pcap_bytes(sent), pcap_bytes(sent, order=">"), pcapng_bytes(packets(sent)) * 2]
    files += [Path(capture).read_bytes()[:6000] for capture in captures]
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(int(rounds)):
            for _ in range(FRAMES_A_ROUND):
                fuzz_frame(decoder, chance)
            for _ in range(MESSAGES_A_ROUND):
                fuzz_message(names, chance)
            Path(folder, "capture").write_bytes(damaged(chance.choice(files), chance))
            fuzz_file(Path(folder, "capture"), chance)


if __name__ == "__main__":
    main(*sys.argv[1:])
