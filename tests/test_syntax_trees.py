import ast
import gc

import pytest

from normviz.syntax_trees import parse


def test_a_parse_survives_another_that_starts_during_a_garbage_collection():
    def parse_another(phase, info):
        ast.parse("1")

    gc.callbacks.append(parse_another)
    try:
        tree = parse("x = [1, (2, 3)]\n" * 500)
    finally:
        gc.callbacks.remove(parse_another)
    assert len(tree.body) == 500


def test_garbage_is_collected_again_after_a_syntax_error():
    with pytest.raises(SyntaxError):
        parse("(")
    assert gc.isenabled()
