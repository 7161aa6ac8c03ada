"""The CICFlowMeter features of ended flows: one set of sums, read as each dialect reads them."""

from collections.abc import Iterator

import numpy as np

from flowhawk.meter.dialects import CIC2018, CICFLOWMETER4, IMPROVED, STANDARD
from flowhawk.meter.records import ACTIVE, BACKWARD, BOTH, FORWARD, IDLE
from flowhawk.schema.flow import ICMP, SECOND, TCP

Columns = Iterator[tuple[str, np.ndarray]]

_SIDES = (("Fwd", FORWARD), ("Bwd", BACKWARD))
_FLAG_BITS = ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR")
_OLD_FLAG_COLUMNS = {
    **{"FIN": "RST", "SYN": "PSH", "RST": "ECE", "PSH": "SYN"},
    **{"ACK": "ACK", "URG": "FIN", "CWR": "URG", "ECE": "CWR"},
}
"""The flag that each column of the 2017 and 2018 data sets really holds."""


def measure(ended: np.ndarray, dialect: int) -> dict[str, np.ndarray]:
    """Every feature, by its standard name. Counts are integers and the rest floats, whatever the values."""
    sums = _Sums(ended, dialect)
    parts = (_volumes, _rates, _sizes, _spans, _flags, _bulks, _connection)
    return {name: column for part in parts for name, column in part(sums)}


class _Sums:
    """The fields of ENDED records as contiguous int64 columns; a field with sides has one row for each."""

    def __init__(self, ended: np.ndarray, dialect: int) -> None:
        self._sums, flow = ended["sums"], ended["flow"]
        self.dialect = dialect
        self.protocol, self.icmp = flow["protocol"], (flow["sport"].astype("i8"), flow["dport"].astype("i8"))
        self.duration = flow["duration"].copy()
        self.packets, self.bytes, self.data_packets = (
            np.array([flow[f"fwd_{name}"], flow[f"bwd_{name}"]], "i8") for name in ("packets", "bytes", "data_packets")
        )

    def __getitem__(self, name: str) -> np.ndarray:
        return self._sums[name].T.astype("i8", order="C")

    def ratio(self, top: np.ndarray, bottom: np.ndarray, rounded_from: int = IMPROVED) -> np.ndarray:
        """A quotient. The dialect `rounded_from` and those after it round it down, as their Java meters do."""
        quotient = _divide(top, bottom)
        return quotient.astype("i8") if self.dialect >= rounded_from else quotient


def _divide(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom != 0)


