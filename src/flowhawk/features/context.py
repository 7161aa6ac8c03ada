"""Sets each flow against the flows before it.

There are two passes. The first depends only on earlier flows to the same target, and the second only on earlier
flows from the same source, so that a cluster can split the work by host and get the same numbers.
"""

import numpy as np

from flowhawk.features.state import State
from flowhawk.features.traits import AHEAD, ENTRY, TRAITS, expect, find, mix, observe
from flowhawk.schema.compiled import inlined, kernel
from flowhawk.schema.flow import TCP, UDP, WORD

EPISODE = 64
"""The GRU starts afresh after this many of a host's flows, in training and in use, so its state cannot drift."""
SLOTS = 1 << 17
"""Keys remembered in each scope; half as many sources."""

TARGET_SCOPES = ("pair", "service", "target", "listener")
"""One source to one target; the same on one port; all sources to a target; the same on one port."""
SOURCE_SCOPES = ("source", "port")
"""All of a source's flows; its flows to one port number on any target."""
STEPS = ("same_peer", "near_peer", "same_port", "next_port")
"""How a flow's target stands to that of the source's previous flow."""

TARGET_INPUTS = tuple(f"{scope}_{trait}" for scope in TARGET_SCOPES for trait in TRAITS)
SOURCE_INPUTS = tuple(f"{scope}_{trait}" for scope in SOURCE_SCOPES for trait in TRAITS) + STEPS

_WIDTH = len(TRAITS)
_TARGET_WIDTH, _SOURCE_WIDTH = len(TARGET_INPUTS), len(SOURCE_INPUTS)
_PAIR_COUNT, _SERVICE_COUNT = TARGET_INPUTS.index("pair_lasting"), TARGET_INPUTS.index("service_lasting")
_PREVIOUS = np.dtype([("dst_hi", "u8"), ("dst_lo", "u8"), ("dport", "i8")])


@inlined
def _port(flow: np.record) -> int:
    return flow.protocol << 16 | (flow.dport if flow.protocol == TCP or flow.protocol == UDP else 0)


@inlined
def _target_keys(flow: np.record) -> tuple[int, int, int, int]:
    target = mix(mix(1, flow.dst_hi), flow.dst_lo)
    pair = mix(mix(target, flow.src_hi), flow.src_lo)
    return pair, mix(pair, _port(flow)), target, mix(target, _port(flow))


@inlined
def _source_keys(flow: np.record) -> tuple[int, int]:
    source = mix(mix(2, flow.src_hi), flow.src_lo)
    return source, mix(source, _port(flow))


@kernel
def _target_pass(flows: np.ndarray, tables: np.ndarray, evicted: np.ndarray, out: np.ndarray) -> None:
    pairs, services, targets, listeners = tables[0], tables[1], tables[2], tables[3]
    for index in range(len(flows)):
        for scope, key in enumerate(_target_keys(flows[min(index + AHEAD, len(flows) - 1)])):
            expect(tables[scope], key)
        flow = flows[index]
        keys = _target_keys(flow)
        pair, service = (
            pairs[find(pairs, keys[0], flow.start, evicted)],
            services[find(services, keys[1], flow.start, evicted)],
        )
        target, listener = (
            targets[find(targets, keys[2], flow.start, evicted)],
            listeners[find(listeners, keys[3], flow.start, evicted)],
        )
        new_pair, new_service = pair.flows == 0, service.flows == 0
        new_reply = new_service or abs(flow.bwd_bytes - service.bwd_bytes) > WORD
        scopes = ((pair, new_service), (service, new_reply), (target, new_pair), (listener, new_service))
        for scope, (entry, novel) in enumerate(scopes):
            observe(entry, flow, novel, out, index * _TARGET_WIDTH + scope * _WIDTH)


