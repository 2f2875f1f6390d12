"""What the Playground gives back: its inputs, its results, and the code that makes them."""

from functools import partial

import streamlit as st

from normviz.geometry.arrays import Arrays
from normviz.ops import Op
from normviz.ui.kit.downloads import Downloads, npz, offer
from normviz.ui.kit.references import pytorch_call
from normviz.ui.kit.running import Both
from normviz.ui.tools import playground_inputs
from normviz.ui.tools.verify_commands import command, program_opening

INPUTS = "inputs.npz"


def show_export(pair: Both, padded: bool) -> None:
    op, inputs = pair.numba.op, pair.numba.inputs
    downloads: Downloads = {"Inputs": (INPUTS, partial(npz, inputs))}
    for name, ran in pair.runs.items():
        downloads[f"{name}'s result"] = f"{name.lower()}.npz", partial(npz, ran.outputs)
    offer(downloads)
    st.caption(f"Beside `{INPUTS}`, this gives numba's result again.")
    st.code(program(op, inputs, padded), "python")
    if not padded:  # a saved array has no gaps between its rows
        st.code(command_line(op), "sh", wrap_lines=True)
    pytorch_call(op, playground_inputs.channels_first(op, inputs[op.inputs[0]]).shape)


def command_line(op: Op) -> str:
    return command("run", op, [INPUTS, "-o", "result.npz"])


def program(op: Op, inputs: Arrays, padded: bool) -> str:
    lines = program_opening(op, "import numpy as np") if padded else program_opening(op)
    lines += [f"inputs = files.read({INPUTS!r})"]
    if padded:
        spare = playground_inputs.SPARE
        widths = [(0, 0)] * (inputs["x"].ndim - 1) + [(0, spare)]
        lines += [f"inputs['x'] = np.pad(inputs['x'], {widths})[..., :-{spare}]  # padded rows"]
    direction = "backward" if "dy" in inputs else "forward"
    lines += [f"result = op.{direction}(**inputs, backend='numba')  # or 'opencl'"]
    return "\n".join(lines)
