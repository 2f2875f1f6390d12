"""Seeded random problems against PyTorch in float64, on the same rounded inputs."""

import numpy as np
import pytest

from normviz import (
    PRESETS,
    AvgPool,
    BatchNorm,
    FoldBatchNorm,
    GroupNorm,
    InstanceNorm,
    LayerNorm,
    MaxPool,
    RMSNorm,
)
from tests.support import BFLOAT16, assert_close, inputs_for, need_module, with_dy

torch = need_module("torch")
F = torch.nn.functional

# Around the widths of vectors and work-groups.
LENGTHS = [2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 257, 1023, 1025]
TYPES = [np.float32] * 5 + [np.float16, BFLOAT16, np.float64]


def pick(rng, options):
    return options[rng.integers(len(options))]


def to_layout(x, layout):
    """From NCHW, written with PyTorch so as to share nothing with normviz."""
    if layout == "nc4hw4":
        return x.unflatten(1, (-1, 4)).movedim(2, -1)
    return x.movedim(1, -1) if layout == "nhwc" else x


def from_layout(x, layout):
    if layout == "nc4hw4":
        return x.movedim(-1, 2).flatten(1, 2)
    return x.movedim(-1, 1) if layout == "nhwc" else x


def shape_in(layout, nchw):
    return tuple(to_layout(torch.empty(nchw, device="meta"), layout).shape)


def layer_problem(rng, eps):
    shape = [*rng.integers(1, 6, rng.integers(0, 4))]
    first = int(rng.integers(len(shape) + 1))
    shape.insert(first, pick(rng, LENGTHS[3:]))
    axes = tuple(range(first, rng.integers(first, len(shape)) + 1))
    last = tuple(range(-len(axes), 0))
    op = pick(rng, [LayerNorm, RMSNorm])(axes, eps)

    def theirs(x, weight, bias):
        x = x.movedim(axes, last)
        if op.centre:
            y = F.layer_norm(x, weight.shape, weight, bias, eps)
        else:
            y = F.rms_norm(x, weight.shape, weight, eps) + bias
        return {"y": y.movedim(last, axes)}

    return op, tuple(map(int, shape)), theirs


def channel_problem(rng, eps):
    kind = pick(rng, ["instance", "group", "training", "inference"])
    layout = pick(rng, ["nchw", "nhwc", "nc4hw4"][: 3 if kind == "instance" else 2])
    groups, momentum = pick(rng, [1, 2, 3, 4]), rng.random()
    C = groups * pick(rng, [1, 2, 5, 17]) * (4 if layout == "nc4hw4" else 1)
    space = [*rng.integers(1, 4, rng.integers(0, 3)), pick(rng, LENGTHS[3:-2])]
    op = {
        "instance": lambda: InstanceNorm(eps, layout),
        "group": lambda: GroupNorm(groups, eps, layout),
    }.get(kind, lambda: BatchNorm(eps, kind == "training", momentum, layout))()

    def theirs(x, weight, bias, running_mean=None, running_var=None):
        x, more = from_layout(x, layout).contiguous(), {}
        if kind == "instance":
            y = F.instance_norm(x, weight=weight, bias=bias, eps=eps)
        elif kind == "group":
            y = F.group_norm(x, groups, weight, bias, eps)
        else:
            mean, var = running_mean.detach().clone(), running_var.detach().clone()
            y = F.batch_norm(x, mean, var, weight, bias, op.training, momentum, eps)
            more = {"new_running_mean": mean, "new_running_var": var} if op.training else {}
        return {"y": to_layout(y, layout)} | more

    return op, shape_in(layout, (pick(rng, [1, 2, 3, 33]), C, *space)), theirs


