from itertools import product

import numpy as np
import pytest

from normviz.lab import HUNTS
from normviz.verification import MISTAKES

each_hunt = pytest.mark.parametrize("hunt", HUNTS.values(), ids=lambda hunt: hunt.mistake)


def nearby(hunt):
    """The inputs that are one or two knobs away from the friendly one."""
    moves = [{knob.key: value} for knob in hunt.family.knobs for value in knob.options]
    return [*moves, *(a | b for a, b in product(moves, moves))]


def same(a, b):
    return all(
        a.outputs[name].shape == y.shape and np.allclose(a.outputs[name], y, 0, 0, equal_nan=True)
        for name, y in b.outputs.items()
    )


def test_there_are_enough_different_ones():
    assert len({hunt.mistake for hunt in HUNTS.values()}) == len(HUNTS) >= 8


@each_hunt
def test_the_port_passes_on_the_friendly_input(hunt):
    assert hunt.run({}).verdict.ok
    assert all(hunt.friendly[knob.key] in knob.options for knob in hunt.family.knobs)
    backward = "dy" in hunt.friendly
    assert all(MISTAKES[suspect].befalls(hunt.op, backward) for suspect in hunt.suspects)


@each_hunt
def test_some_input_exposes_it_and_clears_every_other_suspect(hunt):
    def convicts(settings):
        seen = hunt.run(settings)
        return not seen.verdict.ok and not any(
            same(seen, hunt.run(settings, s)) for s in hunt.others
        )

    assert any(map(convicts, nearby(hunt)))


@each_hunt
def test_every_suspect_replays_at_the_ends_of_the_knobs(hunt):
    for end, suspect in product((0, -1), hunt.suspects):
        seen = hunt.run({knob.key: knob.options[end] for knob in hunt.family.knobs}, suspect)
        assert set(seen.verdict.checks) == set(seen.outputs) != set()
