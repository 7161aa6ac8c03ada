"""A clock that never runs backward, from timestamps that do.

The meter's timers run on steady time, which is a packet's own time plus a shift. Small disorder leaves the clock where
it is. A lone wild timestamp is replaced. When the capture's clock really steps back, the shift takes up the step.
"""

import numpy as np

from flowhawk.schema.compiled import kernel
from flowhawk.schema.flow import SECOND

DISORDER = 3 * SECOND
"""A packet this far behind the clock is merely late."""
LONGEST_STEP = 7 * 86400 * SECOND
"""Longer than every timeout. Steady time moves no further at once, so that no capture can overflow it."""

UNKNOWN = -1

CLOCK = np.dtype(
    [
        ("now", "i8"),  # steady
        ("shift", "i8"),
        ("other_shift", "i8"),  # before the last step back: two interfaces may each have a clock of their own
        ("started", "i8"),
        ("wild", "i8"),  # timestamps replaced
        ("steps_back", "i8"),
    ]
)

STAMP = np.dtype([("time", "i8"), ("now", "i8"), ("shift", "i8")])
"""A packet's steady time, and the clock and its shift once the packet has come."""


@kernel
def stamp_packets(clocks: np.ndarray, packets: np.ndarray, following: int, stamps: np.ndarray) -> int:
    """Fill in the stamps, and return how many.

    Only the next timestamp tells a wild one from a jump; `following` is the one after the last packet. While that
    is UNKNOWN, a last packet that jumps is left without a stamp.
    """
    clock = clocks[0]
    if not clock.started and len(packets):
        clock.started, clock.now = 1, packets[0].time
    now, shift = clock.now, clock.shift
    count = len(packets)
    for row in range(len(packets)):
        time = packets[row].time + shift
        if abs(time - now) > DISORDER:
            witness = packets[row + 1].time if row + 1 < len(packets) else following
            if witness == UNKNOWN:
                count = row
                break
            witness += shift
            if abs(time - shift + clock.other_shift - now) <= DISORDER:
                time += clock.other_shift - shift
                shift, clock.other_shift = clock.other_shift, shift
            elif witness >= now - DISORDER and (time < now or witness - now < time - DISORDER - witness):
                time = now
                clock.wild += 1
            elif time < now:
                clock.other_shift, shift, time = shift, shift + now - time, now
                clock.steps_back += 1
            elif time > now + LONGEST_STEP:
                shift, time = shift + now + LONGEST_STEP - time, now + LONGEST_STEP
        now = max(now, time)
        stamp = stamps[row]
        stamp.time, stamp.now, stamp.shift = time, now, shift
    clock.now, clock.shift = now, shift
    return count
