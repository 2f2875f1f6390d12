"""Make the files in normviz/samples. CREDITS.md, beside them, says whose they are.

pip install scikit-image torch transformers
python scripts/make_samples.py
"""

from pathlib import Path

import numpy as np
import skimage.data
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from transformers import AutoTokenizer, GPT2Model

SAMPLES = Path(__file__).resolve().parents[1] / "normviz" / "samples"
PHOTOS = {"cat": "chelsea", "coffee": "coffee", "rocket": "rocket"}  # ours: scikit-image's
PHOTO_SIZE = (320, 256)  # not square, so swapped axes show
SENTENCES = "The cat sat on the warm mat. It watched the rain and waited for dinner."
BLOCK = 3  # by the fourth of the six blocks, a few features dwarf the rest


def make_photos() -> None:
    for name, source in PHOTOS.items():
        picture = Image.fromarray(getattr(skimage.data, source)())
        small = ImageOps.fit(picture, PHOTO_SIZE, Image.Resampling.LANCZOS)
        small.save(SAMPLES / f"{name}.png", optimize=True)


def make_resnet18() -> None:
    """Bit for bit as published: a dead channel's tiny running variance is a lesson."""
    state = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    np.savez_compressed(
        SAMPLES / "resnet18.npz",
        conv_weight=state["conv1.weight"],
        running_mean=state["bn1.running_mean"],
        running_var=state["bn1.running_var"],
        weight=state["bn1.weight"],
        bias=state["bn1.bias"],
    )


def make_distilgpt2() -> None:
    """What goes into one block's first layer norm, and that norm's parameters."""
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = GPT2Model.from_pretrained("distilbert/distilgpt2")
    ids = tokenizer(SENTENCES)["input_ids"]
    with torch.no_grad():
        states = model(torch.tensor([ids]), output_hidden_states=True).hidden_states
    state = model.state_dict()
    np.savez_compressed(
        SAMPLES / "distilgpt2.npz",
        tokens=np.array([tokenizer.decode([i]) for i in ids]),
        x=states[BLOCK][0].numpy(),
        weight=state[f"h.{BLOCK}.ln_1.weight"].numpy(),
        bias=state[f"h.{BLOCK}.ln_1.bias"].numpy(),
    )


if __name__ == "__main__":
    make_photos()
    make_resnet18()
    make_distilgpt2()
