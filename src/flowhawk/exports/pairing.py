"""Export records to flows: the two directions paired, and the parts of a long flow joined."""

import secrets
from typing import NamedTuple

import numpy as np

from flowhawk.exports import conversations as c
from flowhawk.exports import record as r
from flowhawk.exports.conversations import NEVER, Table
from flowhawk.exports.matching import pair
from flowhawk.exports.payload import ETHERNET, TRANSPORT_HEADERS, ip_header, set_payload
from flowhawk.exports.release import FEWEST_WITNESSES, ORIGIN
from flowhawk.meter.rules import FLOW_LIMIT
from flowhawk.schema.flow import FLOW, SAMPLED, SECOND
from flowhawk.schema.tally import Tally

CAPACITY = 1 << 17
"""Conversations that wait or are remembered."""
SAVED = 1 << 13
"""Of those that are only remembered, the state keeps this many."""
LIVE_WAIT = 3 * SECOND
"""How long a collector holds a conversation for its other direction. It grows if replies are seen to come later."""

REPEATS = "duplicate records, which their exporter had already sent"
DOUBLES = "duplicate records, of packets that another exporter or interface had reported"
HURRIED = "so many flows came at once that some were scored before their other direction could arrive"
NO_NAMES = (
    "exported flows carry no names or content, so tunnel, generated names and listed domains cannot be seen in them, "
    "and web attacks and guessing only by their sizes and rates"
)
ONLY_FLOODS = (
    "some records were sampled, and their counts are scaled; they show floods (dos) only: scan, brute-force, web, bot, "
    "tunnel, exfiltration, lateral-movement and listed cannot be seen in them"
)
ONE_DIRECTION = "an exporter reports only one direction of its traffic, so a missing reply there is no evidence"


class Paired(NamedTuple):
    flows: np.ndarray
    """FLOW records. Those that were released together are in order of start."""
    rows: np.ndarray
    """The `row` of each flow's first record."""


class Pairing:
    """Takes RECORD arrays in order of `reported`. The flows do not depend on how the records are batched.

    A conversation becomes a flow `wait` after its first record. Later records make a CONTINUED flow, which keeps the
    direction.
    """

    def __init__(self, tally: Tally, wait: int = FLOW_LIMIT, capacity: int = CAPACITY) -> None:
        self._tally = tally
        control = np.zeros(1, c.CONTROL)
        control["first"] = control["oldest"] = control["head"] = 1
        control["seed"] = secrets.randbits(64)
        control["next_due"], control["wait"], control["least_wait"] = NEVER, wait, wait
        buckets, sight = np.zeros((2, 2 * capacity), "i8"), np.zeros(1021, c.SIGHT)
        self._table = Table(control, np.zeros(capacity, c.ENTRY), np.zeros(capacity, "i8"), buckets, sight)
        self._control = control[0]
        self._flows, self._origins = np.zeros(0, FLOW), np.empty(0, ORIGIN)
        """Where the flows are written, again and again. A field that exports lack is never written, and stays 0."""

    def add(self, records: np.ndarray) -> Paired:
        return self._run(records, 0)

    def advance(self, now: int) -> Paired:
        """Time has passed without a record."""
        return self._run(np.empty(0, r.RECORD), now)

    def finish(self) -> Paired:
        """The flows of all that waits."""
        return self._run(np.empty(0, r.RECORD), NEVER)

    def state(self) -> dict[str, np.ndarray]:
        """All conversations that wait, and the latest SAVED of the others."""
        table, control = self._table, self._table.control.copy()
        head = int(self._control["head"])
        wanted = min(self._control["oldest"], head - SAVED)
        control["first"] = first = max(wanted, head - len(table.entries), self._control["first"])
        slots, taken = np.arange(first, head) % len(table.entries), np.flatnonzero(table.buckets >= first)
        entries = table.entries.take(slots)
        buckets = np.stack([taken, table.buckets.take(taken)])
        return Table(control, entries, table.due[slots], buckets, table.sight.copy())._asdict()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Go on from the state of a Pairing of the same capacity. This one must be new."""
        table = self._table
        table.control[:], table.sight[:] = state["control"], state["sight"]
        slots = np.arange(self._control["first"], self._control["head"]) % len(table.entries)
        table.entries[slots], table.due[slots] = state["entries"], state["due"]
        table.buckets.put(*state["buckets"])

    def _run(self, records: np.ndarray, now: int) -> Paired:
        control = self._control
        room = len(records) + int(control["head"] - control["oldest"])
        if room > len(self._flows):
            self._flows, self._origins = np.zeros(2 * room, FLOW), np.empty(2 * room, ORIGIN)
        flows, origins = self._flows, self._origins
        control["written"] = control["repeats"] = control["doubles"] = control["hurried"] = 0
        pair(*self._table, np.require(records, requirements=["C", "A", "W"]), now, flows, origins)
        self._tally.skip(REPEATS, int(control["repeats"]))
        self._tally.skip(DOUBLES, int(control["doubles"]))
        flows, origins = flows[: control["written"]], origins[: control["written"]]
        order = np.lexsort((flows["start"], origins["release"]))
        flows, origins = flows.take(order), origins.take(order)
        if len(flows):
            _split_bytes(flows, origins["is_payload"] != 0)
            self._note_limits(flows)
        return Paired(flows, origins["row"])

    def _note_limits(self, flows: np.ndarray) -> None:
        sight = self._table.sight
        limits = {
            NO_NAMES: True,
            ONLY_FLOODS: (flows["validity"] & SAMPLED).any(),
            ONE_DIRECTION: ((sight["one"] >= FEWEST_WITNESSES) & (sight["one"] > sight["both"])).any(),
            HURRIED: self._control["hurried"],
        }
        for sentence in filter(limits.get, limits):
            self._tally.note(sentence)


def _split_bytes(flows: np.ndarray, is_payload: np.ndarray) -> None:
    packets = [flows[field].astype("i8") for field in ("fwd_packets", "bwd_packets")]
    sizes = [flows[field].copy() for field in ("fwd_bytes", "bwd_bytes")]
    set_payload(flows, packets, sizes)
    for side, count, size in zip(("fwd", "bwd"), packets, sizes, strict=True) if is_payload.any() else ():
        headers = count * (ETHERNET + ip_header(flows) + TRANSPORT_HEADERS[flows["protocol"]])
        flows[f"{side}_bytes"][is_payload] = size[is_payload]
        flows[f"{side}_headers"][is_payload] = np.minimum(headers, 0xFFFFFFFF)[is_payload]
