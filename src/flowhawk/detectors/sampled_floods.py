"""The weight of sampled flows as evidence of a flood.

Under sampling nearly every packet looks unanswered, so no flow says anything alone. What counts is the mix of a
host's samples: many that could be junk, and few that show it at work.
"""

import numpy as np

from flowhawk.detectors.flood_weights import JUNK_PACKETS, NO_STREAMS, QUIC, share_within
from flowhawk.features.counts import Counts, keyed
from flowhawk.features.inputs import to_many
from flowhawk.features.state import State
from flowhawk.features.traffic import Traffic
from flowhawk.schema import flow as f

SCAN_DISCOUNT = 25
"""Empty packets to many ports may be a scan, so it takes this many times as many."""
STREAM_DISCOUNT = 100
"""The same for the packets of one flow with payload, which may be a stream."""
MOST_A_SAMPLE = 18.75
"""The most that one sample weighs, however many packets it stands for, since one sample shows no rate."""
FEWEST_SAMPLES = 6
"""A host's samples of junk weigh nothing until it has had this many in about one window."""
TCP_LEAD, UDP_LEAD = 1, 3
"""Junk must be this many times the samples that show the host at work. A server draws at least two further packets
for each SYN, and sends one UDP reply for each request."""
FEWEST_ACKS, ACK_LEAD = 300, 100
"""Bare ACKs, each of a flow of its own, must be this many, and this many times the host's other samples. Honest ones
come with handshakes and requests if their connections are short, and recur if they are long, so this holds even where
only one direction is sampled."""
USUAL_WINDOWS = 60
"""A host's usual work is averaged over this many windows, so that a run of unlucky samples is no flood."""


class SampledFloods:
    def __init__(self, state: State, window: int) -> None:
        self._window = window
        self._junk, self._by_port, self._work = (
            Counts(state, f"dos.sampled {name}", window, 1 << 13) for name in ("junk", "ports", "work")
        )
        self._usual_work = Counts(state, "dos.sampled usual work", USUAL_WINDOWS * window, 1 << 13)

    def weights(self, traffic: Traffic, rows: np.ndarray) -> np.ndarray:
        """For the SAMPLED rows. A flow of replies only is weighed as a flood of its source."""
        flows, times = traffic.flows.take(rows), traffic.times[rows]
        tcp, udp = flows["protocol"] == f.TCP, flows["protocol"] == f.UDP
        replies, empty = flows["fwd_packets"] == 0, flows["fwd_bytes"] + flows["bwd_bytes"] == 0
        share = share_within(flows, self._window)
        forward, backward = flows["fwd_data_packets"] * share, flows["bwd_data_packets"] * share
        source, target = (keyed(host[rows], flows["protocol"]) for host in (traffic.source, traffic.target))
        victim = np.where(replies, source, target)

        syn = (flows["fwd_flags"] & (f.SYN | f.ACK) == f.SYN) & (flows["bwd_bytes"] == 0)
        ack = empty & (flows["fwd_flags"] == f.ACK) & (flows["fwd_data_packets"] == 1) & (flows["bwd_packets"] == 0)
        ack &= flows["validity"] & f.CONTINUED == 0
        may_be_junk = np.where(tcp, syn, ~to_many(flows) & ~(replies & (flows["dport"] == QUIC)))
        samples = np.where(replies, backward, forward) * may_be_junk
        packets = np.where(replies, flows["bwd_packets"], flows["fwd_packets"]) * share
        junk = self._junk.total(victim, samples, times)
        on_one_port = 2 * self._by_port.total(keyed(victim, traffic.port[rows]), samples, times) >= junk

        established = tcp & ~syn & ((flows["fwd_flags"] & f.ACK != 0) | ~empty)
        served = backward * udp + (forward + backward) * established
        work = self._at_work([source, target, victim], [forward * udp, served], times)
        flooded = (junk >= FEWEST_SAMPLES) & (junk > np.where(tcp, TCP_LEAD, UDP_LEAD) * work)

        others = (forward + backward) * (syn | established) * ~ack
        by_acks = ack & self._has_only_acks(keyed(source, f.ACK), keyed(target, f.ACK), ack, others, times)
        flooded, on_one_port, samples = np.where(ack, by_acks, flooded), on_one_port | ack, samples + ack

        weights = packets / JUNK_PACKETS / np.where(empty & ~on_one_port, SCAN_DISCOUNT, 1)
        stream = ~tcp & ~empty & ~(udp & np.isin(flows["dport"], NO_STREAMS))
        one_sample = np.minimum(weights / np.maximum(samples, 1), MOST_A_SAMPLE) * (
            flows["validity"] & f.CONTINUED == 0
        )
        weights = np.where(stream, np.maximum(one_sample, weights / STREAM_DISCOUNT), weights)
        return flooded * np.minimum(weights, MOST_A_SAMPLE * samples)

    def _has_only_acks(
        self, source: np.ndarray, target: np.ndarray, ack: np.ndarray, others: np.ndarray, times: np.ndarray
    ) -> np.ndarray:
        """Whether each row's target gets bare ACKs and hardly anything else."""
        acks = self._junk.total(target, ack * 1.0, times)
        work = self._at_work([source, target, target], [others, others], times)
        return (acks >= FEWEST_ACKS) & (acks > ACK_LEAD * work)

    def _at_work(self, hosts: list[np.ndarray], samples: list[np.ndarray], times: np.ndarray) -> np.ndarray:
        """Count each row's samples for its first two hosts, and give its third's in a window, now or usually."""
        keys, amounts = np.stack(hosts, axis=1), np.stack([*samples, np.zeros(len(times))], axis=1)
        counted = amounts > 0
        counted[:, -1] = True
        arguments = keys.ravel(), amounts.ravel(), np.repeat(times, len(hosts)), counted.ravel()
        recent, usual = (counts.add(*arguments).before for counts in (self._work, self._usual_work))
        return np.maximum(recent, usual / USUAL_WINDOWS).reshape(keys.shape)[:, -1]
