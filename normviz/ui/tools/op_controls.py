"""Controls for any op, made from its fields. A new field needs nothing here."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import Field, fields, replace
from typing import Any

import streamlit as st

from normviz.errors import InputError
from normviz.geometry.arrays import Shape
from normviz.ops import PRESETS, Op
from normviz.ops.fields import FLAG, from_text, to_text
from normviz.ui.kit.controls import choice, entry, toggle
from normviz.ui.kit.running import admit_windows

# Offered in a field's menu if they fit the tensor. Any other value can be typed.
SUGGESTED = {
    "eps": "0.0 1e-12 1e-06 1e-05 0.0001 0.001 0.1",
    "axis": "-1 1 (2,3) (1,2,3)",
    "groups": "1 2 3 4 8 16 32",
    "momentum": "0.01 0.1 0.5 0.9",
    "clamp": "None (0.0,inf) (0.0,6.0) (-1.0,1.0) (-10.0,10.0)",
    "src_scale": "0.5 1.0 2.0",
    "dst_scale": "0.01 0.02 0.1 1.0",
    "channel_axis": "0 1 -1",
    "kernel": "2 3 4 5 8 (2,8) global",
    "output_size": "1 2 3 6 7 14 (7,None)",
    "stride": "None 1 2 3 4",
    "padding": "0 1 2 same_upper same_lower",
    "dilation": "1 2 3",
}
RARE = ("src_scale", "dst_scale", "out_dtype", "running_variance", "border", "return_indices")


def pick_preset(op: Op, dtype: Any) -> tuple[Op, str]:
    """`op` as the chosen library would run it, and that preset's key."""
    titles = {key: preset.title for key, preset in PRESETS.items() if preset.fits(op)}
    key = choice("Preset", "preset", {"none": "Our defaults"} | titles, look="menu")
    return (op if key == "none" else PRESETS[key].apply(op, dtype)), key


def edit(op: Op, shape: Shape, skip: Collection[str] = ()) -> Op:
    """A control for each field, starting from `op`. Whatever is chosen fits a tensor of `shape`."""
    shown = [f for f in fields(op) if f.name not in skip]
    lesson = [f for f in shown if f.metadata["lesson"]]
    rare = [f for f in shown if f.name in RARE]
    usual = [f for f in shown if f not in lesson + rare]
    groups = {
        "": sorted(usual, key=lambda f: f.kw_only is True),
        "More": rare,
        "How it adds up": lesson,
    }
    for title, group in groups.items():
        with st.expander(title) if title and group else nullcontext():
            for f in group:
                op = _edit_field(op, f, shape)
    return op


def _edit_field(op: Op, f: Field[Any], shape: Shape) -> Op:
    kind, doc, now = f.metadata["kind"], f.metadata["doc"], getattr(op, f.name)
    label = f.name.replace("_", r"\_")

    def changed(text: str) -> Op:
        new = replace(op, **{f.name: from_text(text)})
        new.input_shapes(shape)
        admit_windows(new, shape)
        return new

    def fits(text: str) -> bool:
        try:
            return bool(changed(text))
        except InputError:
            return False

    if kind is FLAG:
        return replace(op, **{f.name: toggle(label, f.name, now, help=doc)})
    if kind.choices:
        # Only a norm along axes has an uncentred backward kernel.
        choices = [c for c in kind.choices if c != "uncentred" or hasattr(op, "axis")]
        return replace(op, **{f.name: choice(label, f.name, choices, now, look="menu", help=doc)})
    offers = list(filter(fits, SUGGESTED.get(f.name, "").split()))
    hint = f"{doc}. Choose, or type {kind.fits}."
    return entry(label, f.name, to_text(now), changed, suggestions=offers, help=hint)
