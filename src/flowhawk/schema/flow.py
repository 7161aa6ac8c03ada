"""The flow summary: what the meter and every flow log can say of a flow, in one layout."""

from __future__ import annotations

import ipaddress
import socket
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import polars as pl

SECOND = 1_000_000
"""Every time and duration is in whole microseconds."""
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND

FLOW_LIMIT = 120 * SECOND
"""In every dialect, a flow holds no packet later than this after its first."""

SNAPSHOT_AFTER = 3 * SECOND
"""A flow from packets is scored as it stands this long after its first packet, ended or not: its first snapshot."""

COUNTED_TURNS = 510
"""A flow's requests and replies are counted by their kind in this many of its first turns."""
WORD = 24
"""Two requests whose sizes differ by at most this many bytes may differ by just a path or a password."""

ICMP, TCP, UDP, ICMPV6, SCTP = 1, 6, 17, 58, 132
FIN, SYN, RST, PSH, ACK, URG, ECE, CWR = 1, 2, 4, 8, 16, 32, 64, 128

# Bits of the `validity` field. A field that no bit vouches for is 0.
HAS_FLAGS = 1  # SYN, FIN and RST in fwd_flags and bwd_flags cover all of the flow's packets
HAS_SIZES = 2  # fwd_max and bwd_max
HAS_SHAPE = 4  # the fields that only packets give
EARLY = 8  # measured SNAPSHOT_AFTER from the start, not at the end
CONTINUED = 16  # carries on a connection that an earlier flow began
COARSE_TIME = 32  # the start is known to the second at best
MINUTE_TIME = 64  # the start is known to the minute at best
LATER = 128  # a further snapshot: it counts only what the flow carried since its last snapshot, and is not a new flow
ONE_WAY = 256  # the sensor sees one direction of this traffic only, so a missing reply is no evidence
SAMPLED = 512  # the counts were scaled up from sampled packets

FIRST_PACKETS = 8
"""How many of a flow's first packets are kept as a sequence. TCP's bare ACKs are left out, and unused places are 0."""

FLOW = np.dtype(
    [
        ("start", "i8"),  # since 1970, UTC
        ("duration", "i8"),
        ("src_hi", "u8"),  # the 128-bit address as two numbers; IPv4 is ::ffff:a.b.c.d
        ("src_lo", "u8"),
        ("dst_hi", "u8"),
        ("dst_lo", "u8"),
        ("fwd_bytes", "i8"),  # transport payload
        ("bwd_bytes", "i8"),
        ("fwd_headers", "u4"),  # bytes of link, IP and transport headers; estimated where a log does not say
        ("bwd_headers", "u4"),
        ("fwd_packets", "u4"),
        ("bwd_packets", "u4"),
        ("fwd_data_packets", "u4"),  # HAS_SHAPE: packets with payload; SAMPLED: packets that were sampled
        ("bwd_data_packets", "u4"),
        ("turns", "u4"),  # HAS_SHAPE: runs of payload from one side; a request and its reply make 2
        ("last_data", "u4"),  # HAS_SHAPE: time from the start to the last payload
        ("fwd_spread", "f4"),  # HAS_SHAPE: standard deviation of the side's payload sizes above 0
        ("bwd_spread", "f4"),
        ("fwd_changes", "u2"),  # HAS_SHAPE: payloads whose size differs from the side's one before; saturates
        ("bwd_changes", "u2"),
        ("fwd_first", "u2"),  # HAS_SHAPE: the side's first payload size; saturates
        ("bwd_first", "u2"),
        ("fwd_max", "u2"),  # HAS_SIZES: the side's largest payload; saturates
        ("bwd_max", "u2"),
        ("sizes", "i2", FIRST_PACKETS),  # HAS_SHAPE: the first packets' payload sizes plus 1, negated if backward
        ("gaps", "u1", FIRST_PACKETS),  # HAS_SHAPE: 8 * log2(1 + the microseconds since the one before), rounded down
        ("packet_flags", "u1", FIRST_PACKETS),  # HAS_SHAPE: their TCP flags
        ("validity", "u2"),
        ("sport", "u2"),  # ICMP: the type, and in dport the code
        ("dport", "u2"),
        ("protocol", "u1"),
        ("fwd_flags", "u1"),  # the TCP flags of the side's packets, or-ed
        ("bwd_flags", "u1"),
        ("speakers", "u1"),  # HAS_SHAPE: 1 when the first payload went backward, plus 2 when the last did
        ("hints", "u1"),  # of TCP; see `schema.hints`
        ("http_4xx", "u1"),  # HTTP replies from 400 to 499, but for 401 and 407
        ("auth_failures", "u1"),  # replies that refuse credentials: HTTP's 401 and 407, and other protocols' refusals
        ("auth_successes", "u1"),  # HAS_SHAPE: logins that were plainly accepted
        ("login", "u1"),  # the login protocol, or 0; see `schema.hints`
        ("repeated", "u1"),  # HAS_SHAPE: requests of exactly the size of the one before, in however many packets
        ("tweaked", "u1"),  # HAS_SHAPE: those that differ from it by a WORD at most
        ("echoed", "u1"),  # HAS_SHAPE: replies of exactly the size of the one before; the last turn is in no count
    ],
    align=True,
)

IPV4_PREFIX = 0xFFFF << 32
"""The low half of ::ffff:0.0.0.0."""


@dataclass
class FlowBatch:
    """Flows from a meter or a table. The fields that are present have a row for each flow."""

    flows: np.ndarray | None
    """FLOW records; None when the source has no addresses, no times or no traffic counts."""
    columns: pl.DataFrame | None = None
    """The source's own columns, CIC features under their standard names; None when none were asked for."""
    usable: np.ndarray | None = None
    """False for a table row that cannot be scored; None when all can."""
    dialect: str = "standard"

    def __len__(self) -> int:
        if self.flows is not None:
            return len(self.flows)
        return 0 if self.columns is None else len(self.columns)

    def __getitem__(self, rows: slice) -> FlowBatch:
        flows, usable = (None if part is None else part[rows] for part in (self.flows, self.usable))
        return FlowBatch(flows, None if self.columns is None else self.columns[rows], usable, self.dialect)


def address_text(hi: int, lo: int) -> str:
    packed = (int(hi) << 64 | int(lo)).to_bytes(16)
    is_ipv4 = not hi and int(lo) >> 32 == IPV4_PREFIX >> 32
    return socket.inet_ntoa(packed[12:]) if is_ipv4 else str(ipaddress.IPv6Address(packed))


def address_range(cidr: str) -> tuple[int, int]:
    """The first and last 128-bit address of a range such as 192.0.2.0/24, or of one address."""
    network = ipaddress.ip_network(cidr, strict=False)
    prefix = IPV4_PREFIX if network.version == 4 else 0
    return prefix | int(network.network_address), prefix | int(network.broadcast_address)


def within(hi: np.ndarray, lo: np.ndarray, cidr: str) -> np.ndarray:
    """Which addresses lie in the range."""
    (first_hi, first_lo), (last_hi, last_lo) = (divmod(end, 1 << 64) for end in address_range(cidr))
    return (hi >= first_hi) & (hi <= last_hi) & (lo >= first_lo) & (lo <= last_lo)
