"""Datagrams of NetFlow v5 and v9, IPFIX and sFlow v5, from any number of exporters, to export records."""

from collections.abc import Iterator, Sequence

import numpy as np

from flowhawk.capture.decoder import Decoder
from flowhawk.capture.octets import big16, big32
from flowhawk.capture.packets import FRAME
from flowhawk.exports import memory as m
from flowhawk.exports import sflow
from flowhawk.exports.held import HeldSets
from flowhawk.exports.memory import Memory, Output
from flowhawk.exports.netflow import IPFIX_HEADER, V9_HEADER, read_sets, read_v5
from flowhawk.exports.record import DATAGRAM, RECORD
from flowhawk.exports.sections import complete
from flowhawk.exports.templates import IPFIX
from flowhawk.schema.compiled import kernel
from flowhawk.schema.flow import within
from flowhawk.schema.tally import Tally

NOT_ALLOWED = "export datagrams from addresses that are not listed as exporters"
NO_TEMPLATE = "sets of export records whose template never came"
RECORDS_AT_ONCE = 1 << 13
"""No datagram gives more, since a record with two addresses takes 8 bytes."""
_TABLES = ("exporters", "templates", "options")


class ExportDecoder:
    """Decodes the datagrams of one stream. The records do not depend on how the datagrams are batched.

    `allowed` lists the ranges that may export, or is empty. `sampling` is the rate of exporters that declare none.
    """

    def __init__(self, tally: Tally, allowed: Sequence[str] = (), sampling: int = 1) -> None:
        self._tally, self._allowed = tally, allowed
        self._memory = m.new_memory(sampling)
        self._control = self._memory.control[0]
        self._held = HeldSets()
        self._sections, self._notices = np.empty(2 * RECORDS_AT_ONCE, FRAME), np.empty(1 << 14, m.NOTICE)
        self._samples = Tally()
        self._frames = Decoder(self._samples)

    def decode(self, buffer: np.ndarray, datagrams: np.ndarray) -> Iterator[np.ndarray]:
        """Arrays of RECORD rows, from DATAGRAM records that point into `buffer`."""
        if self._allowed:
            hi, lo = datagrams["src_hi"], datagrams["src_lo"]
            listed = np.any([within(hi, lo, cidr) for cidr in self._allowed], axis=0)
            self._tally.skip(NOT_ALLOWED, len(datagrams) - int(listed.sum()))
            datagrams = datagrams[listed]
        yield from self._batches(buffer, datagrams)
        for reason, count in zip(m.REASONS, self._control["reasons"].tolist(), strict=True):
            self._tally.skip(reason, count)  # A late datagram makes a count of losses go down.
            if count and not self._tally.skipped[reason]:
                del self._tally.skipped[reason]
        self._control["reasons"] = 0
        while self._samples.skipped:
            reason, count = self._samples.skipped.popitem()
            self._tally.skip(f"sampled {reason}", count)

    def warm_up(self) -> None:
        """Load the compiled code."""
        output, buffer = Output(np.empty(0, RECORD), self._sections, self._notices), np.empty(0, np.uint8)
        _decode(*self._memory, *output, buffer, np.empty(0, DATAGRAM))
        self._frames.decode(buffer, self._sections[:0])

    def finish(self) -> None:
        """Count the sets that still wait for a template."""
        self._tally.skip(NO_TEMPLATE, len(self._held))

    def state(self) -> dict[str, np.ndarray]:
        state = {"seed": self._memory.control["seed"], **self._held.state()}
        for name in _TABLES:
            table = getattr(self._memory, name)
            slots = np.flatnonzero(table["key"][: len(table) // m.WAYS * m.WAYS])
            state |= {name: table[slots], f"{name}_slots": slots}
        return state

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Go on from another decoder's state. What was sent in between is counted as lost."""
        self._memory.control["seed"] = state["seed"]
        for name in _TABLES:
            getattr(self._memory, name)[state[f"{name}_slots"]] = state[name]
        self._memory.exporters["missing"][state["exporters_slots"]] = 0
        self._held.restore(state)

    def _batches(self, buffer: np.ndarray, datagrams: np.ndarray) -> Iterator[np.ndarray]:
        control, done = self._control, 0
        while done < len(datagrams):
            output = Output(np.empty(2 * RECORDS_AT_ONCE, RECORD), self._sections, self._notices)
            control["records"] = control["sections"] = 0
            known: list[tuple[int, int]] = []
            while done < len(datagrams) and control["records"] < RECORDS_AT_ONCE and not known:
                done += _decode(*self._memory, *output, buffer, datagrams[done:])
                known = self._heed(buffer, datagrams[done - 1]) if control["notices"] else []
            records = output.records[: control["records"]]
            self._tally.read["records"] += len(records)
            if control["sections"]:
                records = complete(records, buffer, output.sections[: control["sections"]], self._frames)
            if len(records):
                yield records
            if known:
                held, replayed = self._held.take(known)
                replayed["time"] = datagrams["time"][done - 1]
                yield from self._batches(held, replayed)

    def _heed(self, buffer: np.ndarray, datagram: np.void) -> list[tuple[int, int]]:
        """Hold the datagram's sets that lack a template. Returns its new templates, if any set may wait for one."""
        time, hi, lo, first, _, port, _ = datagram.tolist()
        header = buffer[first : first + (IPFIX_HEADER if buffer[first + 1] == IPFIX else V9_HEADER)].tobytes()
        known = []
        for domain, template, at, length in self._notices[: self._control["notices"]].tolist():
            if length:
                self._held.hold((domain, template), (time, hi, lo, port), header + buffer[at : at + length].tobytes())
            else:
                known.append((domain, template))
        self._tally.skip(NO_TEMPLATE, self._held.give_up(time))
        return known if len(self._held) else []


@kernel
def _decode(
    controls: np.ndarray,
    exporters: np.ndarray,
    templates: np.ndarray,
    options: np.ndarray,
    values: np.ndarray,
    records: np.ndarray,
    sections: np.ndarray,
    notices: np.ndarray,
    buffer: np.ndarray,
    datagrams: np.ndarray,
) -> int:
    """Decode until the output is half full, or a datagram leaves notices. Returns how many datagrams were read."""
    memory, output = Memory(controls, exporters, templates, options, values), Output(records, sections, notices)
    control = controls[0]
    control.notices = 0
    for index in range(len(datagrams)):
        datagram = datagrams[index]
        control.now, control.port = datagram.time, datagram.sport
        if datagram.length < 4:
            control.reasons[m.CUT_SHORT] += 1
            continue
        version = big16(buffer, datagram.offset)
        if version == 5:
            read_v5(memory, output, buffer, datagram)
        elif version == 9 or version == IPFIX:
            read_sets(memory, output, buffer, datagram, version)
        elif big32(buffer, datagram.offset) == sflow.VERSION:
            sflow.read_sflow(memory, output, buffer, datagram)
        else:
            control.reasons[m.UNKNOWN_VERSION] += 1
        if control.notices or control.records >= RECORDS_AT_ONCE:
            return index + 1
    return len(datagrams)
