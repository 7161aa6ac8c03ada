"""Every link layer and tunnel that the decoder knows, as functions that wrap an IP packet."""

import struct

from tests.capture.builders import ethernet, ip, udp_datagram


def ether_type(packet):
    return b"\x86\xdd" if packet[0] >> 4 == 6 else b"\x08\x00"


def ppp(packet):
    return (b"\0\x57" if packet[0] >> 4 == 6 else b"\0\x21") + packet


def snap(packet):
    return b"\xaa\xaa\x03\0\0\0" + ether_type(packet) + packet


def wifi(packet, kind=0x08, flags=0x01, extra=0):
    return bytes([kind, flags]) + bytes(22 + extra) + snap(packet)


def outer(protocol, body):
    return ip("10.0.0.1", "10.0.0.2", protocol, body)


LINKS = {
    "Ethernet": (1, ethernet),
    "VLAN": (1, lambda p: ethernet(b"\0\x05" + ether_type(p) + p, 0x8100)),
    "QinQ": (1, lambda p: ethernet(b"\0\x05\x81\0\0\x06" + ether_type(p) + p, 0x88A8)),
    "VN-Tag": (1, lambda p: ethernet(bytes(4) + ether_type(p) + p, 0x8926)),
    "E-Tag": (1, lambda p: ethernet(bytes(6) + ether_type(p) + p, 0x893F)),
    "FabricPath": (1, lambda p: ethernet(bytes(2) + ethernet(p), 0x8903)),
    "provider backbone": (1, lambda p: ethernet(bytes(4) + ethernet(p), 0x88E7)),
    "802.3 SNAP": (1, lambda p: ethernet(snap(p), len(p) + 8)),
    "MPLS": (1, lambda p: ethernet(b"\0\x01\0\x40\0\x02\x01\x40" + p, 0x8847)),
    "MPLS pseudowire": (1, lambda p: ethernet(b"\0\x02\x01\x40" + bytes(4) + ethernet(p), 0x8847)),
    "PPPoE": (1, lambda p: ethernet(b"\x11\0\0\x01\0\0" + ppp(p), 0x8864)),
    "PPP": (9, lambda p: b"\xff\x03" + ppp(p)),
    "PPP, compressed": (9, lambda p: ppp(p)[1:]),
    "Cisco HDLC": (104, lambda p: b"\x0f\0" + ether_type(p) + p),
    "SLL": (113, lambda p: bytes(14) + ether_type(p) + p),
    "SLL2": (276, lambda p: ether_type(p) + bytes(18) + p),
    "raw": (101, lambda p: p),
    "BSD loopback": (0, lambda p: struct.pack("<I", 30 if p[0] >> 4 == 6 else 2) + p),
    "OpenBSD loopback": (108, lambda p: struct.pack(">I", 24 if p[0] >> 4 == 6 else 2) + p),
    "802.11": (105, wifi),
    "802.11 QoS, four addresses": (105, lambda p: wifi(p, 0x88, 0x03, 8)),
    "radiotap, padded QoS": (127, lambda p: b"\0\0\x0c\0" + bytes(8) + wifi(p, 0x88, 0x01, 4)),
    "PPI": (192, lambda p: b"\0\0\x08\0\x69\0\0\0" + wifi(p)),
    "NFLOG": (239, lambda p: b"\x02\0\0\0\x05\0\x0a\0x\0\0\0" + struct.pack("<HH", len(p) + 4, 9) + p),
}

TUNNELS = {
    "IP in IP": lambda p: outer(41 if p[0] >> 4 == 6 else 4, p),
    "GRE": lambda p: outer(47, b"\0\0" + ether_type(p) + p),
    "GRE with checksum, key and sequence": lambda p: outer(47, b"\xb0\0" + ether_type(p) + bytes(12) + p),
    "GRE bridging": lambda p: outer(47, b"\x20\0\x65\x58" + bytes(4) + ethernet(p)),
    "PPTP": lambda p: outer(47, b"\x30\x81\x88\x0b" + bytes(12) + ppp(p)),
    "ERSPAN I": lambda p: outer(47, b"\0\0\x88\xbe" + ethernet(p)),
    "ERSPAN II": lambda p: outer(47, b"\x10\0\x88\xbe" + bytes(4) + b"\x10" + bytes(7) + ethernet(p)),
    "ERSPAN III": lambda p: outer(47, b"\0\0\x22\xeb\x20" + bytes(10) + b"\x01" + bytes(8) + ethernet(p)),
    "VXLAN": lambda p: outer(17, udp_datagram(50000, 4789, b"\x08" + bytes(7) + ethernet(p))),
    "Geneve": lambda p: outer(17, udp_datagram(50000, 6081, b"\x02\0" + ether_type(p) + bytes(12) + p)),
    "GRE over IPv6": lambda p: ip("2001:db8::a", "2001:db8::b", 47, b"\0\0" + ether_type(p) + p),
}
