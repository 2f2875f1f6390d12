"""What is timed: shapes from real models, and awkward ones."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from normviz.errors import InputError
from normviz.geometry.arrays import Shape
from normviz.ops import (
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


class BenchCase(NamedTuple):
    name: str
    op: Op
    shape: Shape
    grows: int = 0  # the axis that `scaled` lengthens

    def scaled(self, factor: float) -> "BenchCase":
        shape = list(self.shape)
        shape[self.grows] = max(round(shape[self.grows] * factor), 1)
        return self._replace(shape=tuple(shape))


def _case(source: str, op: Op, shape: Shape, grows: int = 0) -> list[BenchCase]:
    """One case, or one in each layout. Shapes are written as NCHW."""
    if not hasattr(op, "layout"):
        return [BenchCase(f"{op.name}/{source}", op, shape, grows)]
    N, C, *space = shape
    last = replace(op, layout="nhwc")  # type: ignore[call-arg]
    return [
        BenchCase(f"{op.name}/{source}/nchw", op, shape, grows),
        BenchCase(f"{op.name}/{source}/nhwc", last, (N, *space, C), max(grows - 1, 0)),
    ]


CASES = (
    *_case("gpt2", LayerNorm(), (8, 1024, 768)),
    *_case("vit", LayerNorm(), (32, 197, 1024)),
    *_case("swin", LayerNorm(), (20, 3136, 96)),
    *_case("convnext-channels", LayerNorm(axis=1), (20, 96, 56, 56)),
    *_case("short-rows", LayerNorm(), (160_000, 40)),
    *_case("odd-width", LayerNorm(), (6_400, 1001)),
    *_case("few-huge-rows", LayerNorm(), (6, 1_000_000)),
    *_case("llama", RMSNorm(), (2, 1024, 4096)),
    *_case("attention-heads", RMSNorm(), (1536, 32, 128)),
    *_case("style-transfer", InstanceNorm(), (4, 64, 160, 160)),
    *_case("photo", InstanceNorm(), (1, 3, 1200, 1800), grows=2),
    *_case("unet", GroupNorm(32), (4, 320, 64, 64)),
    *_case("unet-small-planes", GroupNorm(32), (64, 1280, 8, 8)),
    *_case("resnet-inference", BatchNorm(), (32, 64, 56, 56)),
    *_case("resnet-inference-small-planes", BatchNorm(), (32, 1024, 14, 14)),
    *_case("resnet", BatchNorm(training=True), (32, 64, 56, 56)),
    *_case("resnet-small-planes", BatchNorm(training=True), (64, 2048, 7, 7)),
    *_case("resnet-wide", FoldBatchNorm(), (768, 1024, 3, 3)),
    *_case("resnet", MaxPool(3, 2, 1), (8, 64, 112, 112)),
    *_case("vgg", MaxPool(2), (8, 256, 56, 56)),
    *_case("photo-odd-width", MaxPool(3, 1, 1), (1, 3, 1001, 1501)),
    *_case("yolo-5", MaxPool(5, 1, 2), (20, 512, 20, 20)),
    *_case("yolo-9", MaxPool(9, 1, 4), (20, 512, 20, 20)),
    *_case("yolo-13", MaxPool(13, 1, 6), (20, 512, 20, 20)),
    *_case("large-8", AvgPool(8), (8, 192, 64, 64)),
    *_case("large-sliding", AvgPool(8, 1), (8, 256, 48, 48)),
    *_case("inception", AvgPool(3, 1, 1), (16, 288, 35, 35)),
    *_case("densenet", AvgPool(2), (16, 128, 56, 56)),
    *_case("resnet-global", AvgPool("global"), (64, 2048, 7, 7)),
    BenchCase("layer_norm/segformer", LayerNorm(), (4, 16384, 64)),
    BenchCase("rms_norm/gemma-2", RMSNorm(), (1, 2048, 2304)),
    BenchCase("group_norm/diffusion-vae/nhwc", GroupNorm(32, layout="nhwc"), (1, 96, 96, 512)),
    BenchCase("max_pool/alexnet/nchw", MaxPool(3, 2), (32, 192, 27, 27)),
    BenchCase("max_pool/zfnet/nhwc", MaxPool(3, 2, layout="nhwc"), (4, 109, 109, 96)),
    BenchCase("max_pool/superpoint/nchw", MaxPool(9, 1, 4), (16, 1, 480, 640)),
    BenchCase("avg_pool/inception-auxiliary/nchw", AvgPool(5, 3), (24, 768, 17, 17)),
)

# Layers of other models, to show how far the figures above carry over. Nothing was tuned on them,
# and that must stay so: once one has guided a change, move it to CASES and choose another.
# Their sources are the default configurations in transformers, the models in onnx's test data,
# and CycleGAN's residual blocks at 256 × 256. Only the batches and Phi-3's length are our choice.
HELD_OUT = (
    BenchCase("layer_norm/clip-text", LayerNorm(), (128, 77, 512)),
    BenchCase("layer_norm/pvt-v2", LayerNorm(), (160, 196, 160)),
    BenchCase("rms_norm/phi-3", RMSNorm(), (1, 2048, 3072)),
    BenchCase("instance_norm/cyclegan/nchw", InstanceNorm(), (4, 256, 64, 64)),
    BenchCase("group_norm/poolformer/nchw", GroupNorm(1), (64, 128, 28, 28)),
    BenchCase("group_norm/bit/nhwc", GroupNorm(32, layout="nhwc"), (16, 28, 28, 512)),
    BenchCase("batch_norm/shufflenet-inference/nchw", BatchNorm(), (48, 136, 28, 28)),
    BenchCase("batch_norm/regnet/nhwc", BatchNorm(training=True, layout="nhwc"), (48, 14, 14, 512)),
    BenchCase("max_pool/squeezenet/nchw", MaxPool(3, 2), (16, 128, 55, 55)),
    BenchCase("max_pool/googlenet/nhwc", MaxPool(3, 2, layout="nhwc"), (16, 27, 27, 480)),
    BenchCase("avg_pool/shufflenet/nchw", AvgPool(3, 2, 1), (64, 24, 56, 56)),
    BenchCase("avg_pool/inception-v2/nhwc", AvgPool(3, 1, 1, layout="nhwc"), (48, 14, 14, 576)),
)


def select(texts: Iterable[str], held_out: bool = False) -> list[BenchCase]:
    """The cases whose names contain any of the texts, or all of them if there are none."""
    texts, cases = list(texts), HELD_OUT if held_out else CASES
    for text in texts:
        if not any(text in case.name for case in cases):
            raise InputError(f"no case has {text!r} in its name; normviz bench --list names them")
    return [case for case in cases if not texts or any(text in case.name for text in texts)]