@kernel
def _source_pass(
    flows: np.ndarray,
    target_inputs: np.ndarray,
    tables: np.ndarray,
    previous: np.ndarray,
    evicted: np.ndarray,
    out: np.ndarray,
    slots: np.ndarray,
    steps: np.ndarray,
) -> None:
    sources, ports = tables[0][: len(previous)], tables[1]
    for index in range(len(flows)):
        source_key, port_key = _source_keys(flows[min(index + AHEAD, len(flows) - 1)])
        expect(sources, source_key)
        expect(ports, port_key)
        flow = flows[index]
        source_key, port_key = _source_keys(flow)
        slot = find(sources, source_key, flow.start, evicted)
        source, last = sources[slot], previous[slot]
        port = ports[find(ports, port_key, flow.start, evicted)]
        slots[index], steps[index] = slot, source.flows % EPISODE

        at = index * _SOURCE_WIDTH + len(SOURCE_SCOPES) * _WIDTH
        known = source.flows > 0
        near = known and last.dst_hi == flow.dst_hi and (last.dst_lo ^ flow.dst_lo) < 256
        out[at], out[at + 1] = near and last.dst_lo == flow.dst_lo, near
        out[at + 2], out[at + 3] = known and last.dport == _port(flow), known and abs(last.dport - _port(flow)) == 1
        last.dst_hi, last.dst_lo, last.dport = flow.dst_hi, flow.dst_lo, _port(flow)

        new_pair, new_service = target_inputs[index, _PAIR_COUNT] == 1, target_inputs[index, _SERVICE_COUNT] == 1
        for scope, (entry, novel) in enumerate(((source, new_pair), (port, new_service))):
            observe(entry, flow, novel, out, index * _SOURCE_WIDTH + scope * _WIDTH)


class Context:
    """The memory of one stream of flows. Feed it flows in order of their start."""

    def __init__(self, slots: int = SLOTS, state: State | None = None) -> None:
        state = state or State()
        self.source_slots = slots // 2
        self._by_target = state.array("history.by_target", (len(TARGET_SCOPES), slots), ENTRY)
        self._by_source = state.array("history.by_source", (len(SOURCE_SCOPES), slots), ENTRY)
        self._previous = state.array("history.previous", (self.source_slots,), _PREVIOUS)
        self._evicted = state.evictions("hosts' histories")

    def by_target(self, flows: np.ndarray) -> np.ndarray:
        """TARGET_INPUTS for each flow."""
        inputs = np.empty((len(flows), _TARGET_WIDTH), np.float32)
        _target_pass(_plain(flows), self._by_target, self._evicted, inputs.reshape(-1))
        return inputs

    def by_source(
        self, flows: np.ndarray, target_inputs: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """SOURCE_INPUTS for each flow; the episodes; and each flow's source's slot, negated and less one where the flow
        opens an episode. Episodes of equal length come together, as a (step, episode) array of flow numbers."""
        inputs = np.empty((len(flows), _SOURCE_WIDTH), np.float32)
        slots, steps = np.empty((2, len(flows)), np.int64)
        tables = self._by_source, self._previous, self._evicted
        _source_pass(_plain(flows), _plain(target_inputs), *tables, inputs.reshape(-1), slots, steps)
        return inputs, _episodes(slots, steps), np.where(steps == 0, ~slots, slots)


def _plain(array: np.ndarray) -> np.ndarray:
    """numba compiles anew for each memory layout, so kernels get only one."""
    return np.require(array, requirements=["C", "A", "W"])


def _episodes(slots: np.ndarray, steps: np.ndarray) -> list[np.ndarray]:
    order = np.sort(slots << 32 | np.arange(len(slots))) & 0xFFFFFFFF
    firsts = np.flatnonzero((np.diff(slots[order], prepend=-1) != 0) | (steps[order] == 0))
    lengths = np.diff(firsts, append=len(order))
    present = np.flatnonzero(np.bincount(lengths))
    return [order[firsts[lengths == length] + np.arange(length)[:, None]] for length in present]
