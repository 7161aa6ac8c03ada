"""Link layers: each function steps over one header, and says what follows it and where.

What follows is named by its EtherType, or by one of the numbers below where it has none. A negative name is a reason
to skip the frame. `end` is the end of the captured bytes.
"""

import numpy as np

from flowhawk.capture.octets import big16, big32, byte, little16, little32
from flowhawk.capture.packets import CUT_SHORT, ENCRYPTED, MALFORMED, NO_LINK, NOT_A_PACKET, NOT_IP, UNKNOWN_LINK
from flowhawk.schema.compiled import inlined

IPV4, IPV6, ETHERNET, PPP, PPPOE = 0x0800, 0x86DD, 0x6558, 0x880B, 0x8864
ANY_IP, LLC, WIFI = 0x10000, 0x10001, 0x10002
LONGEST_802_3 = 1500  # A type field up to this is a length, and LLC follows.

LINK_ETHERNET, LINK_SLL, LINK_SLL2, LINK_WIFI, LINK_RADIOTAP, LINK_PPI, LINK_NFLOG = 1, 113, 276, 105, 127, 192, 239
LINK_PPPOE = 51
LINKS_RAW = (12, 14, 101, 228, 229)
LINKS_LOOPBACK = (0, 108)
LINKS_PPP = (9, 50, 104)

VLAN_TAGS = (0x8100, 0x88A8, 0x9100, 0x9200)
VN_TAG, LONG_TAGS = 0x8926, (0x893F, 0x8909)  # Two tags of fabric extenders, and Cisco's security group tag.
FABRIC_PATH, PROVIDER_BACKBONE = 0x8903, 0x88E7  # Each carries a whole Ethernet frame.
MPLS_LABELS = (0x8847, 0x8848)
LOOPBACK_IP_FAMILIES = (2, 10, 23, 24, 28, 30)  # AF_INET, and AF_INET6 on each system
NFLOG_PAYLOAD = 9


@inlined
def first_layer(buffer: np.ndarray, link: int, at: int, end: int) -> tuple[int, int]:
    """Step over what the capturing system put before the frame."""
    if link == LINK_ETHERNET:
        return ETHERNET, at
    if link in LINKS_RAW:
        return ANY_IP, at
    if link in LINKS_PPP:
        return PPP, at
    if link == LINK_WIFI:
        return WIFI, at
    if link == LINK_PPPOE:
        return PPPOE, at
    if link == NO_LINK:
        return -NOT_A_PACKET, at
    if end - at < 8:
        return -CUT_SHORT, at
    if link == LINK_SLL:
        return (big16(buffer, at + 14), at + 16) if end - at >= 16 else (-CUT_SHORT, at)
    if link == LINK_SLL2:
        return big16(buffer, at), at + 20
    if link in LINKS_LOOPBACK:
        if big16(buffer, at + 2) in (IPV4, IPV6):  # Some systems put an EtherType here.
            return ANY_IP, at + 4
        family = byte(buffer, at) | byte(buffer, at + 3)  # in either byte order
        return (ANY_IP if family in LOOPBACK_IP_FAMILIES else -NOT_IP), at + 4
    if link == LINK_RADIOTAP:
        return WIFI, at + little16(buffer, at + 2)
    if link == LINK_PPI and little32(buffer, at + 4) in (LINK_WIFI, LINK_ETHERNET):
        return (WIFI if little32(buffer, at + 4) == LINK_WIFI else ETHERNET), at + little16(buffer, at + 2)
    if link == LINK_NFLOG:
        at += 4
        while end - at >= 4 and little16(buffer, at) >= 4:
            if little16(buffer, at + 2) == NFLOG_PAYLOAD:
                return ANY_IP, at + 4
            at += (little16(buffer, at) + 3) & ~3
        return -NOT_IP, at
    return -UNKNOWN_LINK, at


@inlined
def next_layer(buffer: np.ndarray, layer: int, at: int, end: int) -> tuple[int, int]:
    """Step over one header below IP."""
    left = end - at
    if layer in (ETHERNET, VN_TAG) or layer in VLAN_TAGS or layer in LONG_TAGS:
        size = 14 if layer == ETHERNET else 4 if layer in VLAN_TAGS else 6 if layer == VN_TAG else 8
        if left < size:
            return -CUT_SHORT, at
        kind = big16(buffer, at + size - 2)
        return (kind if kind > LONGEST_802_3 else LLC), at + size
    if layer == ANY_IP:
        if left < 1:
            return -CUT_SHORT, at
        version = byte(buffer, at) >> 4
        return (IPV4 if version == 4 else IPV6 if version == 6 else -MALFORMED), at
    if layer in MPLS_LABELS:
        return _mpls(buffer, at, end)
    if layer in (FABRIC_PATH, PROVIDER_BACKBONE):
        return ETHERNET, at + (2 if layer == FABRIC_PATH else 4)
    if layer == PPPOE:
        return PPP, at + 6
    if layer == PPP:
        return _ppp(buffer, at, end)
    if layer == WIFI:
        return _wifi(buffer, at, end)
    if layer == LLC and left >= 8 and big32(buffer, at) == 0xAAAA0300 and big16(buffer, at + 4) in (0, 0xF8):
        return big16(buffer, at + 6), at + 8
    return -NOT_IP, at


@inlined
def _mpls(buffer: np.ndarray, at: int, end: int) -> tuple[int, int]:
    if end - at < 5:
        return -CUT_SHORT, at
    if not byte(buffer, at + 2) & 1:
        return MPLS_LABELS[0], at + 4
    # The last label does not name what it carries: the first four bits tell IP from a pseudowire's control word.
    version = byte(buffer, at + 4) >> 4
    if version == 0:
        return ETHERNET, at + 8
    return (ANY_IP if version in (4, 6) else -NOT_IP), at + 4


@inlined
def _ppp(buffer: np.ndarray, at: int, end: int) -> tuple[int, int]:
    if end - at < 4:
        return -CUT_SHORT, at
    if big16(buffer, at) in (0x0F00, 0x8F00):  # Cisco's HDLC, which is often saved as PPP
        return big16(buffer, at + 2), at + 4
    if big16(buffer, at) == 0xFF03:
        at += 2
    size = 1 if byte(buffer, at) & 1 else 2
    protocol = byte(buffer, at) if size == 1 else big16(buffer, at)
    if protocol in (0x21, 0x57):
        return ANY_IP, at + size
    return (MPLS_LABELS[0] if protocol in (0x281, 0x283) else -NOT_IP), at + size


@inlined
def _wifi(buffer: np.ndarray, at: int, end: int) -> tuple[int, int]:
    if end - at < 2:
        return -CUT_SHORT, at
    kind, flags = byte(buffer, at), byte(buffer, at + 1)
    if kind & 0x4F != 0x08:  # anything but a data frame with a body
        return -NOT_IP, at
    if flags & 0x40:
        return -ENCRYPTED, at
    size = 30 if flags & 3 == 3 else 24  # a fourth address
    if kind & 0x80:  # QoS
        if end - at <= size:
            return -CUT_SHORT, at
        aggregate = byte(buffer, at + size) & 0x80
        size += (6 if flags & 0x80 else 2) + (14 if aggregate else 0)
    if size & 2 and end - at >= size + 2 and big16(buffer, at + size) != 0xAAAA:  # Some drivers pad the header.
        size += 2
    return LLC, at + size
