"""ONNX's own node tests, built from the installed package."""

import re
from importlib import import_module
from pkgutil import iter_modules

import numpy as np
import pytest

from normviz import AvgPool, BatchNorm, GroupNorm, InstanceNorm, LayerNorm, MaxPool, RMSNorm
from tests.support import need_module

onnx = need_module("onnx")

NODES = {f"{kind}Normalization" for kind in ("Layer", "RMS", "Instance", "Group", "Batch")}
NODES |= {"MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"}
# Its expected values count the cells that hang over the padding. ONNX Runtime and PyTorch do not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def node_tests():
    """Importing a module builds its cases. The "expanded" ones spell an op out in other ops."""
    package = import_module("onnx.backend.test.case.node")
    for module in iter_modules(package.__path__):
        if re.search("norm(alization)?$|pool$", module.name):
            import_module(f"{package.__name__}.{module.name}")
    cases = [c for c in package._NodeTestCases if c.model.graph.node[0].op_type in NODES]
    return [c for c in cases if "expanded" not in c.name and "uint8" not in c.name]


CASES = node_tests()


def window(a):
    rank = len(a["kernel_shape"])
    pads = a.get("pads", [0] * 2 * rank)
    auto = a.get("auto_pad", b"").decode().lower()
    padding = auto if auto.startswith("same") else list(zip(pads[:rank], pads[rank:], strict=True))
    return (
        a["kernel_shape"],
        a.get("strides", 1),
        padding,
        a.get("dilations", 1),
        a.get("ceil_mode", 0),
    )


def run(node, inputs, backend):
    """The node's outputs, in ONNX's order."""
    a = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    names = "x", "weight", "bias", "running_mean", "running_var"
    arrays, x, eps = dict(zip(names, inputs, strict=False)), inputs[0], a.get("epsilon", 1e-5)
    last_axes = tuple(range(a.get("axis", -1) % x.ndim, x.ndim))
    op = {
        "LayerNormalization": lambda: LayerNorm(last_axes, eps),
        "RMSNormalization": lambda: RMSNorm(last_axes, eps),
        "InstanceNormalization": lambda: InstanceNorm(eps),
        "GroupNormalization": lambda: GroupNorm(a["num_groups"], eps),
        "BatchNormalization": lambda: BatchNorm(
            eps, a.get("training_mode", 0), 1 - a.get("momentum", 0.9), running_variance="biased"
        ),
        "MaxPool": lambda: MaxPool(*window(a), return_indices=len(node.output) > 1),
        "AveragePool": lambda: AvgPool(*window(a), count_include_pad=a.get("count_include_pad", 0)),
        "GlobalAveragePool": lambda: AvgPool("global"),
        "GlobalMaxPool": lambda: MaxPool("global"),
    }[node.op_type]()
    out = op.forward(**arrays, backend=backend)
    if node.op_type == "LayerNormalization":
        mean, var = (np.expand_dims(out[name], last_axes) for name in ("mean", "var"))
        return out["y"], mean, 1 / np.sqrt(var + eps)
    if "indices" in out and a.get("storage_order"):
        cell = np.unravel_index(out["indices"], x.shape[2:])
        out["indices"] = np.ravel_multi_index(cell, x.shape[2:], order="F")
    return [out[n] for n in ("y", "indices", "new_running_mean", "new_running_var") if n in out]


def test_every_op_has_cases():
    assert {case.model.graph.node[0].op_type for case in CASES} == NODES
    assert DISPUTED in {case.name for case in CASES}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case, backend):
    ((inputs, expected),), (node,) = case.data_sets, case.model.graph.node
    if case.name == DISPUTED:
        session = need_module("onnxruntime").InferenceSession(case.model.SerializeToString())
        expected = session.run(None, {node.input[0]: inputs[0]})
    got = run(node, inputs, backend)
    assert len(got) >= len(expected)
    for ours, theirs in zip(got, expected, strict=False):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=case.rtol, atol=case.atol, equal_nan=False)
