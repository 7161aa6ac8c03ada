"""Flows and names as a log gives them, and the detectors run over them.

Times are in seconds. Wherever an address or a number is asked for, a sequence gives one for each flow, in turn.
"""

from functools import cache

import numpy as np

from flowhawk.alerts.policy import DetectorSettings, Policy
from flowhawk.detectors.detection import Detection
from flowhawk.features.inputs import INPUTS
from flowhawk.model.file import load_model
from flowhawk.model.scorer import Scored, Scorer
from flowhawk.schema import flow as f
from flowhawk.schema import names as n
from flowhawk.schema.tally import Tally
from tests.capture.builders import START

MINUTE, HOUR, DAY = 60, 3600, 86_400
HOST, SERVER, RESOLVER = "10.0.0.5", "10.0.1.9", "10.0.0.53"
OUTSIDER, FAR = "198.51.100.66", "203.0.113.9"
_OPEN, _WHOLE = f.SYN | f.ACK | f.PSH, f.SYN | f.ACK | f.PSH | f.FIN
model = cache(load_model)


def every(gap, count, start=0.0, jitter=0.0, seed=0):
    gaps = gap * np.random.default_rng(seed).uniform(1 - jitter, 1 + jitter, count)
    return start + np.cumsum(gaps) - gaps[0]


def hosts(count, first="10.0.2.1", step=1):
    start = f.address_range(first)[0]
    return [f.address_text(*divmod(start + step * place, 1 << 64)) for place in range(count)]


def strangers(count):
    """Outside addresses, each in a /24 of its own."""
    return hosts(count, "11.0.0.7", 256 * 67)


def _set_end(records, end, addresses):
    halves = [divmod(f.address_range(each)[0], 1 << 64) for each in np.atleast_1d(addresses).tolist()]
    records[f"{end}_hi"], records[f"{end}_lo"] = np.resize(np.array(halves, np.uint64), (len(records), 2)).T


def _filled(records, time_field, times, fields):
    records[time_field] = START + np.round(np.multiply(times, f.SECOND)).astype(np.int64)
    for name, values in fields.items():
        records[name] = np.resize(values, len(records))
    return records


def calls(times, src=HOST, dst=SERVER, dport=443, sent=700, received=3000, seconds=0.3, **fields):
    """Connections that were served, and closed."""
    flows = np.zeros(np.size(times), f.FLOW)
    _set_end(flows, "src", src)
    _set_end(flows, "dst", dst)
    tcp = fields.get("protocol", f.TCP) == f.TCP
    usual = {
        "protocol": f.TCP,
        "sport": 32768 + np.round(np.multiply(times, 1000) + np.arange(len(flows))) * 7 % 28_000,
        "dport": dport,
        "duration": np.multiply(seconds, f.SECOND),
        "validity": f.HAS_FLAGS,
        **{"fwd_bytes": sent, "fwd_packets": np.ceil(np.divide(sent, 1400)) + 4 * tcp, "fwd_flags": _WHOLE * tcp},
        **{"bwd_bytes": received, "bwd_packets": np.ceil(np.divide(received, 1400)) + 3 * tcp},
        "bwd_flags": _WHOLE * tcp,
    }
    _filled(flows, "start", times, usual | fields)
    for side in ("fwd", "bwd"):
        flows[f"{side}_headers"] = flows[f"{side}_packets"] * (54 if tcp else 42)
    return flows


def refused(times, src=HOST, dst=SERVER, dport=443, **fields):
    usual = {"fwd_packets": 1, "bwd_packets": 1, "fwd_flags": f.SYN, "bwd_flags": f.RST | f.ACK, "seconds": 0.0002}
    return calls(times, src, dst, dport, 0, 0, **usual | fields)


def unanswered(times, src=HOST, dst=SERVER, dport=443, **fields):
    return refused(times, src, dst, dport, **{"bwd_packets": 0, "bwd_flags": 0, "seconds": 0} | fields)


def datagrams(times, src=HOST, dst=SERVER, dport=9999, sent=100, received=0, **fields):
    return calls(times, src, dst, dport, sent, received, **{"protocol": f.UDP, "seconds": 0} | fields)


def opened(times, src=HOST, dst=SERVER, dport=443, **fields):
    """First snapshots, from packets, of connections that are still open."""
    usual = {"validity": f.HAS_FLAGS | f.HAS_SHAPE | f.EARLY, "fwd_flags": _OPEN, "bwd_flags": _OPEN, "turns": 2}
    return calls(times, src, dst, dport, **usual | fields)


