"""What the host model is told of a flow. Addresses, times and source ports are not among it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from flowhawk.features import wording as say
from flowhawk.features.by_field import ByField
from flowhawk.features.context import SOURCE_SCOPES, STEPS, TARGET_SCOPES
from flowhawk.features.traits import TRAITS
from flowhawk.schema import flow as f
from flowhawk.schema import hints as c

FULL_SEGMENT = 1400
"""Payload sizes are capped here: beyond it they tell of the link's MTU and offloading, not of the application."""
EPHEMERAL_PORTS = 32768

Measure = Callable[[np.ndarray], np.ndarray]
SECONDS, BYTES, COUNT, SHARE = "seconds", "bytes", "count", "share"
MOST_FLOWS, MOST_PACKETS = 500, 20_000


@dataclass(frozen=True)
class Input:
    name: str
    measure: Measure | None
    """From FLOW records; None for an input that `features.context` measures."""
    wording: Callable[[say.Values], str] | None = None
    """The reason that an alert gives when this input drove the model."""
    unit: str = SHARE
    ceiling: float = 7200
    """Values stop here, so that a month-long flood or a huge site gives no number that training never showed."""


def _field(name: str, flag: int = 0, cap: float = np.inf) -> Measure:
    return lambda flows: np.minimum(flows[name], np.float32(cap)) * (flows["validity"] & flag == flag)


def _bit(name: str, bit: int, flag: int = 0) -> Measure:
    return lambda flows: (flows[name] & bit != 0) & (flows["validity"] & flag == flag)


def _ratio(above: str, below: str, scale: int = 1) -> Measure:
    shape = _bit("validity", f.HAS_SHAPE)
    return lambda flows: np.maximum(flows[above], 0) / np.maximum(flows[below], np.float32(1)) * scale * shape(flows)


