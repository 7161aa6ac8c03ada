import ipaddress

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from flowhawk.schema.columns import address_column
from flowhawk.schema.flow import address_range


@given(st.lists(st.ip_addresses()))
def test_addresses_read_back(addresses):
    numbers = [address_range(str(address))[0] for address in addresses]
    hi, lo = np.array([divmod(number, 1 << 64) for number in numbers], "u8").reshape(-1, 2).T
    written = [ipaddress.ip_address(text) for text in address_column(hi, lo)]
    assert written == [getattr(address, "ipv4_mapped", None) or address for address in addresses]