def later(times, src=HOST, dst=SERVER, dport=443, **fields):
    """Further snapshots of one connection."""
    usual = {"validity": f.HAS_FLAGS | f.HAS_SHAPE | f.EARLY | f.LATER, "sport": 40000}
    return opened(times, src, dst, dport, **usual | {"fwd_flags": f.ACK | f.PSH, "bwd_flags": f.ACK | f.PSH} | fields)


def _mentions(kind, times, names, client, server, **fields):
    records = np.zeros(np.size(times), n.NAME)
    _set_end(records, "client", client)
    _set_end(records, "server", server)
    usual = {"kind": kind, "name": np.array(names, n.NAME["name"]), "client_port": 50000, "server_port": 53}
    return _filled(records, "time", times, usual | {"protocol": f.UDP, "type": 1} | fields)


def lookups(times, names, address=None, client=HOST, resolver=RESOLVER, **fields):
    """Questions and their answers."""
    asked = _mentions(n.QUESTION, times, names, client, resolver, **fields | {"code": 0})
    answers = _mentions(n.ANSWER, np.add(times, 0.001), names, client, resolver, **fields)
    if address:
        _set_end(answers, "address", address)
    return np.concatenate((asked, answers), dtype=n.NAME)


def hellos(flows, names):
    """The server name in each flow's TLS hello."""
    records = _mentions(n.SERVER_NAME, (flows["start"] - START) / f.SECOND + 0.01, names, HOST, SERVER, type=0)
    for role, end, port in (("client", "src", "sport"), ("server", "dst", "dport")):
        records[f"{role}_hi"], records[f"{role}_lo"] = flows[f"{end}_hi"], flows[f"{end}_lo"]
        records[f"{role}_port"], records["protocol"] = flows[port], f.TCP
    return records


def random_labels(count, length, seed=0, letters="abcdefghijklmnopqrstuvwxyz0123456789"):
    return ["".join(row) for row in np.random.default_rng(seed).choice(list(letters), (count, length))]


def flagged(flows, family, score=0.99):
    """Flows that `Run` is to take as the model's verdicts have them."""
    return flows, family, score


def setting(family, **chosen):
    return Policy(detectors={family: DetectorSettings(**chosen)})


class Run:
    """The detectors over parts that are flows, names, or what `flagged` gives.

    The host model is asked only if `scored` is set. Without it, a test of a detector's own decisions does not hang on
    the model's weights. `cuts` are the places where a batch ends; with `restart`, the state is saved and loaded there.
    """

    def __init__(self, *parts, policy=None, scored=False, cuts=(), restart=False, in_order=True, **options):
        self.tally, self.alerts, self.suspects = Tally(), [], []
        scorer, policy = Scorer(model(), **options), policy or Policy()
        parts = [part if isinstance(part, tuple) else (part, "benign", 0) for part in parts]
        if by_rows := any(family in ("infiltration", "exploit") for _, family, _ in parts):
            scorer.columns_for(scorer.rows.dialects[0], scorer.rows.inputs, has_flows=True)
        records = [scorer.classify(f.FlowBatch(np.zeros(0, f.FLOW)))]
        detection = Detection(scorer, policy, self.tally)
        for part, family, score in parts:
            if part.dtype == n.NAME:
                detection.add_names(part)
                continue
            records.append(scorer.classify(f.FlowBatch(part)))
            records[-1]["suspect"], records[-1]["score"], records[-1]["certainty"] = (
                scorer.names.index(family),
                score,
                1,
            )
        records = np.concatenate(records, dtype=records[0].dtype)
        records["by_rows"] = by_rows  # Only the flow classifier knows those two families.
        records = records[np.argsort(records["flow"]["start"], kind="stable")] if in_order else records
        for batch in filter(len, np.split(records, sorted(cuts))):
            verdicts = scorer.score(batch) if scored else Scored(batch, np.zeros((len(batch), len(INPUTS)), "f4"))
            alerts, suspects = detection.add(verdicts, int(batch["flow"]["start"].max()))
            self.alerts += alerts
            self.suspects += suspects
            if restart:
                detection = Detection(scorer, policy, self.tally, detection.saved())
        self.before_the_end = self.alerts.copy()
        self.alerts += detection.finish()
        self.incidents = list({alert.incident: alert for alert in self.alerts}.values())


def incidents(*parts, **options):
    """The last alert of each incident."""
    return Run(*parts, **options).incidents


def kinds(*parts, **options):
    return sorted(alert.kind for alert in incidents(*parts, **options))


def the_incident(*parts, **options):
    found = incidents(*parts, **options)
    assert len(found) == 1, [alert.message for alert in found]
    return found[0]
