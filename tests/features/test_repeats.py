import numpy as np
import pytest

from flowhawk.features.repeats import distinct_names


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_names_are_numbered_in_the_order_in_which_they_first_come(count):
    random = np.random.default_rng(count)
    texts = [bytes(random.choice(list(b"ab"), random.integers(9)).tolist()) for _ in range(count)]
    distinct, which = distinct_names(np.array(texts, "S8"))
    assert distinct == list(dict.fromkeys(texts))
    assert [distinct[number] for number in which] == texts
