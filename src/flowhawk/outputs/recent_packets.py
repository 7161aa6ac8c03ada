"""A bounded memory of recent packets, from which an alert's own are picked.

An alert comes seconds or minutes after its first packets. Keeping only the head of each flow makes the memory reach
that far back on a busy link, whose bytes are mostly in a few large transfers.
"""

import numpy as np

from flowhawk.alerts.alert import Alert
from flowhawk.capture.packets import FRAME, PACKET, Packets
from flowhawk.schema.compiled import inlined, kernel
from flowhawk.schema.flow import SCTP, SECOND, SNAPSHOT_AFTER, TCP, UDP, address_range

KEPT_BYTES = 64 << 20
KEPT_PACKETS = 1 << 19
FLOW_HEAD_BYTES = 32 << 10
HEAD_RENEWED = 10 * SECOND
"""Each flow may add FLOW_HEAD_BYTES to the memory in each such span."""
MOST_PICKED = 2000

_BUDGET_BITS = 18
_BUDGET = np.dtype([("span", "i4"), ("used", "i4")])
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class RecentPackets:
    """Packets are numbered from 0 as they are kept. A frame's "offset" counts all bytes ever kept."""

    def __init__(self, kept_bytes: int = KEPT_BYTES, kept_packets: int = KEPT_PACKETS) -> None:
        self._kept = Packets(
            np.empty(kept_bytes, np.uint8), np.empty(kept_packets, FRAME), np.empty(kept_packets, PACKET)
        )
        self._budgets = np.zeros(1 << _BUDGET_BITS, _BUDGET)
        self._totals = np.zeros(2, np.int64)  # Packets and bytes.
        # Load the compiled code now: by the time of an alert, the process may have lost the right to read it.
        self.add(self._kept[:0])
        self._pick(0, 0, 0, _addresses(()), _addresses(()), np.empty(0, np.int64))

    @property
    def count(self) -> int:
        return int(self._totals[0])

    def add(self, packets: Packets) -> None:
        kept = self._kept
        new = (packets.buffer, packets.frames, packets.decoded)
        _keep(*new, kept.buffer, kept.frames, kept.decoded, self._budgets, self._totals)

    def behind(self, alert: Alert, first_number: int = 0) -> tuple[Packets, int]:
        """The first packets between the alert's hosts, on its ports and in its time, and the number after the last.

        An alert lists only the first few of many hosts or ports; where it does, any will do.
        """
        sources = alert.sources if len(alert.sources) >= alert.source_count else ()
        targets = alert.targets if len(alert.targets) >= alert.target_count else ()
        if not sources and not targets:
            targets = alert.targets
        ports = np.array(alert.ports if len(alert.ports) >= alert.port_count else (), np.int64)
        times = alert.start, alert.end + SNAPSHOT_AFTER
        numbers = self._pick(first_number, *times, _addresses(sources), _addresses(targets), ports)
        picked = self._kept[numbers % len(self._kept)]
        picked.frames["offset"] %= len(picked.buffer)
        return picked, int(numbers[-1]) + 1 if len(numbers) else first_number

    def _pick(
        self, first: int, start: int, end: int, sources: np.ndarray, targets: np.ndarray, ports: np.ndarray
    ) -> np.ndarray:
        kept, numbers = self._kept, np.empty(MOST_PICKED, np.int64)
        span = max(first, self.count - len(kept)), self.count, int(self._totals[1]) - len(kept.buffer)
        return numbers[: _match(kept.frames, kept.decoded, *span, start, end, sources, targets, ports, numbers)]


def _addresses(texts: tuple[str, ...]) -> np.ndarray:
    return np.array([divmod(address_range(text)[0], 1 << 64) for text in texts], np.uint64).reshape(-1, 2)


@inlined
def _end_hash(hi: np.uint64, lo: np.uint64, port: int) -> np.uint64:
    mixed = ((hi * _MIXER) ^ lo) * _MIXER
    return (mixed ^ (mixed >> np.uint64(32)) ^ np.uint64(port)) * _MIXER


@kernel
def _keep(
    buffer: np.ndarray,
    frames: np.ndarray,
    decoded: np.ndarray,
    kept_bytes: np.ndarray,
    kept_frames: np.ndarray,
    kept_decoded: np.ndarray,
    budgets: np.ndarray,
    totals: np.ndarray,
) -> None:
    for row in range(len(frames)):
        frame, packet = frames[row], decoded[row]
        size = np.int64(frame.captured)
        if packet.skip or size > len(kept_bytes):
            continue
        flow = _end_hash(packet.src_hi, packet.src_lo, packet.sport)
        flow += _end_hash(packet.dst_hi, packet.dst_lo, packet.dport)  # A sum is the same in both directions.
        budget = budgets[flow >> np.uint64(64 - _BUDGET_BITS)]
        span = frame.time // HEAD_RENEWED & 0x7FFFFFFF
        if budget.span != span:
            budget.span, budget.used = span, 0
        if budget.used >= FLOW_HEAD_BYTES:
            continue
        budget.used += size
        at = totals[1] % len(kept_bytes)
        if at + size > len(kept_bytes):  # A frame is never split over the end.
            totals[1] += len(kept_bytes) - at
            at = 0
        source, target = buffer[frame.offset : frame.offset + size], kept_bytes[at : at + size]
        for index in range(size):
            target[index] = source[index]
        slot = totals[0] % len(kept_frames)
        kept_frames[slot], kept_decoded[slot] = frame, packet
        kept_frames[slot].offset = totals[1]
        totals[0] += 1
        totals[1] += size


@inlined
def _among(hi: np.uint64, lo: np.uint64, addresses: np.ndarray) -> bool:
    found = len(addresses) == 0
    for row in range(len(addresses)):
        found |= addresses[row, 1] == lo and addresses[row, 0] == hi
    return found


@inlined
def _on_port(port: int, protocol: int, ports: np.ndarray) -> bool:
    found = len(ports) == 0 or (protocol != TCP and protocol != UDP and protocol != SCTP)
    for row in range(len(ports)):
        found |= ports[row] == port
    return found


@kernel
def _match(
    frames: np.ndarray,
    decoded: np.ndarray,
    first: int,
    following: int,
    oldest_byte: int,
    start: int,
    end: int,
    sources: np.ndarray,
    targets: np.ndarray,
    ports: np.ndarray,
    numbers: np.ndarray,
) -> int:
    count = 0
    for number in range(first, following):
        frame, packet = frames[number % len(frames)], decoded[number % len(frames)]
        if not start <= frame.time <= end or frame.offset < oldest_byte:
            continue
        forward = _among(packet.src_hi, packet.src_lo, sources) and _among(packet.dst_hi, packet.dst_lo, targets)
        backward = _among(packet.dst_hi, packet.dst_lo, sources) and _among(packet.src_hi, packet.src_lo, targets)
        if (forward and _on_port(packet.dport, packet.protocol, ports)) or (
            backward and _on_port(packet.sport, packet.protocol, ports)
        ):
            numbers[count] = number
            count += 1
            if count == len(numbers):
                break
    return count
