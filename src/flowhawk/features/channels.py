"""Channels: each host's calls to one service of one domain or address, kept for days as a sequence.

Flows that start within a second are one call, with all that its connection sends in its first half minute, resent SYNs
too. After that, each burst of data inside a connection that stays open is a call.
"""

import numpy as np

from flowhawk.features.counts import claim, new_table
from flowhawk.features.state import State
from flowhawk.features.traits import AHEAD, expect
from flowhawk.schema import flow as f
from flowhawk.schema.compiled import Record, inlined, kernel
from flowhawk.schema.flow import DAY, HOUR

CALLS = 24
"""The latest calls of a channel that are kept, and that the channel model reads."""
BURST, OPENING = f.SECOND, 30 * f.SECOND
LEAST_CALLS, LEAST_SPAN = 5, 120 * f.SECOND
"""A channel is first scored when it has this many calls over this long, if most opened a connection..."""
LONG_SESSION = 600 * f.SECOND
"""...and otherwise, as with a chat or a stream, when it has lasted this long."""
LEAST_TRIES = 12
"""One that has carried no data needs this many, since every program retries a few times."""
GROWTH, MOST_UNSCORED, LEAST_PAUSE = 1.3, 64, 60 * f.SECOND
"""It is scored again when it has grown by this factor or this many calls, but only after a pause."""

# Bits of a call's `marks`.
ACCEPTED, REFUSED, OPENED, WITHIN, EARLY = 1, 2, 4, 8, 16

_SEQUENCE = [(name, f.FLOW[name]) for name in ("sizes", "gaps", "packet_flags")]
_AMOUNTS = [(name, "f4") for name in ("gap", "sent", "received", "duration")]
CALL = np.dtype([*_AMOUNTS, *_SEQUENCE, ("flows", "u2"), ("marks", "u1"), ("hints", "u1")], align=True)
"""Times are in seconds. The packets are those of the call's first flow."""
_TOTALS = [("start", "i8"), ("packets", "i8"), ("bytes", "i8"), ("flows", "u4"), ("count", "u4")]
CHANNEL = np.dtype([("row", "i8"), *_TOTALS, ("kept", "u4"), ("calls", CALL, CALLS)], align=True)
"""A channel as it stood at the flow `row`: its totals, and its `kept` latest calls, which end the array."""


@inlined
def _marks(flow: Record) -> int:
    within = flow.validity & (f.LATER | f.CONTINUED) != 0
    accepted = flow.bwd_bytes > 0 or flow.bwd_flags & (f.SYN | f.FIN) != 0 or (within and flow.bwd_packets > 0)
    opened = not within and (flow.protocol != f.TCP or (flow.fwd_flags | flow.bwd_flags) & f.SYN != 0)
    refused = not accepted and flow.bwd_packets > 0
    return (
        ACCEPTED * accepted
        | REFUSED * refused
        | OPENED * opened
        | WITHIN * within
        | EARLY * (flow.validity & f.EARLY != 0)
    )


@inlined
def _begin(call: Record, flow: Record, gap: int) -> None:
    call.gap, call.duration = gap / f.SECOND, max(flow.duration, 0) / f.SECOND
    call.sent = call.received = call.flows = call.marks = call.hints = 0
    for place in range(f.FIRST_PACKETS):
        call.sizes[place], call.gaps[place] = flow.sizes[place], flow.gaps[place]
        call.packet_flags[place] = flow.packet_flags[place]


@inlined
def _is_due(entry: Record, flow: Record, now: int) -> bool:
    if not entry.scored_at:
        span = LEAST_SPAN if 3 * entry.opened > 2 * entry.count else LONG_SESSION
        calls = LEAST_CALLS if entry.bytes else LEAST_TRIES
        return (entry.count >= calls and now - entry.first >= span) or flow.duration >= LONG_SESSION
    grown = entry.count >= min(GROWTH * entry.scored_count, entry.scored_count + MOST_UNSCORED)
    return grown and now - entry.scored_at >= LEAST_PAUSE


@kernel
def _follow(
    table: np.ndarray,
    sequences: np.ndarray,
    evicted: np.ndarray,
    flows: np.ndarray,
    rows: np.ndarray,
    keys: np.ndarray,
    times: np.ndarray,
    due: np.ndarray,
) -> int:
    found = 0
    for place, row in enumerate(rows):
        expect(table[:-1], keys[rows[min(place + AHEAD, len(rows) - 1)]])
        flow, now = flows[row], times[row]
        entry = table[claim(table, keys[row], now, DAY, evicted)]
        if not entry.flows:
            entry.start = flow.start
        gap = flow.start - entry.call_start if entry.count else 0
        tail = flow.protocol == f.TCP and flow.sport == entry.opened_from and abs(gap) < OPENING
        is_new = not entry.count or (abs(gap) >= BURST and not tail)
        entry.flows += not entry.flows or not flow.validity & f.LATER
        entry.packets += flow.fwd_packets + flow.bwd_packets
        entry.bytes += flow.fwd_bytes + flow.bwd_bytes
        entry.count += is_new
        entry.last, entry.value = now, min(entry.count, CALLS)
        if is_new:
            entry.call_start = flow.start
            entry.opened_from = 0 if flow.validity & (f.LATER | f.CONTINUED) else flow.sport
            entry.opened += not flow.validity & (f.LATER | f.CONTINUED)
        if entry.count == 1 and flow.duration < LONG_SESSION:
            continue  # Most channels end with their first call, so only the second takes room for a sequence.
        sequence = sequences[claim(sequences, keys[row], now, 6 * HOUR, evicted)]
        if is_new or not sequence.count:
            _begin(sequence.calls[sequence.count % CALLS], flow, abs(gap))
            sequence.count += 1
        sequence.last, sequence.value = now, entry.value
        call = sequence.calls[(sequence.count - 1) % CALLS]
        call.sent += max(flow.fwd_bytes, 0)
        call.received += max(flow.bwd_bytes, 0)
        call.flows += call.flows < 0xFFFF
        call.marks |= _marks(flow)
        call.hints |= flow.hints
        if is_new and _is_due(entry, flow, now):
            entry.scored_at, entry.scored_count = now | 1, entry.count
            due[found] = due[len(rows)]
            channel = due[found]
            found += 1
            channel.row, channel.kept, channel.count = row, min(sequence.count, CALLS), entry.count
            channel.start, channel.flows = entry.start, entry.flows
            channel.packets, channel.bytes = entry.packets, entry.bytes
            for back in range(1, channel.kept + 1):
                channel.calls[CALLS - back] = sequence.calls[(sequence.count - back) % CALLS]
    return found


class Channels:
    def __init__(self, state: State) -> None:
        schedule = [
            ("call_start", "i8"),
            ("scored_at", "i8"),
            ("scored_count", "u4"),
            ("opened", "u4"),
            ("opened_from", "u2"),
        ]
        self._table = new_table(state, "channels", 1 << 17, _TOTALS + schedule)
        self._sequences = new_table(state, "channels.calls", 1 << 14, [("count", "i8"), ("calls", CALL, CALLS)])
        self._evicted = state.evictions("quiet channels")

    def follow(self, flows: np.ndarray, rows: np.ndarray, keys: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Add these rows to their keys' channels. Returns a CHANNEL record for each time that one is due a score."""
        due = np.empty(len(rows) + 1, CHANNEL)  # Few rows make one due, so each is cleared from the last when needed.
        due[-1:] = 0
        return due[: _follow(self._table, self._sequences, self._evicted, flows, rows, keys, times, due)]
