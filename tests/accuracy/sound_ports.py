"""Correct ports: the kernels of PyTorch and ONNX Runtime, and float32 numpy in several orders."""

from functools import partial

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from onnx import helper

from tests.accuracy import torch_ports
from tests.accuracy.torch_ports import TORCH, array, channels_first, own_layout, tensor

onnxruntime.set_default_logger_severity(4)


def pytorch(op, arrays):
    """In the storage type throughout, parameters too, as model.half() gives."""
    dtype = arrays[op.inputs[0]].dtype.name
    t = {n: tensor(a).clone().to(TORCH[dtype]) for n, a in arrays.items()}
    for name in {"x", "weight", "bias"} & t.keys():
        t[name].requires_grad_("dy" in t)
    x, affine, out = channels_first(op, t["x"]), (t.get("weight"), t.get("bias")), {}
    if op.name in ("layer_norm", "rms_norm"):
        axes = list(op.axes(x.shape))
        ends = list(range(x.ndim - len(axes), x.ndim))
        layer = partial(F.layer_norm, bias=affine[1]) if op.centre else F.rms_norm
        y = layer(x.movedim(axes, ends), affine[0].shape, affine[0], eps=op.eps).movedim(ends, axes)
    elif op.name == "group_norm":
        y = F.group_norm(x, op.groups, *affine, op.eps)
    elif op.name == "instance_norm":
        y = F.instance_norm(x, None, None, *affine, eps=op.eps)
    elif op.name == "batch_norm":
        running = t["running_mean"], t["running_var"]
        y = F.batch_norm(x, *running, *affine, op.training, op.momentum, op.eps)
        out = dict(zip(op.outputs[3:], running, strict=False))
    else:
        kernel = tuple(x.shape[2:]) if op.kernel == "global" else op.kernel
        more = {"count_include_pad": op.count_include_pad} if op.name == "avg_pool" else {}
        layer = getattr(F, f"{op.name}{x.ndim - 2}d")
        y = layer(x, kernel, op.stride, op.padding, ceil_mode=op.ceil_mode, **more)
    out["y"] = own_layout(op, y)
    if "dy" in t:
        # Given a channels-last dy of one image, instance_norm in PyTorch 2.13 gets dbias wrong.
        y.backward(channels_first(op, t["dy"]).contiguous())
        out = {f"d{n}": t[n].grad for n in ("x", "weight", "bias") if n in t}
    return {name: array(value, dtype) for name, value in out.items()}


def onnx_runtime(op, arrays):
    a = dict(arrays)
    if "dy" in a or a["x"].dtype.name == "bfloat16" or getattr(op, "training", False):
        raise NotImplementedError
    last = getattr(op, "layout", "") == "nhwc"
    a["x"] = np.ascontiguousarray(np.moveaxis(a["x"], -1, 1)) if last else a["x"]
    names = [n for n in ("x", "weight", "bias", "running_mean", "running_var") if n in a]
    if "pool" in op.name:
        kind, rank = {"max_pool": "MaxPool", "avg_pool": "AveragePool"}[op.name], a["x"].ndim - 2
        if op.kernel == "global":
            kind, settings = f"Global{kind}", {}
        else:
            axes = op.axes(arrays["x"].shape)
            settings = {
                "kernel_shape": op.kernel,
                "strides": [op.stride] * rank,
                "ceil_mode": op.ceil_mode,
            }
            settings["pads"] = [s.before for s in axes] + [s.after for s in axes]
            if op.name == "avg_pool":
                settings["count_include_pad"] = op.count_include_pad
    else:
        kind = op.name.split("_")[0].title().replace("Rms", "RMS") + "Normalization"
        settings = {"epsilon": op.eps} | ({"num_groups": op.groups} if kind[0] == "G" else {})
        if hasattr(op, "axis"):
            if op.axes(a["x"].shape).stop != a["x"].ndim:
                raise NotImplementedError
            settings["axis"] = op.axes(a["x"].shape).start
    element = helper.np_dtype_to_tensor_dtype(a["x"].dtype)
    graph = helper.make_graph(
        [helper.make_node(kind, names, ["y"], **settings)],
        "port",
        [helper.make_tensor_value_info(n, element, a[n].shape) for n in names],
        [helper.make_tensor_value_info("y", element, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    (y,) = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, a)
    return {"y": np.moveaxis(y, 1, -1) if last else y}


def welford(rows):
    mean, m2 = np.zeros((2, len(rows)), np.float32)
    for count, column in enumerate(rows.T, 1):
        delta = column - mean
        mean += delta / np.float32(count)
        m2 += delta * (column - mean)
    return mean[:, None], m2[:, None] / np.float32(rows.shape[1])


def numpy_norm(op, arrays, style):
    """Welford's update, x·scale + shift, or the casts of Llama's RMSNorm."""
    if "dy" in arrays or not hasattr(op, "centre") or op.stored_stats:
        raise NotImplementedError
    dtype, view = arrays["x"].dtype, op.grouping(arrays["x"].shape)
    x = arrays["x"].astype(np.float32).reshape(view.shape)
    rows = np.moveaxis(x, view.axes, range(-len(view.axes), 0)).reshape(np.prod(view.stats), -1)
    mean = rows.cumsum(1)[:, -1:] / np.float32(rows.shape[1]) * op.centre
    var = np.square(rows - mean).cumsum(1)[:, -1:] / np.float32(rows.shape[1])
    mean, var = welford(rows) if style == "welford" and op.centre else (mean, var)
    mean, r = mean.reshape(view.stats), 1 / np.sqrt(var.reshape(view.stats) + np.float32(op.eps))
    w, b = (arrays.get(n, 0 * arrays["weight"]).reshape(view.affine) for n in ("weight", "bias"))
    if style == "casts":
        y = ((x - mean) * r).astype(dtype) * w + b
    else:
        scale = r * w.astype(np.float32)
        y = x * scale + (b.astype(np.float32) - mean * scale)
    return {"y": y.astype(dtype).reshape(arrays["x"].shape), "var": var.ravel()}


SOUND = {
    "PyTorch": pytorch,
    "ONNX Runtime": onnx_runtime,
    "written out, tree sums": lambda op, a: torch_ports.run(op, a, {}),
    "written out, serial sums": lambda op, a: torch_ports.run(op, a, {"lanes": 1}),
    "written out, 8 lanes": lambda op, a: torch_ports.run(op, a, {"lanes": 8}),
    "numpy, Welford": partial(numpy_norm, style="welford"),
    "numpy, x·scale + shift": partial(numpy_norm, style="shift"),
    "numpy, 16-bit steps": partial(numpy_norm, style="casts"),
}
torch.set_num_threads(1)
