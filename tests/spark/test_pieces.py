from unittest.mock import Mock

import pytest

tables = pytest.importorskip("flowhawk.spark.tables")


def test_pieces_are_joined_from_where_a_quote_opens_to_where_it_closes(monkeypatch):
    pieces = [tables.Piece(0, 0, None, None, None, (start, start + 100)) for start in range(0, 400, 100)]
    lines_and_quotes = [(10, 1), (10, 0), (10, 3), (10, 2)]
    monkeypatch.setattr(tables, "for_each", Mock())
    monkeypatch.setattr(tables, "reports", lambda _: enumerate(lines_and_quotes))
    joined = tables._with_line_numbers(Mock(), pieces, [True])
    assert [(piece.span, piece.first_line) for piece in joined] == [((0, 300), 1), ((300, 400), 31)]
