import numpy as np
import pytest

from flowhawk.features.outcomes import requests
from flowhawk.schema.flow import FLOW, SECOND


@pytest.mark.parametrize(
    ("packets", "size", "seconds", "count"),
    [(400, 100, 1, 100), (100, 100, 1, 48), (200, 15, 1, 30), (200, 3, 1, 4), (200, 700, 1, 4), (200, 100, 21, 4)],
)
def test_only_rapid_small_packets_make_a_logged_connection_many_requests(packets, size, seconds, count):
    flow = np.zeros(1, FLOW)
    flow[["fwd_packets", "bwd_packets", "fwd_bytes", "duration"]] = packets, packets, packets * size, seconds * SECOND
    assert requests(flow) == count
