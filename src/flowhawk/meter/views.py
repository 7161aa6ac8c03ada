"""Ended flows as summaries, and as the rows of a dialect's table."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from flowhawk.meter.dialects import CIC2017, CIC2018, dialect_code
from flowhawk.meter.measures import measure
from flowhawk.schema.features import FEATURES, feature_names
from flowhawk.schema.flow import ICMP, ICMPV6
from flowhawk.schema.records import copied

if TYPE_CHECKING:
    import polars as pl


def summaries(ended: np.ndarray) -> np.ndarray:
    """FLOW records of the whole flows."""
    return copied(ended["flow"])


def table(ended: np.ndarray, dialect: str = "standard", standard_names: bool = False) -> pl.DataFrame:
    """The seven identity columns, and then the dialect's own: as it spells them, or under their standard names."""
    import polars as pl

    code = dialect_code(dialect)
    measured = measure(ended, code)
    columns = {}
    for name in feature_names(dialect):
        columns[name if standard_names else FEATURES[name].spelling(dialect)] = measured[name]
        if name == "Bwd Segment Size Avg" and code == CIC2017 and not standard_names:
            columns["Fwd Header Length.1"] = measured["Fwd Header Length"]  # The 2017 files have it twice.
    return _identity(summaries(ended), code).hstack(pl.DataFrame(columns))


def _identity(flows: np.ndarray, dialect: int) -> pl.DataFrame:
    import polars as pl

    from flowhawk.schema.columns import identity_frame

    has_ports = (flows["protocol"] != ICMP) & (flows["protocol"] != ICMPV6)
    flows["sport"] *= has_ports
    flows["dport"] *= has_ports
    frame = identity_frame(flows)
    if dialect < CIC2018:
        return frame
    swapped = pl.concat_str("Dst IP", "Src IP", "Dst Port", "Src Port", "Protocol", separator="-")
    flow_id = pl.when(pl.Series(_source_is_higher(flows))).then(swapped).otherwise("Flow ID")
    return frame.with_columns(flow_id.alias("Flow ID"))


def _source_is_higher(flows: np.ndarray) -> np.ndarray:
    """The old builds start a Flow ID with the lower address, and take the octets for signed bytes."""
    signs = np.uint64(0x8080808080808080)
    src_hi, src_lo, dst_hi, dst_lo = (flows[half] ^ signs for half in ("src_hi", "src_lo", "dst_hi", "dst_lo"))
    return (src_hi > dst_hi) | ((src_hi == dst_hi) & (src_lo > dst_lo))