def pool_problem(rng, _):
    rank, maximum = int(rng.integers(1, 4)), rng.random() < 0.5
    layout, ceil_mode = pick(rng, ["nchw", "nhwc", "nc4hw4"]), pick(rng, [False, True])
    kernel, stride = rng.integers(1, 5, rank).tolist(), rng.integers(1, 4, rank).tolist()
    padding = [int(rng.integers(k // 2 + 1)) for k in kernel]
    dilation = rng.integers(1, 3, rank).tolist() if maximum else [1] * rank
    space = [k * d + int(rng.integers(6)) for k, d in zip(kernel, dilation, strict=True)]
    space[-1] += pick(rng, LENGTHS[:14])
    C = pick(rng, [1, 2, 3, 4, 9, 17]) * (4 if layout == "nc4hw4" else 1)
    counts = pick(rng, [False, True])
    window = kernel, stride, padding, dilation, ceil_mode, layout
    op = MaxPool(*window, True) if maximum else AvgPool(*window, counts)

    def theirs(x):
        x = from_layout(x, layout).contiguous()
        if not maximum:
            y = getattr(F, f"avg_pool{rank}d")(x, kernel, stride, padding, ceil_mode, counts)
            return {"y": to_layout(y, layout)}
        y, at = getattr(F, f"max_pool{rank}d")(
            x, kernel, stride, padding, dilation, ceil_mode, True
        )
        return {"y": to_layout(y, layout), "indices": to_layout(at, layout)}

    return op, shape_in(layout, (pick(rng, [1, 2]), C, *space)), theirs


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("problem", [layer_problem, channel_problem, pool_problem])
def test_forward_and_backward(problem, seed, backend):
    rng = np.random.default_rng(seed)
    op, shape, theirs = problem(rng, pick(rng, [1e-5, 1e-3, 0.3]))
    arrays = inputs_for(op, shape, pick(rng, TYPES), seed)
    dy = with_dy(op, arrays)["dy"]
    tensors = {n: torch.tensor(a.astype(np.float64), requires_grad=True) for n, a in arrays.items()}
    expected = theirs(**tensors)
    expected["y"].backward(torch.tensor(dy.astype(np.float64)))
    expected |= {f"d{name}": t.grad for name, t in tensors.items() if t.grad is not None}
    for name in (backend, "reference"):
        got = op.forward(**arrays, backend=name) | op.backward(**arrays, dy=dy, backend=name)
        for output, tensor in expected.items():
            # In float64 PyTorch rounds as much as we do, and adds long sums one by one.
            steps = 1024 if got[output].dtype == np.float64 else 64
            assert_close(got[output], tensor.detach().numpy(), f"{op} {shape} {output}", steps)


@pytest.mark.parametrize(
    ("layer", "shape", "op"),
    [
        (lambda: torch.nn.Conv2d(4, 6, 3), (2, 4, 5, 5), FoldBatchNorm()),
        (lambda: torch.nn.Conv2d(4, 8, 3, groups=4), (2, 4, 5, 5), FoldBatchNorm(groups=4)),
        (lambda: torch.nn.Conv1d(4, 6, 3, groups=2), (2, 4, 5), FoldBatchNorm(groups=2)),
        (lambda: torch.nn.ConvTranspose2d(4, 4, 3), (2, 4, 5, 5), FoldBatchNorm(channel_axis=1)),
        (
            lambda: torch.nn.ConvTranspose2d(4, 6, 3, groups=2),
            (2, 4, 5, 5),
            FoldBatchNorm(channel_axis=1, groups=2),
        ),
        (lambda: torch.nn.Linear(5, 7), (3, 5), FoldBatchNorm()),
    ],
)
@torch.no_grad()
def test_a_folded_layer_equals_the_layer_and_its_batch_norm(layer, shape, op, backend):
    layer, x = layer(), torch.randn(shape, generator=torch.Generator().manual_seed(0))
    arrays = inputs_for(op, tuple(layer.weight.shape))
    w, b, *norm = (torch.tensor(arrays[name]) for name in op.inputs)
    folded = op.forward(**arrays, backend=backend)

    def through(w, b):
        return torch.func.functional_call(layer, {"weight": w, "bias": b}, x)

    got = through(*map(torch.tensor, folded.values()))
    torch.testing.assert_close(got, F.batch_norm(through(w, b), *norm), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_pytorch_preset_has_pytorchs_rms_eps(dtype):
    x = np.array([[1e-4, -3e-4]], dtype)
    y = PRESETS["pytorch"].apply(RMSNorm(), dtype).forward(x=x, backend="reference")["y"]
    assert_close(F.rms_norm(torch.tensor(x), (2,)).numpy(), y)
