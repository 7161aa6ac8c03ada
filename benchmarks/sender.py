"""Replays a capture's frames onto a link, at a set rate, many to a system call."""

import ctypes
import socket
import time
from pathlib import Path

import numpy as np

from flowhawk.capture.reader import read_captures
from flowhawk.schema.tally import Tally

BURST = 128
_SOL_PACKET, _QDISC_BYPASS = 263, 20


class Sender:
    """For 64-bit Linux, where a struct iovec is 2 words and a struct mmsghdr 8."""

    def __init__(self, capture: Path) -> None:
        self._buffers, spans = [], []
        for packets in read_captures([capture], Tally()):
            self._buffers.append(packets.buffer.copy())
            addresses = self._buffers[-1].ctypes.data + packets.frames["offset"]
            spans.append(np.stack([addresses, packets.frames["captured"]], axis=1))
        self._spans = np.concatenate(spans)
        self._messages = np.zeros((len(self._spans), 8), np.int64)
        self._messages[:, 2] = self._spans.ctypes.data + self._spans.strides[0] * np.arange(len(self._spans))
        self._messages[:, 3] = 1

    def send(self, interface: str, rate: float, seconds: float) -> int:
        """Go round the capture for so long, and return how many frames were sent."""
        sendmmsg = ctypes.CDLL(None, use_errno=True).sendmmsg
        base, stride, count = self._messages.ctypes.data, self._messages.strides[0], len(self._messages)
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
            link.setsockopt(_SOL_PACKET, _QDISC_BYPASS, 1)
            link.bind((interface, 0))
            sent, began = 0, time.monotonic()
            while (elapsed := time.monotonic() - began) < seconds:
                if (early := sent / rate - elapsed) > 0:
                    time.sleep(early)
                at = sent % count
                done = sendmmsg(link.fileno(), ctypes.c_void_p(base + at * stride), min(BURST, count - at), 0)
                if done < 0:
                    raise OSError(ctypes.get_errno(), "sendmmsg failed")
                sent += done
        return sent
