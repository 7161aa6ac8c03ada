"""Agreement with tshark's counts, on every public capture."""

import csv

import numpy as np

from flowhawk.capture.reader import read_captures
from flowhawk.schema.flow import TCP, UDP
from flowhawk.schema.tally import Tally

OPENED = "formats/vxlan.pcap"  # The index counts the tunnel's own UDP there.


def test_packets_and_conversations_are_as_tshark_counts_them(data_dir):
    with (data_dir / "captures" / "INDEX.tsv").open() as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["packets"]]
    assert len(rows) > 250
    for row in rows:
        tally = Tally()
        decoded = np.concatenate([b.decoded for b in read_captures([data_dir / "captures" / row["file"]], tally)])
        usable = decoded[decoded["skip"] == 0]
        assert len(usable) + tally.skipped.total() == tally.read["packets"] == int(row["packets"]), row["file"]
        if row["file"] == OPENED:
            assert 4789 not in usable["dport"]
            continue
        for name, protocol in (("tcp", TCP), ("udp", UDP)):
            found = usable[(usable["protocol"] == protocol) & (usable["transport_header"] > 0)]  # no later fragments
            keys = found[["src_hi", "src_lo", "sport", "dst_hi", "dst_lo", "dport"]].tolist()
            counts = len(found), len({frozenset([key[:3], key[3:]]) for key in keys})
            assert counts == (int(row[f"{name}_packets"]), int(row[f"{name}_conversations"])), row["file"]
