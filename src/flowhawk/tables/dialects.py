"""Which program wrote a table: by its header and, since names are shared and get changed, by its values."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from flowhawk.schema.features import FEATURES, IDENTITY, name_key
from flowhawk.schema.flow import TCP, UDP
from flowhawk.tables.columns import ZEEK_FLOW_FIELDS, log_kind
from flowhawk.tables.source import NotATableError, Source

NOT_CONN_LOG = "is a Zeek log, but not conn.log, which holds the flows; give that, or the whole folder"
FEWEST_FEATURES = 3
"""A table with this many of CICFlowMeter's columns is taken to be from it."""
FIRST_PACKET_FLAGS = ("cic2017", "cic2018")

# CIC-DDoS2019 was made by the meter of 2017, but with the flags' columns named differently. This maps the names of
# 2017 to its own. Its rows prove the first five pairs. The other three are paired by elimination.
_FLAGS_2019 = dict(FIN="SYN", SYN="RST", PSH="ACK", ACK="URG", URG="CWR", RST="PSH", CWR="FIN", ECE="ECE")
_COLUMNS_2019 = {f"{flag} Flag Count": f"{stored} Flag Count" for flag, stored in _FLAGS_2019.items()}


@dataclass(frozen=True)
class Dialect:
    name: str
    in_seconds: bool = False
    """Later releases of the Python cicflowmeter give durations in seconds."""
    first_packet_backward: bool = False
    """Builds of CICFlowMeter from 2018 and 2019 count every flow's first packet as a reply."""
    stored_as: dict[str, str] = field(default_factory=dict)
    """Columns that the file has under another's name."""


def measured(source: Source) -> list[str]:
    return [name for name in source.headers if name in FEATURES and name not in IDENTITY]


def tell_dialect(source: Source) -> Dialect:
    if kind := log_kind(source.headers):
        if kind == "zeek" and not set(ZEEK_FLOW_FIELDS) & set(source.headers):
            raise NotATableError(f"{source.name}: {NOT_CONN_LOG}")
        return Dialect(kind)
    names = measured(source)
    if len(names) < FEWEST_FEATURES:
        return Dialect("other")
    if any(FEATURES[name].fork_only for name in names):
        return Dialect("improved")
    rows = source.sample(names + ["Protocol"] * ("Protocol" in source.headers), [])
    sample = _Sample(rows.head(max(len(rows) - 1, 4)).fill_nan(None))  # The last row may be a spreadsheet's totals.
    spelling = _spelling({name: source.headers[name] for name in names})
    windows, forward, backward = pl.col("FWD Init Win Bytes"), pl.col("Total Fwd Packet"), pl.col("Total Bwd packets")
    # Whole frames are never shorter than their headers, and payloads often are.
    if spelling == "cic2018" and sample.all(pl.col("Packet Length Min") >= 28) and not sample.any(windows < 0):
        seconds = pl.col("Flow Packets/s") * pl.col("Flow Duration") < 1000 * (forward + backward)
        return Dialect("python-cicflowmeter", in_seconds=sample.all(seconds))
    if set(_COLUMNS_2019) <= set(names) and _is_2019(sample, source):
        return Dialect("cic2017", stored_as=_COLUMNS_2019)
    shifted = sample.all((windows == -1) & (backward > 0)) and sample.any(pl.col("Protocol") == TCP)
    name = _old_year(sample, spelling) if _is_old(sample, spelling) else _new_meter(sample, spelling)
    return Dialect(name, first_packet_backward=shifted)


@dataclass
class _Sample:
    """Questions about the first rows. A missing column or an empty cell is no evidence."""

    frame: pl.DataFrame

    def share(self, condition: pl.Expr) -> float | None:
        if not set(condition.meta.root_names()) <= set(self.frame.columns):
            return None
        return self.frame.select(condition.mean()).item()

    def any(self, condition: pl.Expr) -> bool:
        return bool(self.share(condition))

    def all(self, condition: pl.Expr) -> bool:
        return self.share(condition) == 1

    def most(self, condition: pl.Expr) -> bool:
        return (self.share(condition) or 0) > 0.5


def _spelling(headers: dict[str, str]) -> str:
    votes = Counter(
        dialect
        for dialect in ("standard", "cic2017", "cic2018")
        for name, header in headers.items()
        if name_key(header) == name_key(FEATURES[name].spelling(dialect))
    )
    return votes.most_common(1)[0][0] if votes else "cic2018"


def _is_2019(sample: _Sample, source: Source) -> bool:
    syn, rst, ack = (pl.col(f"{flag} Flag Count") for flag in ("SYN", "RST", "ACK"))
    pushed = pl.when(pl.col("Fwd PSH Flags") > 0)
    if sample.any(ack > 1) or sample.most(pushed.then(syn == 1)):
        return False
    own_columns = {"simillarhttp", "inbound"} & set(map(name_key, source.headers))
    return bool(own_columns) or sample.all(pushed.then((rst == 1) & (pl.col("PSH Flag Count") == 0)))


def _is_old(sample: _Sample, spelling: str) -> bool:
    """Up to 2018, the flag columns hold the first packet's flags, each under another's name."""
    syn, psh, ack = (pl.col(f"{flag} Flag Count") for flag in ("SYN", "PSH", "ACK"))
    if sample.any(ack > 1) or sample.any(syn > 1) or sample.most(pl.when(syn > 0).then(pl.col("Fwd PSH Flags") == 0)):
        return False
    return spelling != "standard" or sample.any(pl.col("FWD Init Win Bytes") < 0) or sample.most(psh > ack)


def _old_year(sample: _Sample, spelling: str) -> str:
    """The meter of 2017 counts Ethernet padding as payload, and gives UDP the header length of a TCP packet."""
    bare_reply = (pl.col("Total Bwd packets") == 1) & (pl.col("Bwd Header Length") == 20)
    payload, header = pl.col("Total Length of Bwd Packet"), pl.col("Fwd Seg Size Min")
    udp = pl.col("Protocol") == UDP if "Protocol" in sample.frame else (pl.col("FWD Init Win Bytes") < 0) & (header > 0)
    padded = pl.when(bare_reply & payload.is_in([0.0, 6.0])).then(payload == 6)
    if sample.most(padded) or sample.most(pl.when(udp).then(header != 8)):
        return "cic2017"
    if sample.any(udp) and sample.all(~padded):
        return "cic2018"
    return "cic2017" if spelling == "cic2017" else "cic2018"


def _new_meter(sample: _Sample, spelling: str) -> str:
    """CICFlowMeter 4 enters the first packet twice in its sizes, so that its two averages differ."""
    mean, average = pl.col("Packet Length Mean"), pl.col("Average Packet Size")
    packets = pl.col("Total Fwd Packet") + pl.col("Total Bwd packets")
    differ = sample.share(pl.when(average > 0).then(average - mean > 0.5 * average / (packets + 1)))
    if differ is not None:
        return "cicflowmeter4" if differ > 0.5 else "standard"
    exact = sample.any(packets == 1) or sample.any(pl.col("Down/Up Ratio") % 1 > 0)
    subflows_zero = sample.any((pl.col("Subflow Fwd Packets") == 0) & (pl.col("Total Fwd Packet") > 0))
    return "standard" if exact or (spelling == "standard" and not subflows_zero) else "cicflowmeter4"
