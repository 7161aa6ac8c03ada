"""A batch of packets: the frames as captured, and what their headers say."""

from dataclasses import dataclass

import numpy as np

FRAME = np.dtype(
    [
        ("time", "i8"),  # microseconds since 1970, UTC
        ("offset", "i8"),  # of the frame's first byte in the batch's buffer
        ("captured", "u4"),
        ("wire", "u4"),  # its length before the snap length cut it
        ("link", "u2"),  # LINKTYPE_ number
    ],
    align=True,
)

NO_LINK = 0xFFFF
"""The link type of a record that Wireshark numbers among the packets, though it holds none."""

PACKET = np.dtype(
    [
        ("time", "i8"),
        ("src_hi", "u8"),  # addresses as in FLOW; of the innermost packet where there are tunnels
        ("src_lo", "u8"),
        ("dst_hi", "u8"),
        ("dst_lo", "u8"),
        ("payload", "u4"),  # bytes after the transport header, by the IP header's length
        ("headers", "u4"),  # bytes of the frame before the payload
        ("hint", "u4"),  # see `capture.hint_bits`
        ("sport", "u2"),  # ICMP: the type, and in dport the code
        ("dport", "u2"),
        ("window", "u2"),
        ("padding", "u2"),  # bytes of the frame after the IP packet
        ("transport_header", "u1"),
        ("protocol", "u1"),
        ("flags", "u1"),
        ("skip", "u1"),  # 0, or why the frame is in no flow; then only `time` holds
    ],
    align=True,
)

USABLE, NOT_IP, UNKNOWN_LINK, CUT_SHORT, MALFORMED, TOO_DEEP, ENCRYPTED, NOT_A_PACKET = range(8)

SKIP_REASONS = {
    NOT_IP: "frames that are not IP",
    UNKNOWN_LINK: "frames of a link type that cannot be read",
    CUT_SHORT: "packets cut off inside their headers",
    MALFORMED: "packets with impossible headers",
    TOO_DEEP: "packets with too many nested headers",
    ENCRYPTED: "encrypted Wi-Fi frames",
    NOT_A_PACKET: "pcapng records that are not packets",
}


@dataclass(frozen=True)
class Packets:
    """`frames` and `decoded` have one row for each frame, in the order of the capture."""

    buffer: np.ndarray
    frames: np.ndarray
    decoded: np.ndarray

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: slice | np.ndarray) -> "Packets":
        return Packets(self.buffer, np.ascontiguousarray(self.frames[rows]), np.ascontiguousarray(self.decoded[rows]))
