"""A phone's photo has far more cells than a page takes. As a lesson's example, it can shrink."""

import io
from math import sqrt

import numpy as np
from PIL import Image, ImageOps

from normviz.geometry.storage import Array
from normviz.ui import host
from normviz.ui.cache import cached

MOST_PIXELS = 65_000_000
FITTED_CELLS = 2**20


@cached
def shrunk(file: Array, most_cells: int) -> Array | None:
    """A JPEG with too many cells, as a smaller (1, 3, H, W). Other files are the reader's."""
    try:
        picture = Image.open(io.BytesIO(file.tobytes()), formats=["JPEG"])
        pixels = picture.width * picture.height
        if not most_cells / 3 < pixels <= MOST_PIXELS:
            return None
        scale = sqrt(min(most_cells, FITTED_CELLS) / 3 / pixels)
        with host.current.turn("Shrinking a photo"):
            picture.thumbnail((int(picture.width * scale) or 1, int(picture.height * scale) or 1))
    except (OSError, Image.DecompressionBombError):
        return None
    upright = np.asarray(ImageOps.exif_transpose(picture).convert("RGB"))
    return np.divide(upright.transpose(2, 0, 1)[None], 255, dtype=np.float32, order="C")