def _exchanges(flows: np.ndarray, uncounted: int) -> np.ndarray:
    return (np.minimum(flows["turns"], f.COUNTED_TURNS) // 2).astype(np.float32) - uncounted


def _share(name: str, uncounted: int = 0) -> Measure:
    shape = _field(name, f.HAS_SHAPE)
    return lambda flows: np.minimum(shape(flows) / np.maximum(_exchanges(flows, uncounted), 1), 1)


def to_many(flows: np.ndarray) -> np.ndarray:
    """Multicast or broadcast. An address that ends in 255 is a broadcast only for a neighbour's unanswered datagram."""
    hi, lo = flows["dst_hi"], flows["dst_lo"]
    neighbour = (lo ^ flows["src_lo"]) >> 16 == 0
    broadcast = (lo & 0xFF == 0xFF) & neighbour & (flows["protocol"] == f.UDP) & (flows["bwd_packets"] == 0)
    return (hi >> 56 == 0xFF) | ((hi == 0) & ((lo >> 29 == f.IPV4_PREFIX >> 29 | 7) | broadcast))


def _unlike(flows: np.ndarray) -> np.ndarray:
    return np.maximum(_exchanges(flows, 2) - flows["echoed"], 0) * (flows["validity"] & f.HAS_SHAPE != 0)


def _sides(name: str, measure: Callable[[str], Measure], *rest: Any) -> tuple[Input, ...]:
    return tuple(Input(f"{side}_{name}", measure(f"{side}_{name}"), *rest) for side in ("fwd", "bwd"))


def _size(name: str) -> Measure:
    return _field(name, f.HAS_SHAPE, FULL_SEGMENT)


OWN = (
    Input("duration", lambda flows: np.maximum(flows["duration"], 0) / f.SECOND, say.state, SECONDS),
    *_sides("packets", _field, say.exchange, COUNT, MOST_PACKETS),
    *_sides("bytes", lambda name: lambda flows: np.maximum(flows[name], 0), say.sizes, BYTES, 10**7),
    *_sides("max", lambda name: _field(name, f.HAS_SIZES, FULL_SEGMENT), say.sizes, BYTES),
    *_sides("first", _size, say.sizes, BYTES),
    *_sides("spread", _size, say.variety, BYTES),
    *_sides("data_packets", lambda name: _field(name, f.HAS_SHAPE), say.exchange, COUNT, MOST_PACKETS),
    Input("fwd_changes", _ratio("fwd_changes", "fwd_data_packets"), say.variety),
    Input("bwd_changes", _ratio("bwd_changes", "bwd_data_packets"), say.variety),
    Input("turns", _field("turns", f.HAS_SHAPE), say.exchange, COUNT, 2000),
    Input("turns_a_second", _ratio("turns", "last_data", f.SECOND), say.exchange, COUNT),
    Input("sent_a_turn", _ratio("fwd_bytes", "turns", 2), say.sizes, BYTES),
    Input("received_a_turn", _ratio("bwd_bytes", "turns", 2), say.sizes, BYTES),
    Input("last_data", lambda flows: _field("last_data", f.HAS_SHAPE)(flows) / f.SECOND, say.state, SECONDS),
    Input("target_spoke_first", _bit("speakers", 1, f.HAS_SHAPE), say.exchange),
    Input("target_spoke_last", _bit("speakers", 2, f.HAS_SHAPE), say.exchange),
    Input("answered", lambda flows: flows["bwd_packets"] > 0, say.state),
    Input("fwd_syn", _bit("fwd_flags", f.SYN), say.state),
    Input("fwd_ack", _bit("fwd_flags", f.ACK), say.state),
    Input("fwd_fin", _bit("fwd_flags", f.FIN), say.state),
    Input("fwd_rst", _bit("fwd_flags", f.RST), say.state),
    Input("bwd_syn", _bit("bwd_flags", f.SYN), say.state),
    Input("bwd_fin", _bit("bwd_flags", f.FIN), say.state),
    Input("bwd_rst", _bit("bwd_flags", f.RST), say.state),
    Input("tcp", lambda flows: flows["protocol"] == f.TCP),
    Input("udp", lambda flows: flows["protocol"] == f.UDP),
    Input("icmp", lambda flows: (flows["protocol"] == f.ICMP) | (flows["protocol"] == f.ICMPV6)),
    Input("to_many", to_many),
    Input("to_ephemeral_port", lambda flows: flows["dport"] >= EPHEMERAL_PORTS),
    Input("has_flags", _bit("validity", f.HAS_FLAGS)),
    Input("has_sizes", _bit("validity", f.HAS_SIZES)),
    Input("has_shape", _bit("validity", f.HAS_SHAPE)),
    Input("early", _bit("validity", f.EARLY)),
    Input("continued", _bit("validity", f.CONTINUED)),
    Input("coarse_time", _bit("validity", f.COARSE_TIME)),
    Input("minute_time", _bit("validity", f.MINUTE_TIME)),
    Input("speaks_http", _bit("hints", c.HTTP), say.protocol),
    Input("speaks_tls", _bit("hints", c.TLS), say.protocol),
    Input("speaks_ssh", _bit("hints", c.SSH), say.protocol),
    Input("speaks_dialogue", _bit("hints", c.DIALOGUE), say.protocol),
    Input("speaks_other", _bit("hints", c.OTHER), say.protocol),
    Input("asks", _bit("hints", c.ASKS), say.protocol),
    Input("submits", _bit("hints", c.SUBMITS), say.protocol),
    Input("missing", _share("http_4xx"), say.rejections),
    Input("denied", _share("auth_failures"), say.refusals),
    Input("requests_repeated", _share("repeated", 1), say.rounds),
    Input("requests_tweaked", _share("tweaked", 1), say.rounds),
    Input("replies_echoed", _share("echoed", 2), say.rounds),
    Input("replies_unlike", _unlike, say.rounds, COUNT),
)
"""The inputs that a flow gives alone. Their names are stored in model files."""

_SCOPES = {
    "pair": (say.pace, say.ports),
    "service": (say.repeats, say.echoes),
    "target": (say.load, say.load),
    "listener": (say.load, say.load),
    "source": (say.pace, say.peers),
    "port": (say.pace, say.peers),
}
"""For each scope of `features.context`, the wording of its pace and of its count of new things."""


def _traits(scope: str) -> list[Input]:
    pace, novelty = _SCOPES[scope]
    described: dict[str, tuple[Any, ...]] = {
        "gap": (pace, SECONDS),
        "recent": (pace, COUNT, MOST_FLOWS),
        "lasting": (pace, COUNT, MOST_FLOWS),
        "packets": (pace, COUNT, MOST_PACKETS),
        "novel": (novelty, COUNT, MOST_FLOWS),
        "failed": (say.failures,),
        "held": (say.held,),
        "waiting": (say.waiting,),
        "alike": (say.likeness,),
        "tweaked": (say.tweaks,),
        "echoed": (say.echoes,),
        "irregular": (say.rhythm,),
    }
    return [Input(f"{scope}_{trait}", None, *described[trait]) for trait in TRAITS]


TABLE = (
    *OWN,
    *(each for scope in (*TARGET_SCOPES, *SOURCE_SCOPES) for each in _traits(scope)),
    *(
        Input(name, None, wording)
        for name, wording in zip(STEPS, (say.peers, say.peers, say.ports, say.ports), strict=True)
    ),
)
"""Every input of the host model, in the order of its graph, which does its own scaling."""
OWN_INPUTS = tuple(each.name for each in OWN)
INPUTS = tuple(each.name for each in TABLE)


def gather_inputs(flows: np.ndarray, target_inputs: np.ndarray, source_inputs: np.ndarray) -> np.ndarray:
    # Rows whose length is a power of two would all share one place in the processor's cache.
    own, flows = np.empty((len(OWN), len(flows) | 16), np.float32)[:, : len(flows)], flows.view(ByField)
    for row, each in zip(own, OWN, strict=True):
        assert each.measure
        row[:] = each.measure(flows)
    inputs = np.empty((len(flows), len(INPUTS)), np.float32)
    return np.concatenate((own.T, target_inputs, source_inputs), axis=1, out=inputs)
