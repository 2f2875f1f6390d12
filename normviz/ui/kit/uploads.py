"""A sample, or the visitor's own file. An upload lives in that visitor's session and no other."""

import io
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import streamlit as st
from PIL import Image, ImageOps
from streamlit.typing import UploadedFile

from normviz import files, samples
from normviz.errors import InputError
from normviz.geometry.arrays import Array, Arrays, float_array
from normviz.ops.arguments import check_shape
from normviz.ui.kit import policy
from normviz.ui.kit.cache import cached, remembered
from normviz.ui.kit.controls import choice
from normviz.ui.kit.own_files import own_files

OWN = "own"
NO_HINTS = files.Hints()
photo, sentence = cached(samples.photo), cached(samples.distilgpt2)
LONGEST_SIDE = 512  # of a picture on a page: four channels of it still fit a workshop's limit
PICTURE_CHANNELS = (1, 3, 4)
DARKEST_WHITE = 32  # an array with no value this large is no 8-bit picture
MOST_ROWS, MOST_FEATURES = 64, 16_384


def read_upload(
    file: UploadedFile, hints: files.Hints = NO_HINTS, to_verify: bool = False
) -> Arrays:
    """The arrays in an upload, within the host's limits."""
    read = partial(files.read, file.getvalue(), file.name, hints=hints, limits=limits(to_verify))
    return remembered((file.file_id, hints), read)  # the id is random: nobody else can name it


def read_to_show(file: UploadedFile) -> Arrays:
    """The same, but a large picture is made smaller, and says so."""
    if not files.is_picture(file.name):
        return read_upload(file)
    arrays, note = remembered(file.file_id, partial(reduced, file.getvalue(), file.name, limits()))
    if note:
        st.caption(note)
    return arrays


