"""What the meter keeps of a flow. A pair of values is indexed by side: FORWARD, then BACKWARD."""

import numpy as np

from flowhawk.schema.flow import FIRST_PACKETS, FLOW

FORWARD, BACKWARD = 0, 1

# Bits of `state`.
SNAPPED = 1  # its first snapshot is taken
FINISHED = 2  # no packet can join it, and the index no longer holds it
WRITTEN = 4  # it has ended, and is kept only to give a successor its direction
BUSY = 8  # it has had a packet since a full table last considered it
CLOSED = 16
FORWARD_FIN, BACKWARD_FIN = 32, 64
COUNTING = 128  # its `window` is open, and waits to be taken as a snapshot
LEAVING = 256  # it leaves the table as soon as that is done
SPOKEN = 512  # it has had a payload
ASKED, ANSWERED = 1024, 2048  # a login waits for its outcome; one has had it
HEARD = 4096  # shifted left by the side: that side has sent a packet in this flow or in those that it continues

SHAPE = np.dtype(
    [
        # The counts behind a FLOW record, of one snapshot's window or of a whole flow.
        ("start", "i8"),  # by the capture's clock
        ("bytes", "i8", 2),
        ("squares", "i8", 2),  # of the payload sizes
        ("headers", "i8", 2),
        ("offset", "u4"),  # of its first packet, from the flow's first
        ("packets", "u4", 2),
        ("data_packets", "u4", 2),
        ("max_size", "u4", 2),
        ("turns", "u4"),
        ("last_data", "u4"),
        ("first_size", "u2", 2),
        ("last_size", "u2", 2),  # only compared, so these sizes may wrap
        ("last_turn_size", "u2", 2),
        ("turn_size", "u2"),
        ("changes", "u2", 2),
        ("flags", "u1", 2),
        ("speakers", "u1"),
        ("hints", "u1"),
        ("http_4xx", "u1"),
        ("auth_failures", "u1"),
        ("auth_successes", "u1"),
        ("repeated", "u1"),
        ("tweaked", "u1"),
        ("echoed", "u1"),
        ("listed", "u1"),  # packets in the sequence
        ("sizes", "i2", FIRST_PACKETS),
        ("gaps", "u1", FIRST_PACKETS),
        ("packet_flags", "u1", FIRST_PACKETS),
    ],
    align=True,
)

ENTRY = np.dtype(
    [
        # The first 64 bytes are all that finding a flow, or checking its timers, touches.
        ("src_hi", "u8"),
        ("src_lo", "u8"),
        ("dst_hi", "u8"),
        ("dst_lo", "u8"),
        ("first", "i8"),  # steady time
        ("last", "i8"),
        ("next", "u4"),  # in its bucket, or among the free entries
        ("sport", "u2"),  # as matched; see `rules.key_ports`
        ("dport", "u2"),
        ("state", "u2"),
        ("protocol", "u1"),
        ("flags", "u1", 2),
        ("protocol_hints", "u1"),
        ("login", "u1"),
        ("acks", "u1"),  # see `callers.listen`
        ("window", SHAPE),
        ("connection_start", "i8"),  # of the first flow in a chain of successors
        ("bucket", "u4"),
        ("last_listed", "u4"),  # the time of the last packet that is no bare ACK, from the flow's first
        ("validity", "u1"),
        ("icmp_type", "u1"),
        ("icmp_code", "u1"),
        ("padding", "u1", 13),  # to four cache lines
    ],
    align=True,
)

BOTH = 2
"""After FORWARD and BACKWARD, the index of the gaps between packets in any direction."""
ACTIVE, IDLE = 3, 4
"""The indexes of the spans of activity, and of the long gaps between them."""

SUMS = np.dtype(
    [
        # What the CICFlowMeter features need besides. Times count from the first packet, so 32 bits hold them.
        ("connection_time", "i8"),
        ("squares", "i8", 2),
        ("header_bytes", "i8", 2),  # transport headers only
        ("run_bytes", "i8", 2),
        ("bulk_bytes", "i8", 2),
        ("span_squares", "i8", 5),
        ("span_count", "u4", 5),
        ("span_total", "i4", 5),
        ("span_min", "i4", 5),
        ("span_max", "i4", 5),
        ("last_time", "i4", 2),
        ("active_since", "i4"),
        ("pauses", "u4"),
        ("min_size", "u4", 2),
        ("max_size", "u4", 2),
        ("flag_counts", "u4", 16),  # eight for each side, by bit
        ("run_start", "i4", 2),
        ("run_last", "i4", 2),
        ("run_packets", "u4", 2),
        ("bulks", "u4", 2),
        ("bulk_packets", "u4", 2),
        ("bulk_time", "i4", 2),
        ("opening_size", "u4"),  # the payload, flags and side of the first packet
        ("first_window", "u2", 2),
        ("last_window", "u2", 2),
        ("min_header", "u1", 2),
        ("opening_flags", "u1"),
        ("opening_side", "u1"),
    ],
    align=True,
)

WHOLE = np.dtype([("shape", SHAPE), ("sums", SUMS)], align=True)
"""What is kept beside an entry when ended flows are wanted."""

ENDED = np.dtype([("flow", FLOW), ("sums", SUMS)], align=True)
"""A flow that has ended. `meter.views` turns it into a summary or a table row."""
