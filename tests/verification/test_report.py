"""What a report says, and that saved ones open again."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pytest

import normviz
from normviz import AvgPool, FoldBatchNorm, InputError, InstanceNorm, LayerNorm, Report, verify
from normviz.verification import MISTAKES, replay
from normviz.verification.examples import EXAMPLES
from normviz.verification.file_roles import guess_roles
from tests.support import inputs_for, with_dy

STORED = Path(__file__).with_name("stored")


def spoiled(where, amount=0.5):
    op = InstanceNorm()
    arrays = inputs_for(op, (2, 6, 9, 24))
    y = op.forward(backend="reference", **arrays)["y"].astype(np.float32)
    y[where] += amount
    return verify(op, **arrays, y=y)


@pytest.mark.parametrize(
    ("where", "says"),
    [
        (np.s_[:, 4], "channel 4, of 6"),
        (np.s_[..., 2:5, :], "row 2 to 4"),
        (np.s_[..., 3::4], "position 3 in each vector of 4"),
        (np.s_[..., [0, -1], :], "on the border"),
    ],
)
def test_the_error_is_located(where, says):
    assert says in " ".join(spoiled(where).outputs[0].patterns)


def test_the_measures_of_error():
    (output,) = verify(
        normviz.MaxPool(1), x=np.float32([[[4, 1]]]), y=np.float32([[[4.5, 1]]])
    ).outputs
    assert (output.absolute, output.relative, output.ulp) == (0.5, 0.125, 2**20)


@pytest.mark.parametrize(
    ("op", "shape", "backward"),
    [
        (LayerNorm(axis=1), (2, 5, 3), False),
        (normviz.GroupNorm(2), (2, 4, 3), True),
        (AvgPool(3, 2, 1, layout="nhwc"), (1, 5, 4, 2), False),
        (FoldBatchNorm(channel_axis=1), (2, 3, 3), False),
    ],
)
def test_the_arithmetic_of_the_worst_element_adds_up(op, shape, backward):
    arrays = inputs_for(op, shape)
    arrays = with_dy(op, arrays) if backward else arrays
    outputs = (op.backward if backward else op.forward)(backend="reference", **arrays)
    element = verify(op, **arrays, **outputs).outputs[0].worst
    formula = element.arithmetic.split(" = ")[-2].replace("−", "-").replace("×", "*")
    assert eval(formula.replace("√", "sqrt"), {"sqrt": np.sqrt}) == pytest.approx(
        element.expected, 1e-3
    )


def test_json_is_strict_and_opens_again(tmp_path):
    report = spoiled(np.s_[0, 0, 0, 0], np.nan)
    report.save(tmp_path / "r.json")
    text = (tmp_path / "r.json").read_text()
    assert json.loads(text, parse_constant=pytest.fail)["ok"] is False
    again = Report.from_json(text)
    assert (str(again), again.to_html()) == (str(report), report.to_html())


def test_a_stored_report_still_opens():
    report = Report.from_json((STORED / "report-1.json").read_bytes())
    assert (report.causes[0].id, report.causes[0].fitted) == ("eps-value", {"eps": 0.001})
    assert report.outputs[0].worst.arithmetic in report.to_html()


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("[", "not a normviz"),
        ("[]", "no format"),
        ('{"format": 99}', "upgrade"),
        ('{"format": 1}', "damaged"),
    ],
)
def test_other_json_is_refused(text, says):
    with pytest.raises(InputError, match=says):
        Report.from_json(text)


def test_html_is_one_offline_file_in_which_text_stays_text():
    saved = spoiled(np.s_[:, 4]).to_dict()
    saved["notes"] = ["<script>alert(1)</script>"]
    html = Report.from_dict(saved).to_html()
    assert "<svg" in html
    assert not re.search(r"<script|https?:|src=|href=", html)
    x = inputs_for(InstanceNorm(), (2, 6, 9, 24))["x"]
    assert hashlib.sha256(x.astype("<f4").tobytes()).hexdigest() in html
    assert f"normviz {normviz.__version__}" in html


def test_assert_matches_raises_the_report():
    op = LayerNorm()
    arrays = inputs_for(op, (3, 8))
    normviz.assert_matches(op, **arrays, **op.forward(backend="reference", **arrays))
    with pytest.raises(AssertionError, match=r"1 \+ weight"):
        normviz.assert_matches(op, **arrays, **replay("weight-offset", op, arrays))


def test_our_backends_stand_beside_the_port(backend):
    op = AvgPool(3, 1, 1)
    arrays = inputs_for(op, (1, 2, 5, 5))
    report = verify(op, beside=[backend], **arrays, **replay("pad-count", op, arrays))
    (run,) = report.beside
    assert run.ok
    assert run.at_worst["y"] == pytest.approx(report.outputs[0].worst.expected, 1e-5)


@pytest.mark.parametrize(
    ("key", "causes"),
    {
        "keras": {"eps-value"},
        "bender": {"eps-value", "output-clamped"},
        "rows": {"row-padding"},
        "pool": {"pad-count"},
        "gradient": {"rms-gradient-centred"},
        "sound": set(),
    }.items(),
)
def test_the_examples_show_their_mistakes(key, causes):
    arrays = {name: np.array(a) for name, a in EXAMPLES[key].arrays().items()}  # as if saved
    report = verify(EXAMPLES[key].op, **arrays)
    assert ({cause.id for cause in report.causes}, report.ok) == (causes, not causes)


@pytest.mark.parametrize(
    ("op", "roles"),
    [
        (LayerNorm(), {"ln_input": "x", "gamma": "weight", "Beta": "bias", "metalOut": "y"}),
        (LayerNorm(), {"x": "x", "grad_output": "dy", "grad_in": "dx", "weight.grad": "dweight"}),
        (LayerNorm(), {"input_0": "x", "input_1": "weight", "input_2": "bias", "output_0": "y"}),
        (LayerNorm(), {"cat": "x", "ln_g": "weight", "ln_b": "bias", "out": "y"}),
        (LayerNorm(), {"x": "x", "expected_output": None, "kernel_output": "y"}),
        (LayerNorm(), {"x": "x", "cpu_out": None, "gpu_out": None}),
        (normviz.BatchNorm(), {"x": "x", "new_running_mean": None}),
        (InstanceNorm(), {"x": "x", "running_mean": None, "running_var": None}),
        (LayerNorm(), {"expected_output": None, "y": "y"}),
        (LayerNorm(), {"x": "x", "y": "y", "y (1)": None}),
        (normviz.BatchNorm(), {"bn1.moving_variance": "running_var", "mean": "running_mean"}),
        (
            FoldBatchNorm(),
            {"conv1.weight": "conv_weight", "bn1.weight": "weight", "fused_b": "folded_bias"},
        ),
    ],
)
def test_roles_are_guessed_from_names(op, roles):
    assert guess_roles(op, list(roles)) == list(roles.values())


def table_of_mistakes():
    def row(m):
        ops = ", ".join(name.removesuffix("_norm").replace("_", " ") for name in sorted(m.ops))
        return f"| `{m.id}` | {m.what} | {ops.replace('fold batch', 'fold')} | {m.needs} |"

    return "\n".join(map(row, MISTAKES.values()))


def test_the_docs_list_the_catalogue():
    page = (Path(__file__).parents[2] / "docs" / "verifying.md").read_text("utf-8")
    assert f"|\n{table_of_mistakes()}\n\n" in page, f"The table should be:\n{table_of_mistakes()}"
