"""Everyday slips of porters, each with the kinds of finding that would be true of it.

They are model-written and model-labelled, and the fits have been extended to explain them. So they
guard against regressions, and are no measure of accuracy.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from normviz import (
    AvgPool,
    BatchNorm,
    FoldBatchNorm,
    GroupNorm,
    InstanceNorm,
    LayerNorm,
    MaxPool,
    Op,
    RMSNorm,
)
from tests.verification.ports import EPS, F, layer_norm, normal, parameters, right


class Slip(NamedTuple):
    op: Op
    inputs: dict
    kernel: Callable
    kinds: tuple[str, ...]  # of a true first finding
    words: str  # that it must say


SLIPS: dict[str, Slip] = {}


def slip(op, inputs, kinds, words):
    def register(kernel):
        SLIPS[kernel.__name__] = Slip(op, inputs, kernel, tuple(kinds.split()), words)

    return register


def running(size):
    return {"running_mean": normal(size, seed=6), "running_var": np.exp(normal(size, seed=7) / 2)}


def mean(values, axes=-1):
    return values.mean(axes, keepdims=True)


def normalised(x, axes=-1):
    rstd = 1 / np.sqrt(x.var(axes, keepdims=True) + EPS)
    return (x - mean(x, axes)) * rstd, rstd


def per_channel(x_hat, weight, bias):
    return x_hat * weight[:, None, None] + bias[:, None, None]


ROWS = {"x": normal(24, 320, mean=0.4)} | parameters(320)
RMS_ROWS = {"x": ROWS["x"], "weight": ROWS["weight"]}
ROW_GRADIENT = ROWS | {"dy": normal(24, 320, seed=3, mean=0.2)}
IMAGES = {"x": normal(3, 12, 10, 14, mean=0.4)} | parameters(12)
IMAGE_GRADIENT = IMAGES | {"dy": normal(3, 12, 10, 14, seed=3, mean=0.2)}
PLANES = {"x": normal(2, 6, 13, 17)}
FOLDING = {"conv_weight": normal(12, 6, 3, 3), "conv_bias": normal(12, seed=4)}
FOLDING |= parameters(12) | running(12)

# Reductions


@slip(RMSNorm(), RMS_ROWS, "statistics", "first 32 of every 128")
def one_simd_group_is_taken_for_the_work_group(x, weight):
    mine = np.arange(320) % 128 < 32
    return x / np.sqrt(np.square(x[:, mine]).sum(1, keepdims=True) / 320 + EPS) * weight


@slip(LayerNorm(), ROWS, "statistics", "first 3 of every 4")
def the_horizontal_sum_drops_a_lane(x, weight, bias):
    kept = np.arange(320) % 4 != 3
    centre = x[:, kept].sum(1, keepdims=True) / 320
    var = np.square(x - centre)[:, kept].sum(1, keepdims=True) / 320
    return layer_norm(x, weight, bias, centre, var)


@slip(RMSNorm(), RMS_ROWS, "statistics", "last 64 of 320 elements twice")
def the_tail_is_added_twice(x, weight):
    total = np.square(x).sum(1, keepdims=True) + np.square(x[:, 256:]).sum(1, keepdims=True)
    return x / np.sqrt(total / 320 + EPS) * weight


@slip(LayerNorm(), ROWS, "statistics", "blocks of 64")
def merging_blocks_forgets_their_means(x, weight, bias):
    return layer_norm(x, weight, bias, var=mean(x.reshape(24, 5, 64).var(2)))


@slip(RMSNorm(), RMS_ROWS, "statistics", "divided by 80")
def the_count_is_in_vectors(x, weight):
    return x / np.sqrt(np.square(x).sum(1, keepdims=True) / 80 + EPS) * weight


@slip(LayerNorm(), ROWS, "statistics", "the 64 that follow")
def the_last_block_reads_into_the_next_row(x, weight, bias):
    memory = np.append(x, np.zeros(64, F))
    seen = np.lib.stride_tricks.sliding_window_view(memory, 384)[::320]
    centre = seen.sum(1, keepdims=True) / 320
    return layer_norm(x, weight, bias, centre, np.square(seen - centre).sum(1)[:, None] / 320)


@slip(LayerNorm(), ROWS, "statistics", "32 lanes")
def each_item_keeps_its_own_partial_sums(x, weight, bias):
    x_hat, _ = normalised(x.reshape(24, 10, 32), 1)
    return x_hat.reshape(24, 320) * weight + bias


@slip(GroupNorm(3), IMAGES, "statistics", "mean is 4 times")
def a_group_is_divided_by_one_plane(x, weight, bias):
    groups = x.reshape(3, 3, -1)
    centre = groups.sum(2, keepdims=True) / 140
    var = np.square(groups - centre).sum(2, keepdims=True) / 140
    return per_channel(((groups - centre) / np.sqrt(var + EPS)).reshape(x.shape), weight, bias)


@slip(InstanceNorm(), IMAGES, "statistics", "mean[i % 12]")
def every_image_takes_the_statistics_of_the_first(x, weight, bias):
    _, rstd = normalised(x[:1], (2, 3))
    return per_channel((x - mean(x[:1], (2, 3))) * rstd, weight, bias)


# Addresses and types


@slip(RMSNorm(), {"x": normal(2, 5, 6, 64)}, "misplaced", "strides (0, 384")
def the_batch_stride_is_left_out(x):
    return right(RMSNorm(), x=x[[0, 0]])


@slip(LayerNorm(), ROWS, "misplaced", "vector of 4 reversed")
def a_vector_is_stored_with_its_lanes_reversed(x, weight, bias):
    return layer_norm(x, weight, bias).reshape(24, 80, 4)[..., ::-1].reshape(24, 320)


@slip(InstanceNorm(), IMAGES, "misplaced", "blocks of 4")
def the_output_stays_in_channel_blocks(x, weight, bias):
    y = per_channel(normalised(x, (2, 3))[0], weight, bias)
    return y.reshape(3, 3, 4, 140).swapaxes(2, 3).reshape(x.shape)


@slip(BatchNorm(), IMAGES | running(12), "affine statistics", "entry c // 4 * 4")
def a_channel_block_broadcasts_its_first_lane(x, **tables):
    return right(BatchNorm(), x=x, **{n: t[np.arange(12) // 4 * 4] for n, t in tables.items()})


@slip(BatchNorm(), IMAGES | running(12), "misplaced", "weight and bias of channel i // 10 % 12")
def the_channel_is_found_from_the_height_alone(x, **tables):
    c = np.arange(x.size) // 10 % 12
    each = {name: table[c] for name, table in tables.items()}
    return right(BatchNorm(), x=x.reshape(1, -1, 1), **each).reshape(x.shape)


@slip(InstanceNorm(), IMAGES, "misplaced", "takes the weight and bias of channel i % 12")
def the_weight_is_indexed_as_if_channels_came_last(x, weight, bias):
    c = np.arange(x.size).reshape(x.shape) % 12
    return right(InstanceNorm(), x=x) * weight[c] + bias[c]


@slip(LayerNorm(), ROWS, "affine misplaced", "the weight is off")
def half_weights_are_read_as_float(x, weight, bias):
    memory = np.append(weight.astype(np.float16), np.zeros(320, np.float16))
    return layer_norm(x, memory.view(F), bias)


@slip(RMSNorm(), RMS_ROWS, "rounding", "12 good bits")
def x_hat_passes_through_float16(x, weight):
    return right(RMSNorm(), x=x).astype(np.float16).astype(F) * weight


@slip(LayerNorm(), ROWS, "misplaced", "y in place of x")
def it_runs_twice_in_place(x, weight, bias):
    return layer_norm(layer_norm(x, weight, bias), weight, bias)


@slip(LayerNorm(), ROWS, "affine unwritten misplaced", "plus x")
def the_result_is_added_to_x(x, weight, bias):
    return x + layer_norm(x, weight, bias)


@slip(BatchNorm(), IMAGES | running(12), "affine statistics", "divided by the weight")
def the_shift_forgets_the_weight(x, weight, bias, running_mean, running_var):
    rstd = 1 / np.sqrt(running_var + EPS)
    return per_channel(x, weight * rstd, bias - running_mean * rstd)


@slip(LayerNorm(), ROWS, "unwritten", "unrelated values in rows 16 to 23")
def the_grid_is_too_small_for_an_empty_buffer(x, weight, bias):
    return np.vstack([layer_norm(x[:16], weight, bias), 50 * normal(8, 320, seed=9)])


@slip(LayerNorm(), ROWS, "statistics", "columns 128 to 159 of rows 3 and 9")
def one_warp_reads_the_mean_before_the_barrier(x, weight, bias):
    y = layer_norm(x, weight, bias)
    early = layer_norm(x, weight, bias, mean=x[:, :128].sum(1, keepdims=True) / 320)
    y[[3, 9], 128:160] = early[[3, 9], 128:160]
    return y


@slip(LayerNorm(), ROWS, "affine", "SiLU")
def a_fused_activation_is_left_on(x, weight, bias):
    y = layer_norm(x, weight, bias)
    return y / (1 + np.exp(-y))


# Pools


@slip(MaxPool(3, 2), PLANES, "misplaced", "221, 13, 1)")
def rows_step_by_the_height(x):
    at = np.arange(13)[:, None] * 13 + np.arange(17)
    return right(MaxPool(3, 2), x=x.reshape(2, 6, -1)[..., at])


@slip(MaxPool(2), PLANES, "misplaced", "224")
def planes_are_aligned_to_four_elements(x):
    memory = np.append(x, np.zeros(36, F)).reshape(2, 6, 224)
    return right(MaxPool(2), x=memory[..., :221].reshape(x.shape))


@slip(MaxPool(3, 2), PLANES, "windows", "some are skipped")
def an_unrolled_window_repeats_an_element(x):
    taken = [(i, j) for i in range(3) for j in range(3) if (i, j) != (2, 1)]
    return np.max([x[..., i : i + 11 : 2, j : j + 15 : 2] for i, j in taken], 0)


@slip(MaxPool(2), PLANES, "windows", "never reset")
def the_maximum_is_not_reset(x):
    return np.maximum.accumulate(right(MaxPool(2), x=x), -1)


@slip(AvgPool(2), PLANES, "windows", "never reset")
def the_sum_is_not_reset(x):
    return right(AvgPool(2), x=x).cumsum(-1)


@slip(MaxPool(2), PLANES, "windows", "not the largest")
def floats_are_compared_as_integers(x):
    windows = x[..., :12, :16].reshape(2, 6, 6, 2, 8, 2)
    return np.ascontiguousarray(windows).view(np.int32).max((3, 5)).view(F)


@slip(AvgPool(3, 2, 1), PLANES, "windows", "reach outside")
def an_unsigned_start_skips_the_first_windows(x):
    y = right(AvgPool(3, 2, 1), x=x)
    y[..., 0, :] = y[..., 0] = 0
    return y


@slip(AvgPool(3, 2, 1), PLANES, "windows", "rows 0 to 2")
def the_end_is_found_after_the_start_is_clamped(x):
    rows, columns = ((np.arange(n) * 2 - 1).clip(0) for n in (7, 9))
    sums = [[x[..., i : i + 3, j : j + 3].sum((2, 3)) for j in columns] for i in rows]
    return np.moveaxis(np.array(sums), (0, 1), (2, 3)) / 9


@slip(AvgPool("global"), PLANES, "windows", "32 of every 64")
def a_global_sum_loses_half_its_items(x):
    kept = np.arange(221) % 64 < 32
    return x.reshape(2, 6, 1, -1)[..., kept].sum(-1, keepdims=True) / 221


@slip(AvgPool(2), {"x": 20 * PLANES["x"]}, "rounding", "integers")
def the_sum_is_an_integer(x):
    return right(AvgPool(2), x=np.trunc(x))


# Gradients


@slip(LayerNorm(), ROW_GRADIENT, "gradient", "after its sum")
def the_weight_is_applied_after_the_sums(x, weight, bias, dy):
    return {"dx": right(LayerNorm(), x=x, dy=dy) * weight}


@slip(LayerNorm(), ROW_GRADIENT, "gradient", "1 of every 2")
def dweight_misses_every_other_lock_group(x, weight, bias, dy):
    return {"dweight": (dy * normalised(x)[0])[::2].sum(0)}


@slip(LayerNorm(), ROW_GRADIENT, "gradient", "not one mean(g)")
def y_is_taken_for_x_hat(x, weight, bias, dy):
    g, y = dy * weight, layer_norm(x, weight, bias)
    return {"dx": normalised(x)[1] * (g - mean(g) - y * mean(g * y))}


@slip(GroupNorm(3), IMAGE_GRADIENT, "gradient", "axis 2 and axis 3")
def the_sums_of_dx_cover_one_channel(x, weight, bias, dy):
    x_hat, rstd = normalised(x.reshape(3, 3, 4, 140), (2, 3))
    g = (dy * weight[:, None, None]).reshape(x_hat.shape)
    return {"dx": (rstd * (g - mean(g) - x_hat * mean(g * x_hat))).reshape(x.shape)}


@slip(InstanceNorm(), IMAGE_GRADIENT, "gradient", "last 140")
def each_image_overwrites_dbias(x, weight, bias, dy):
    return {"dbias": dy[-1].sum((1, 2))}


@slip(
    MaxPool(2), PLANES | {"dy": normal(2, 6, 6, 8, seed=3)}, "misplaced gradient", "another plane"
)
def indices_are_scattered_without_their_plane(x, dy):
    indices = MaxPool(2, return_indices=True).forward(x, backend="reference")["indices"]
    return {"dx": F(np.bincount(indices.ravel(), dy.ravel(), x.size)).reshape(x.shape)}


@slip(AvgPool(3, 2), PLANES | {"dy": normal(2, 6, 6, 8, seed=3)}, "gradient windows", "one window")
def a_gather_misses_the_earlier_window(x, dy):
    rows, columns = (np.minimum(np.arange(n) // 2, m - 1) for n, m in ((13, 6), (17, 8)))
    return {"dx": dy[:, :, rows][..., columns] / 9}


@slip(LayerNorm(), ROW_GRADIENT, "affine", "entry c % 256 of weight")
def dx_keeps_the_weights_of_the_first_block(x, weight, bias, dy):
    return {"dx": right(LayerNorm(), x=x, dy=dy, weight=weight[np.arange(320) % 256])}


# Folding


def scale_of(weight, running_var, **_):
    return weight / np.sqrt(running_var + EPS)


@slip(FoldBatchNorm(), FOLDING, "misplaced unwritten", "2 to 11")
def a_filter_is_taken_for_one_kernel(conv_weight, **tables):
    folded = conv_weight.copy()
    folded.reshape(-1, 9)[:12] *= scale_of(**tables)[:, None]
    return {"folded_weight": folded}


@slip(FoldBatchNorm(), FOLDING, "affine", "β − mean·scale")
def the_shift_is_added_to_the_weights(conv_weight, **tables):
    scale = scale_of(**tables)
    shift = tables["bias"] - tables["running_mean"] * scale
    return {"folded_weight": (conv_weight.T * scale + shift).T}


@slip(FoldBatchNorm(), FOLDING, "affine statistics", "mean − β·scale")
def the_tables_come_in_another_order(weight, bias, running_mean, running_var, **conv):
    tables = {"weight": weight, "bias": running_mean, "running_mean": bias}
    results = FoldBatchNorm().forward(
        **conv, **tables, running_var=running_var, backend="reference"
    )
    return {name: F(values) for name, values in results.items()}
