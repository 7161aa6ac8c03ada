"""The frames in the blocks of a TPACKET_V3 ring, found in place. The layouts are those of linux/if_packet.h."""

import numpy as np

from flowhawk.schema.compiled import inlined, kernel

# struct tpacket_block_desc and struct tpacket3_hdr, as indexes of 32-bit words.
BLOCK_STATUS, BLOCK_FRAMES, _BLOCK_FIRST = 2, 3, 4
_NEXT, _SECONDS, _NANOSECONDS, _CAPTURED, _WIRE, _STATUS, _VLAN_TCI = 0, 1, 2, 3, 4, 5, 8
# 16-bit fields of the frame's header and of the struct sockaddr_ll behind it, as byte offsets.
_MAC, _VLAN_TPID, _PROTOCOL, _HARDWARE, _PACKET_TYPE = 24, 36, 50, 56, 58

_VLAN_VALID, _VLAN_TPID_VALID = 1 << 4, 1 << 6
_OUTGOING = 4

ARPHRD_ETHER, ARPHRD_LOOPBACK, ARPHRD_RADIOTAP = 1, 772, 803
LINK_ETHERNET, LINK_SLL, LINK_RADIOTAP = 1, 113, 127

_SLL_BYTES, _VLAN_BYTES = 16, 4
HEADROOM = _SLL_BYTES + _VLAN_BYTES
"""Bytes that the kernel must leave before each frame, for the headers that are put back."""


@inlined
def _put_short(ring: np.ndarray, at: int, value: int) -> None:
    ring[at] = value >> 8
    ring[at + 1] = value & 0xFF


@inlined
def _put_sll_header(ring: np.ndarray, at: int, frame: int, hardware: int) -> None:
    """Stand in for a link header that the kernel took off, as `tcpdump -i any` does."""
    for index in range(_SLL_BYTES):
        ring[at + index] = 0
    ring[at + 1] = ring[frame + _PACKET_TYPE]
    _put_short(ring, at + 2, hardware)
    ring[at + 14] = ring[frame + _PROTOCOL]
    ring[at + 15] = ring[frame + _PROTOCOL + 1]


@kernel
def find_frames(
    ring: np.ndarray, words: np.ndarray, shorts: np.ndarray, blocks: np.ndarray, link: int, found: np.ndarray
) -> int:
    """Fill `found` with FRAME records, and return how many.

    `ring`, `words` and `shorts` view the same memory as 8, 32 and 16 bits. `blocks` are byte offsets.
    """
    count = 0
    for block in blocks:
        following = block + words[block // 4 + _BLOCK_FIRST]
        for _ in range(words[block // 4 + BLOCK_FRAMES]):
            frame = following
            word = frame // 4
            following += words[word + _NEXT]
            hardware = shorts[(frame + _HARDWARE) // 2]
            if hardware == ARPHRD_LOOPBACK and ring[frame + _PACKET_TYPE] == _OUTGOING:
                continue  # Loopback shows each packet twice: as it leaves and as it arrives.
            start = first = frame + shorts[(frame + _MAC) // 2]
            if link == LINK_SLL:
                first -= _SLL_BYTES
                _put_sll_header(ring, first, frame, hardware)
            if words[word + _STATUS] & _VLAN_VALID and link != LINK_RADIOTAP:
                # The kernel took the tag out. It goes back in before the frame's EtherType.
                before_type = 14 if link == LINK_SLL else 12
                first -= _VLAN_BYTES
                for index in range(first, first + before_type):
                    ring[index] = ring[index + _VLAN_BYTES]
                known = words[word + _STATUS] & _VLAN_TPID_VALID
                _put_short(ring, first + before_type, shorts[(frame + _VLAN_TPID) // 2] if known else 0x8100)
                _put_short(ring, first + before_type + 2, words[word + _VLAN_TCI] & 0xFFFF)
            record = found[count]
            record.offset, record.link = first, link
            record.captured = words[word + _CAPTURED] + start - first
            record.wire = words[word + _WIRE] + start - first
            record.time = words[word + _SECONDS] * 1_000_000 + words[word + _NANOSECONDS] // 1000
            count += 1
    return count
