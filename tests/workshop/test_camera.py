import io

import numpy as np
from PIL import ExifTags, Image

from normviz.ui.camera import shrunk


def saved(size, kind="jpeg"):
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6  # held upright
    Image.new("RGB", size, (255, 128, 0)).save(file, kind, exif=exif)
    return np.frombuffer(file.getvalue(), np.uint8)


def test_a_phones_photo_fits_a_class_and_stands_upright():
    x = shrunk(saved((4032, 3024)), 2**20)
    assert 0.99 * 2**20 < x.size <= 2**20 and x.shape[2] > x.shape[3]
    np.testing.assert_allclose(x.mean((0, 2, 3)), [1, 0.5, 0], atol=0.02)


def test_other_files_are_left_to_the_reader():
    for file in (saved((400, 300)), saved((800, 800), "png"), saved((800, 800))[:2000]):
        assert shrunk(file, 2**20) is None
