"""The sums behind CICFlowMeter's features. All are whole numbers, so none loses precision."""

import numpy as np

from flowhawk.meter.dialects import CICFLOWMETER4
from flowhawk.meter.records import ACTIVE, BACKWARD, BOTH, FORWARD, IDLE
from flowhawk.schema.compiled import Record, inlined
from flowhawk.schema.flow import SECOND

IDLE_GAP = 5 * SECOND
"""A longer gap is an idle span, and ends an active one."""
PAUSE = SECOND
"""A longer gap ends a subflow, and a run of payload."""
BULK_PACKETS = 4
"""A run of so many payloads from one side is a bulk."""


@inlined
def add_sums(
    sums: Record, shape: Record, packet: Record, side: int, time: int, size: int, timed: bool, dialect: int
) -> None:
    """Add a packet to the sums. Call this before `add_shape`. Only `timed` packets end idle spans."""
    if shape.packets[FORWARD] + shape.packets[BACKWARD] == 0:
        sums.opening_size, sums.opening_flags, sums.opening_side = size, packet.flags, side
    else:
        before = np.int64(max(sums.last_time[FORWARD], sums.last_time[BACKWARD]))
        gap = time - before
        _add_span(sums, BOTH, gap)
        sums.pauses += gap > PAUSE
        if gap > IDLE_GAP and timed:
            if before > sums.active_since:
                _add_span(sums, ACTIVE, before - sums.active_since)
            _add_span(sums, IDLE, gap)
            sums.active_since = time
    if shape.packets[side] == 0:
        sums.min_size[side], sums.min_header[side] = size, packet.transport_header
        sums.first_window[side] = packet.window
    else:
        _add_span(sums, side, time - sums.last_time[side])
        sums.min_size[side] = min(size, sums.min_size[side])
        if packet.transport_header:  # A later fragment has none.
            sums.min_header[side] = min(packet.transport_header, sums.min_header[side])
    sums.last_time[side] = time
    sums.last_window[side] = packet.window
    sums.header_bytes[side] += packet.transport_header
    for bit in range(8):
        sums.flag_counts[8 * side + bit] += packet.flags >> bit & 1
    if size:
        _add_to_run(sums, BACKWARD if dialect == CICFLOWMETER4 else side, time, size)


@inlined
def _add_span(sums: Record, which: int, span: int) -> None:
    sums.span_min[which] = min(span, sums.span_min[which]) if sums.span_count[which] else span
    sums.span_max[which] = max(span, sums.span_max[which])
    sums.span_count[which] += 1
    sums.span_total[which] += span
    sums.span_squares[which] += span * span


@inlined
def _add_to_run(sums: Record, side: int, time: int, size: int) -> None:
    packets = sums.run_packets[side] + 1
    if packets == 1 or time - sums.run_last[side] > PAUSE or sums.run_last[1 - side] > sums.run_start[side]:
        packets, sums.run_start[side], sums.run_bytes[side] = 1, time, 0
    sums.run_bytes[side] += size
    if packets >= BULK_PACKETS:
        new = packets == BULK_PACKETS
        sums.bulks[side] += new
        sums.bulk_packets[side] += BULK_PACKETS if new else 1
        sums.bulk_bytes[side] += sums.run_bytes[side] if new else size
        sums.bulk_time[side] += time - (sums.run_start[side] if new else sums.run_last[side])
    sums.run_packets[side], sums.run_last[side] = packets, time


@inlined
def finish_sums(sums: Record, shape: Record, entry: Record) -> None:
    sums.connection_time = max(shape.start - entry.connection_start, 0) + entry.last - entry.first
    for side in range(2):
        sums.squares[side], sums.max_size[side] = shape.squares[side], shape.max_size[side]
