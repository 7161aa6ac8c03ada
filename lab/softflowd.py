"""A capture as a router would report it: the real softflowd reads it, and sends NetFlow v9. Needs root."""

import socket
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from flowhawk.capture.reader import read_captures
from flowhawk.exports.captured import udp_payloads
from flowhawk.exports.decoder import ExportDecoder
from flowhawk.exports.pairing import Pairing
from flowhawk.exports.receiver import Receiver
from flowhawk.schema.flow import FLOW, UDP
from flowhawk.schema.tally import Tally
from lab.namespaces import Host, Network

RATES = (1, 10, 100)
"""The sampling rates that the lab tries: one packet in so many."""
_RAW_IP = 101


@dataclass
class Router:
    host: Host
    scratch: Path

    def export(self, capture: Path, rate: int) -> Path:
        """A capture of the datagrams that softflowd sends. The next call with this rate overwrites it."""
        with self.host.enter():
            receiver = Receiver("127.0.0.1", 2055)
        with receiver.socket, (out := self.scratch / f"{rate}.pcap").open("wb") as file:
            options = f"-a -v 9 -n 127.0.0.1:2055 -m 100000 -c none -s {rate}".split()
            exporter = self.host.spawn(
                ["softflowd", "-r", capture, *options], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
            )
            said = exporter.communicate()[1]
            if exporter.returncode:
                raise RuntimeError(f"softflowd failed on {capture}: {said.decode()}")
            file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 0xFFFF, _RAW_IP))
            with suppress(BlockingIOError):
                while message := receiver.socket.recv(0xFFFF):
                    file.write(_frame(message))
        return out

    def flows(self, capture: Path, rate: int) -> np.ndarray:
        """The FLOW records that `detect` makes of those datagrams."""
        tally = Tally()
        decoder, pairing = ExportDecoder(tally), Pairing(tally)
        found = [
            pairing.add(records).flows
            for packets in read_captures([self.export(capture, rate)], tally)
            for records in decoder.decode(packets.buffer, udp_payloads(packets)[0])
        ]
        return np.concatenate([*found, pairing.finish().flows], dtype=FLOW)


def _frame(message: bytes) -> bytes:
    """A pcap record of the message in a UDP packet, dated as the message's own header is."""
    size, loopback = 28 + len(message), socket.inet_aton("127.0.0.1")
    record = struct.pack("<4I", int.from_bytes(message[8:12]), 0, size, size)
    headers = struct.pack(">BxH4xBB2x4s4sHHH2x", 0x45, size, 64, UDP, loopback, loopback, 2055, 2055, size - 20)
    return record + headers + message


@contextmanager
def router() -> Iterator[Router]:
    """In a network namespace that has only loopback."""
    with Network() as network, TemporaryDirectory() as scratch:
        network.switch.ip("link set lo up")
        yield Router(network.switch, Path(scratch))
