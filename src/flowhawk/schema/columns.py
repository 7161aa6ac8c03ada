"""Flow records as the columns that say which flow a row is."""

import socket

import numpy as np
import polars as pl

from flowhawk.schema.flow import IPV4_PREFIX

TIME = pl.Datetime("us", "UTC")
"""The type of every Timestamp column."""


def address_column(hi: np.ndarray, lo: np.ndarray) -> pl.Series:
    """Addresses as text."""
    octets = np.ascontiguousarray(lo.astype(">u4").view("u1").reshape(-1, 4).T)
    dotted = pl.concat_str([pl.lit(pl.Series(octet)) for octet in octets], separator=".")
    text = pl.select(dotted).to_series()
    sixes = np.flatnonzero((hi != 0) | (lo >> 32 != IPV4_PREFIX >> 32))
    if len(sixes):
        packed = np.stack([hi[sixes], lo[sixes]], axis=1).astype(">u8").view("V16").ravel()
        distinct, which = np.unique(packed, return_inverse=True)
        written = pl.Series([socket.inet_ntop(socket.AF_INET6, address) for address in distinct.tolist()])
        text = text.scatter(sixes, written.gather(which))
    return text


def identity_frame(flows: np.ndarray) -> pl.DataFrame:
    """Flow ID, Src IP, Src Port, Dst IP, Dst Port, Protocol and Timestamp of FLOW records."""
    frame = pl.DataFrame(
        {
            "Src IP": address_column(flows["src_hi"], flows["src_lo"]),
            "Src Port": flows["sport"].astype("i4"),
            "Dst IP": address_column(flows["dst_hi"], flows["dst_lo"]),
            "Dst Port": flows["dport"].astype("i4"),
            "Protocol": flows["protocol"].astype("i4"),
            "Timestamp": pl.Series(np.ascontiguousarray(flows["start"])).cast(TIME),
        }
    )
    flow_id = pl.concat_str("Src IP", "Dst IP", "Src Port", "Dst Port", "Protocol", separator="-")
    return frame.select(flow_id.alias("Flow ID"), pl.all())
