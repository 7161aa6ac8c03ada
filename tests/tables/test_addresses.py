import numpy as np
import polars as pl

from flowhawk.tables.addresses import address_halves


def test_a_long_column_is_read_as_its_cells_are_one_by_one():
    random = np.random.default_rng(0)
    pieces = ["0", "7", "10", "255", "256", "01", "1000", "", " 1", "x", "é", "-1", "1\n"]
    shares = np.array([8] * 4 + [1] * 9) / 41
    cells = [".".join(random.choice(pieces, random.choice([3, 4, 4, 4, 5]), p=shares)) for _ in range(3000)]
    column = pl.Series([*cells, None, "2001:db8::1", "::ffff:192.0.2.1", "0.0.0.0"])
    whole = address_halves(column)
    in_parts = zip(*(address_halves(part["cell"]) for part in column.to_frame("cell").iter_slices(100)), strict=True)
    assert 300 < whole[2].sum() < 2700
    assert [found.tolist() for found in whole] == [np.concatenate(parts).tolist() for parts in in_parts]
