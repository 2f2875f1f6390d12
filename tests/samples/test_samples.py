import numpy as np
import pytest

import normviz
from normviz import files, samples


@pytest.mark.parametrize("name", samples.PHOTOS)
def test_a_photo_is_what_uploading_it_gives(name):
    x = samples.photo(name)
    assert x.shape == (1, 3, 256, 320) and x.flags.c_contiguous and 0.05 < x.std() < 0.5
    np.testing.assert_array_equal(x, files.read_array(samples.photo_path(name)), strict=True)


def test_resnet18_keeps_its_dead_channels_and_folds():
    arrays = samples.resnet18()
    four_of_the_least_float = arrays["running_var"].view(np.uint32) == 4
    assert np.flatnonzero(four_of_the_least_float).tolist() == [11, 39, 47, 52, 60]
    folded = normviz.FoldBatchNorm().forward(**arrays, backend="reference")
    assert folded["folded_weight"].shape == (64, 3, 7, 7)


def test_distilgpt2_shows_its_outlier_features():
    tokens, x, weight, bias = samples.distilgpt2()
    assert x.shape == (len(tokens), 768) and weight.shape == bias.shape == (768,)
    assert np.abs(x[:, 447]).min() > 10 * np.median(np.abs(x))


def test_samples_are_small_and_credited():
    data = [path for path in samples.FOLDER.iterdir() if path.suffix in (".png", ".npz")]
    credits = (samples.FOLDER / "CREDITS.md").read_text(encoding="utf-8")
    assert len(data) == 5 and all(path.name in credits for path in data)
    assert sum(path.stat().st_size for path in data) < 3_000_000