def reduced(data: bytes, name: str, most: files.Limits) -> tuple[Arrays, str]:
    """A picture at a size that a page can draw, and a note of what was changed."""
    roomy = replace(most, cells=8 * most.cells, unpacked_bytes=32 * most.cells)
    draft = _draft(data)
    ((stem, x),) = files.read(draft or data, name, limits=roomy).items()
    x, notes = _on_white(x)
    _, C, H, W = x.shape
    dy, dx = (min(-(-max(H, W) // LONGEST_SIDE), n) for n in (H, W))
    blocks = x[..., : H - H % dy, : W - W % dx].reshape(1, C, H // dy, dy, W // dx, dx)
    if draft or dy * dx > 1:
        notes.append(f"The picture was reduced to {H // dy} × {W // dx}.")
    return {stem: blocks.mean((3, 5))}, " ".join(notes)


def _on_white(x: Array) -> tuple[Array, list[str]]:
    """A picture's second or fourth channel is its opacity. Clear pixels are often stored black."""
    if x.shape[1] not in (2, 4):
        return x, []
    colour, opacity = x[:, :-1], x[:, -1:]
    return colour * opacity + (1 - opacity), ["Its transparent parts were made white."]


def _draft(data: bytes) -> bytes | None:
    """A camera's JPEG, decoded at a fraction of its size: in full it would take 150 MB."""
    # Whatever is wrong with the file, `files.read` will say so.
    with suppress(OSError, ValueError, Image.DecompressionBombError):
        picture = Image.open(io.BytesIO(data), formats=["JPEG"])
        if (longest := max(picture.size)) >= LONGEST_SIDE * 2:
            width, height = (max(n * LONGEST_SIDE // longest, 1) for n in picture.size)
            picture.draft(None, (width, height))
            ImageOps.exif_transpose(picture).save(small := io.BytesIO(), "TIFF")
            return small.getvalue()
    return None


def limits(to_verify: bool = False) -> files.Limits:
    most = policy.current
    elements = most.most_verified_elements if to_verify else most.most_elements
    unpacked = max(most.upload_megabytes * 2**20, 8 * elements)
    return files.Limits(most.upload_megabytes * 2**20, unpacked, elements)


def class_titles(menu: str) -> dict[str, str]:
    """The options that the instructor's files add to `menu`."""
    shared = policy.current.class_files.items()
    return {key: f"Class: {file.name}" for key, file in shared if menu in file.menus}


def class_file(key: str) -> tuple[str, Arrays]:
    """The name and the arrays of the instructor's file that was chosen."""
    file = policy.current.class_files[key]
    if file.note:
        st.caption(file.note)
    return file.name, file.arrays


def pick_photo(key: str = "photo", default: str = "cat", label: str = "Photo") -> Array:
    """A sample photo or the visitor's own picture or array, as (1, C, H, W)."""
    options = {name: name.capitalize() for name in samples.PHOTOS} | class_titles("photos")
    name = choice(label, key, options | {OWN: "Your own file…"}, default, look="menu")
    if name in policy.current.class_files:
        x, note = as_photo(*class_file(name))
    elif name != OWN:
        return photo(name)
    elif chosen := own_files("A picture, or an array shaped (C, H, W)", key, "photo"):
        x, note = as_photo(chosen[0].name, read_to_show(chosen[0]))
    else:
        x, note = photo(default), f"Showing the {default} until you choose a file."
    if note:
        st.caption(note)
    return x


def as_photo(name: str, arrays: Arrays) -> tuple[Array, str]:
    """The first image in the file `name`, as (1, C, H, W), and a note of how it was read."""
    x = arrays.get("x", next(iter(arrays.values())))
    if not 2 <= x.ndim <= 4 or not x.size:
        raise InputError(f"{name} has shape {x.shape}; it must be (H, W) or (C, H, W)")
    notes = []
    if x.ndim > 2 and x.shape[-1] in PICTURE_CHANNELS and x.shape[-3] not in PICTURE_CHANNELS:
        notes.append(f"Its shape {x.shape} was read as having its channels last.")
        x = np.moveaxis(x, -1, -3)
    if x.ndim == 4 and len(x) > 1:
        notes.append(f"Showing the first of its {len(x):,} images.")
    x = x.reshape((1,) * (4 - x.ndim) + x.shape)[:1]
    eight_bit = x.dtype == np.uint8
    x = np.ascontiguousarray(x if x.dtype.kind in "iub" else float_array(name, x), np.float32)
    if eight_bit or (x.min() >= 0 and DARKEST_WHITE <= x.max() <= 255):
        notes.append("Its values lie within 0 to 255, so they were divided by 255.")
        x = x / 255
    return x, " ".join(notes)


def pick_tokens(key: str = "tokens", label: str = "Data") -> samples.Sentence:
    """DistilGPT-2's tokens, or the first rows of the visitor's own array."""
    options = {"gpt2": "DistilGPT-2"} | class_titles("tokens") | {OWN: "Your own file…"}
    name = choice(label, key, options, look="menu")
    if name in policy.current.class_files:
        tokens, note = as_tokens(*class_file(name))
    elif name != OWN:
        return sentence()
    elif chosen := own_files("An array shaped (tokens, features)", key, "tokens"):
        tokens, note = as_tokens(chosen[0].name, read_upload(chosen[0]))
    else:
        tokens, note = sentence(), "Showing DistilGPT-2 until you choose a file."
    if note:
        st.caption(note)
    return tokens


def as_tokens(name: str, arrays: Arrays) -> tuple[samples.Sentence, str]:
    """The first rows in the file `name`, and a note if there are more."""
    x = float_array(name, arrays.get("x", next(iter(arrays.values()))))
    if not x.ndim or not x.size or not 2 <= x.shape[-1] <= MOST_FEATURES:
        raise InputError(
            f"{name} has shape {x.shape}; its last axis needs 2 to {MOST_FEATURES:,} features"
        )
    x = x.reshape(-1, x.shape[-1])
    note = f"Showing the first {MOST_ROWS} of {len(x):,} rows." if len(x) > MOST_ROWS else ""
    x, K = x[:MOST_ROWS].astype(np.float32), x.shape[1]
    affine = {"weight": np.ones(K), "bias": np.zeros(K)} | arrays
    for part in ("weight", "bias"):
        check_shape(part, affine[part], (K,), "one value per feature")
    weight, bias = (affine[part].astype(np.float32) for part in ("weight", "bias"))
    return samples.Sentence(tuple(f"row {i}" for i in range(len(x))), x, weight, bias), note
