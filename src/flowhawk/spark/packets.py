"""Captures on a cluster: decoded a file to a task, and dealt out so that all of a flow's packets meet, in order.

The meter's timers follow the clock of the whole stream, which runs ahead of a late packet. So each packet travels with
that clock, and a partition's meter is set to it before the packet comes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from pyspark.sql import DataFrame

from flowhawk.capture.capture_file import read_chunks
from flowhawk.capture.decoder import Decoder
from flowhawk.capture.names.reader import NameReader
from flowhawk.capture.packets import FRAME, NOT_IP, PACKET, USABLE, Packets
from flowhawk.capture.reader import CHUNK, first_time, read_captures
from flowhawk.features.counts import keyed
from flowhawk.meter.clock import CLOCK, STAMP, UNKNOWN, stamp_packets
from flowhawk.schema.flow import ICMP, ICMPV6, SCTP, TCP, UDP
from flowhawk.schema.records import joined
from flowhawk.schema.tally import Tally
from flowhawk.spark.blocks import Block, Blocks, Router, UnsplittableError, for_each, report, stage
from flowhawk.spark.detecting import NameSender
from flowhawk.spark.envelopes import PIECE_BITS, envelope_layout, in_turn, unwrapped, wrapped
from flowhawk.spark.places import Place
from flowhawk.spark.store import Store

STEPPING = "the captures, as their clock steps back"

_PACKETS = "packets"

Stream = Iterable[tuple[Packets, np.ndarray | None]]
"""Packets for one meter. With them come their envelopes, unless the meter has all the packets that there are."""
Metering = Callable[[Stream, Tally], Iterable[Block]]


@dataclass(frozen=True)
class _File:
    number: int
    place: Place
    before: Place | None


def metered(
    store: Store, captures: Sequence[str | Path], parts: int, work: Metering, split: bool, names: bool = False
) -> DataFrame:
    """The blocks that `work` makes of each partition's stream, and reports of the tallies.

    With `names`, the files of a split stream send their names on, since its meters get no bytes.
    """
    places = [store.place(path) for path in sorted(captures, key=lambda path: (first_time(path), str(path)))]

    def meter_part(blocks: Blocks) -> Blocks:
        tally, batches = Tally(), in_turn(blocks, envelope_layout(PACKET))
        yield from work(((_with_ticks(envelopes), envelopes) for envelopes in batches), tally)
        yield report(tally, len(places))

    def meter_all(all_places: list[Place]) -> Blocks:
        tally = Tally()
        with ExitStack() as files:
            paths = [files.enter_context(place.readable(tally)) for place in all_places]
            yield from work(((packets, None) for packets in read_captures(paths, tally)), tally)
        yield report(tally)

    if not split:
        return for_each(store.cluster.session, [places], meter_all)
    files = [_File(number, place, places[number - 1] if number else None) for number, place in enumerate(places)]
    return stage(
        for_each(store.cluster.session, files, lambda file: _dealt(file, parts, names)), _PACKETS, parts, meter_part
    )


def conversation(records: np.ndarray) -> np.ndarray:
    """A number that a flow and its packets share, in both directions. An ICMP reply has ports of its own."""
    ported = (records["protocol"] != ICMP) & (records["protocol"] != ICMPV6)
    source = keyed(records["src_hi"], records["src_lo"], records["sport"] * ported)
    return source + keyed(records["dst_hi"], records["dst_lo"], records["dport"] * ported) + records["protocol"]


def _dealt(file: _File, parts: int, with_names: bool) -> Blocks:
    tally, router, first = Tally(), Router(_PACKETS, parts), file.number << PIECE_BITS
    reader, sender, found = NameReader(tally), NameSender(first), list[Block]()

    def decoded(path: Path) -> Iterator[np.ndarray]:
        for packets in _decoded(path, file.before, tally):
            for names in reader.read(packets) if with_names else ():
                found.extend(sender.send(names))
            yield packets.decoded

    with file.place.readable(tally) as path:
        for packets, clock in _clocked(decoded(path), file.place.name, tally):
            yield from found
            found.clear()
            envelopes = wrapped(packets, (clock, 0, np.arange(first, first + len(packets))))
            usable, first = packets["skip"] == USABLE, first + len(packets)
            yield from router.add(envelopes.compress(usable), conversation(packets)[usable])
    yield from router.flush()
    yield report(tally, file.number)


def _decoded(path: Path, before: Place | None, tally: Tally) -> Iterator[Packets]:
    decoder = Decoder(tally)
    if before and _opens_within_a_datagram(path):
        # Only the first fragment has the ports, and it may lie in the file before.
        with before.readable(Tally()) as earlier:
            for chunk in read_chunks(earlier, Tally(), lambda: CHUNK, lambda size: None):
                decoder.decode(chunk.buffer, chunk.frames)
        for counts in (tally.read, tally.skipped):
            counts.clear()
    for chunk in read_chunks(path, tally, lambda: CHUNK, lambda size: None):
        yield decoder.decode(chunk.buffer, chunk.frames, chunk.name)


def _opens_within_a_datagram(path: Path) -> bool:
    with closing(read_chunks(path, Tally(), lambda: CHUNK, lambda size: None)) as chunks:
        chunk = next(chunks)
    packets = Decoder(Tally()).decode(chunk.buffer, chunk.frames).decoded
    headless = (packets["skip"] == USABLE) & (packets["transport_header"] == 0) & (packets["sport"] == 0)
    return bool(np.isin(packets["protocol"][headless], (TCP, UDP, SCTP, ICMP, ICMPV6)).any())


def _clocked(batches: Iterable[np.ndarray], name: str, tally: Tally) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The packets, with any time that is far from its neighbours' replaced, and the stream's clock at each."""
    clock, held = np.zeros(1, CLOCK), np.empty(0, PACKET)
    for batch in chain(batches, [None]):
        packets = held if batch is None else joined([held, batch])
        stamps = np.empty(len(packets), STAMP)
        count = stamp_packets(clock, packets, int(held["time"][0]) if batch is None and len(held) else UNKNOWN, stamps)
        if clock["steps_back"][0]:
            raise UnsplittableError(STEPPING)
        packets, held, stamps = packets[:count], packets[count:].copy(), stamps[:count]
        packets["time"] = stamps["time"] - stamps["shift"]
        yield packets, stamps["now"] - stamps["shift"]
    if clock["wild"][0]:
        tally.note(f"{name} has packets with a time far from their neighbours', which were given the neighbours' time")


def _with_ticks(envelopes: np.ndarray) -> Packets:
    """Before each late packet goes a frame that is in no flow, and only moves the clock."""
    packets = unwrapped(envelopes)
    if len(late := np.flatnonzero(packets["time"] < envelopes["time"])):
        packets = packets.take(np.sort(np.concatenate([np.arange(len(packets)), late])))
        ticks = late + np.arange(len(late))
        packets["time"][ticks], packets["skip"][ticks] = envelopes["time"][late], NOT_IP
    return Packets(np.empty(0, np.uint8), np.empty(len(packets), FRAME), packets)
