import shlex

import numpy as np
import pytest
from click.testing import CliRunner

from normviz import OPS, PRESETS, BatchNorm, InstanceNorm, MaxPool, files
from normviz.cli import main
from normviz.geometry.arrays import FLOATS
from normviz.ui.kit.downloads import npz
from normviz.ui.tools import playground_export, playground_inputs

SMALL = {"input": "random", "shape": "2,4,3,3"}
pytestmark = pytest.mark.usefixtures("opencl")


def matches(page):
    assert not page.warnings
    return page.text.count("matches]") == 2


@pytest.mark.parametrize("op", OPS)
def test_every_op_matches_forward_and_backward(draw, op):
    assert matches(draw("playground", op=op))
    assert matches(draw("playground", op=op, view="errors"))
    if op != "fold_batch_norm":
        page = draw("playground", op=op, **SMALL, **{"pass": "backward"})
        assert matches(page) and "dx is" in page.text


@pytest.mark.parametrize("op", ["instance_norm", "max_pool"])
@pytest.mark.parametrize("layout, dtype", [("nhwc", "float16"), ("nc4hw4", "bfloat16")])
def test_layouts_and_types(draw, op, layout, dtype):
    page = draw("playground", op=op, layout=layout, type=dtype)
    assert matches(page) and f"layout='{layout}'" in page.text and f"`{dtype}[" in page.text


@pytest.mark.parametrize("op", OPS)
def test_a_preset_is_offered_wherever_its_op_is(draw, op):
    offered = draw("playground", op=op).app.selectbox(key="playground--preset").options
    assert offered[1:] == [preset.title for preset in PRESETS.values() if op in preset.settings]


def test_a_residual_and_an_adaptive_window(draw):
    page = draw("playground", op="rms_norm", residual=True, **SMALL)
    assert matches(page) and "The residual is random" in page.text
    page = draw("playground", op="adaptive_avg_pool", output_size=2, input="random", shape="1,1,5")
    assert matches(page) and "÷ 3" in page.text


def test_a_preset_sets_the_controls_and_a_control_overrides_it(draw):
    assert "eps=0.0001" in draw("playground", preset="bender").text
    assert "eps=0.5" in draw("playground", preset="bender", eps=0.5).text


def test_the_padding_bug_is_caught_on_both_backends(draw):
    assert draw("playground", preset="arm_instance_unfixed").text.count("differs]") == 2


def test_stages_end_in_the_sum_of_the_chosen_set(draw):
    from normviz import samples

    page = draw("playground", view="stages", preset="bender", set=2)
    total = f"{samples.photo()[0, 2].sum(dtype=float):,.0f}"
    *_, last = (view["text"] for view in page.boards["stages"]["views"])
    assert "Step 2: 1 item adds, 255 idle" in last and f"**{total}**" in last


@pytest.mark.parametrize(
    "controls, says",
    [
        ({"shape": "2,8,100"}, "y[25] = ("),
        ({"shape": "1,4,8,8,8"}, "y[2, 2, 2] = ("),
        ({"kernel": "global"}, "256 in all) ÷ 256"),
    ],
)
def test_the_window_of_a_pool_of_any_rank(draw, controls, says):
    page = draw("playground", op="avg_pool", input="random", **controls)
    assert matches(page) and says in page.text


def test_times_name_the_device_and_its_kind(draw, opencl):
    text = draw("playground").text
    assert "| Compile | Copy in | Kernel | Copy out |" in text
    assert f"| **OpenCL** | {opencl.name} ({opencl.kind}) |" in text


@pytest.mark.parametrize(
    "link",
    [
        {"op": "softmax"},
        {"eps": "-1"},
        {"op": "group_norm", "groups": "2"},
        {"op": "max_pool", "kernel": "999"},
        {"op": "max_pool", "padding": "99999"},
        {"input": "random", "shape": "99999,99999,9"},
        {"view": "stages", "set": "3"},
        {"v": "99", "op": "max_pool"},
        {"colour": "red"},
        {"op": "group_norm", "gradient": "uncentred"},
    ],
    ids=str,
)
def test_nonsense_in_a_link_gives_way_to_defaults_and_says_so(draw, link):
    page = draw("playground", **link)
    assert "could not be read" in page.warnings and page.text.count("matches]") == 2


@pytest.mark.parametrize(
    ("op", "dtype", "backward", "padded"),
    [
        (BatchNorm(clamp=(0, np.inf)), "bfloat16", False, False),
        (MaxPool(2), "float32", True, False),
        (PRESETS["arm_instance_unfixed"].apply(InstanceNorm(), "float32"), "float32", False, True),
    ],
)
def test_the_saved_inputs_and_code_give_the_result_again(
    op, dtype, backward, padded, tmp_path, monkeypatch
):
    sample = playground_inputs.Sample({"x": playground_inputs.normal((2, 4, 6, 6), 0)})
    arrays, _ = playground_inputs.complete(op, sample, False, False, backward)
    inputs = playground_inputs.stored(op, arrays, FLOATS[dtype], padded)
    shown = (op.backward if backward else op.forward)(**inputs)
    monkeypatch.chdir(tmp_path)
    (tmp_path / playground_export.INPUTS).write_bytes(npz(inputs))
    exec(playground_export.program(op, inputs, padded), names := {})
    results = [names["result"]]
    if not padded:
        CliRunner().invoke(main, shlex.split(playground_export.command_line(op))[1:])
        results.append(files.read("result.npz"))
    for result in results:
        assert all(result[name].tobytes() == array.tobytes() for name, array in shown.items())