def _variance(count: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Of a sample. The whole part of the mean is taken out in integers, so nothing cancels in floating point."""
    whole, rest = np.divmod(total, np.maximum(count, 1))
    deviations = squares - whole * (total + rest)
    return _divide(np.maximum(deviations - _divide(rest * rest, count), 0), np.maximum(count - 1, 0))


def _volumes(sums: _Sums) -> Columns:
    yield "Flow Duration", sums.duration
    yield "Total Fwd Packet", sums.packets[FORWARD]
    yield "Total Bwd packets", sums.packets[BACKWARD]
    yield "Down/Up Ratio", sums.ratio(sums.packets[BACKWARD], sums.packets[FORWARD], CICFLOWMETER4)
    pauses = sums["pauses"]
    subflows = {STANDARD: pauses + 1, IMPROVED: sums.packets.sum(axis=0), CICFLOWMETER4: pauses}
    count = subflows.get(sums.dialect, np.ones_like(pauses))
    for name, side in _SIDES:
        yield f"Total Length of {name} Packet", sums.bytes[side]
        yield f"{name} Header Length", sums["header_bytes"][side]
        yield f"Subflow {name} Packets", sums.ratio(sums.packets[side], count)
        yield f"Subflow {name} Bytes", sums.ratio(sums.bytes[side], count)


def _rates(sums: _Sums) -> Columns:
    seconds = sums.duration / SECOND
    for name, total in (("Flow Bytes/s", sums.bytes.sum(axis=0)), ("Flow Packets/s", sums.packets.sum(axis=0))):
        with np.errstate(divide="ignore", invalid="ignore"):  # The Java meter writes Infinity and NaN.
            rate = _divide(total, seconds) if sums.dialect == STANDARD else total / seconds
        yield name, rate
    for name, side in _SIDES:
        yield f"{name} Packets/s", _divide(sums.packets[side], seconds)


def _sizes(sums: _Sums) -> Columns:
    smallest, largest, squares = sums["min_size"], sums["max_size"], sums["squares"]
    means, spreads = _divide(sums.bytes, sums.packets), np.sqrt(_variance(sums.packets, sums.bytes, squares))
    for name, side in _SIDES:
        yield f"{name} Packet Length Max", largest[side]
        yield f"{name} Packet Length Min", smallest[side]
        yield f"{name} Packet Length Mean", means[side]
        yield f"{name} Packet Length Std", spreads[side]
        yield f"{name} Segment Size Avg", means[side]
    twice = int(sums.dialect >= CICFLOWMETER4)  # These builds enter the first packet twice.
    opening = sums["opening_size"] * twice
    packets, total = sums.packets.sum(axis=0), sums.bytes.sum(axis=0) + opening
    variance = _variance(packets + twice, total, squares.sum(axis=0) + opening * opening)
    yield "Packet Length Min", np.where(sums.packets > 0, smallest, smallest[::-1]).min(axis=0)
    yield "Packet Length Max", largest.max(axis=0)
    yield "Packet Length Mean", _divide(total, packets + twice)
    yield "Packet Length Std", np.sqrt(variance)
    yield "Packet Length Variance", variance
    yield "Average Packet Size", _divide(total, packets)


def _spans(sums: _Sums) -> Columns:
    count, total = sums["span_count"], sums["span_total"]
    statistics = {
        "Total": total,
        "Mean": _divide(total, count),
        "Std": np.sqrt(_variance(count, total, sums["span_squares"])),
        "Max": sums["span_max"],
        "Min": sums["span_min"],
    }
    spans = {"Fwd IAT": FORWARD, "Bwd IAT": BACKWARD, "Flow IAT": BOTH, "Active": ACTIVE, "Idle": IDLE}
    for name, which in spans.items():
        for statistic, values in statistics.items():
            undefined = sums.dialect == IMPROVED and which == BOTH
            yield (
                f"{name} {statistic}",
                np.where(count[which] == 0, np.nan, values[which]) if undefined else values[which],
            )


def _flags(sums: _Sums) -> Columns:
    counts = dict(zip(_FLAG_BITS, sums["flag_counts"].reshape(2, 8, -1).swapaxes(0, 1), strict=True))
    opening_flags, opening_side = sums["opening_flags"], sums["opening_side"]
    opening = {flag: opening_flags >> bit & 1 for bit, flag in enumerate(_FLAG_BITS)}
    for flag in _FLAG_BITS:
        old = sums.dialect >= CIC2018
        yield f"{flag} Flag Count", opening[_OLD_FLAG_COLUMNS[flag]] if old else counts[flag].sum(axis=0)
    for name, side in _SIDES:
        opened = opening_side == side
        yield f"{name} RST Flags", counts["RST"][side] - opening["RST"] * opened
        for flag in ("PSH", "URG"):
            yield (
                f"{name} {flag} Flags",
                opening[flag] * opened if sums.dialect >= CICFLOWMETER4 else counts[flag][side],
            )


def _bulks(sums: _Sums) -> Columns:
    bulks, volume = sums["bulks"], sums["bulk_bytes"]
    columns = {
        "Bytes/Bulk": sums.ratio(volume, bulks),
        "Packet/Bulk": sums.ratio(sums["bulk_packets"], bulks),
        "Bulk Rate": sums.ratio(volume, sums["bulk_time"] / SECOND),
    }
    for name, side in _SIDES:
        for kind, values in columns.items():
            yield f"{name} {kind} Avg", values[side] * (sums.dialect < CIC2018)


def _connection(sums: _Sums) -> Columns:
    is_tcp, is_icmp, opened_forward = sums.protocol == TCP, sums.protocol == ICMP, sums["opening_side"] == FORWARD
    forward, backward = sums["first_window"]
    header, data_packets = sums["min_header"][FORWARD], sums.data_packets[FORWARD]
    if sums.dialect != STANDARD:
        forward, backward = forward * opened_forward, sums["last_window"][BACKWARD]
        header = header * opened_forward
        data_packets = data_packets - (opened_forward & (sums["opening_size"] > 0))
    if sums.dialect >= CIC2018:
        forward, backward = np.where(is_tcp, forward, -1), np.where(is_tcp & (sums.packets[BACKWARD] > 0), backward, -1)
    yield "FWD Init Win Bytes", forward
    yield "Bwd Init Win Bytes", backward
    yield "Fwd Act Data Pkts", data_packets
    yield "Fwd Seg Size Min", header
    yield "ICMP Type", np.where(is_icmp, sums.icmp[0], -1)
    yield "ICMP Code", np.where(is_icmp, sums.icmp[1], -1)
    yield "Total TCP Flow Time", sums["connection_time"] * is_tcp
