import numpy as np

from flowhawk.schema.flow import FLOW
from flowhawk.schema.order import tie_breaks


def test_every_field_counts_and_padding_does_not():
    flows = np.zeros(len(FLOW.names) + 1, FLOW)
    soiled = np.full(flows.nbytes, 0xFF, "u1").view(FLOW)
    for row, name in enumerate(FLOW.names):
        flows[name][row] = 1
        soiled[name] = flows[name]
    assert len(set(tie_breaks(flows))) == len(flows)
    assert np.array_equal(tie_breaks(soiled), tie_breaks(flows))
