import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from flowhawk.model.preprocess import Scaling, encode, text_code
from flowhawk.model.rows import decide
from flowhawk.training.dataset import row_hashes


@given(seed=st.integers(0, 10**6))
def test_the_score_is_above_a_half_exactly_for_attacks(seed):
    random = np.random.default_rng(seed)
    benign = random.permutation([True, True, False, False, False])
    classes, score = decide(random.dirichlet(np.ones(5), 50).astype(np.float32), benign)
    np.testing.assert_array_equal(score > 0.5, ~benign[classes])


def test_text_and_numbers_are_encoded_however_they_are_typed():
    frame = pl.DataFrame({"proto": ["TCP ", None], "code": [6.0, 17.0], "size": ["12", "many"]})
    encoded = encode(frame, ["size", "proto", "code"], {"proto", "code"})
    np.testing.assert_array_equal(encoded, [[12, text_code("tcp"), text_code("6")], [np.nan, 0, text_code("17")]])


def test_scaling_clips_fills_and_gives_unknown_text_no_indicator():
    low, high, centre, spread = np.float32([[0, 0], [10, 99], [5, 0], [5, 1]])
    scaling = Scaling.from_settings(Scaling(low, high, centre, spread, False, {1: [7, 8]}).settings())
    scaled = scaling(np.float32([[np.inf, 8], [np.nan, 7], [5, 9]]))
    assert scaled.tolist() == [[1, 0, 1], [-1, 1, 0], [0, 0, 0]]


def test_what_model_files_store_never_changes():
    assert text_code("tcp") == 7098566
    assert row_hashes(np.float32([[1.5, -0.0, np.nan]])).tolist() == [9491695078065565371]
