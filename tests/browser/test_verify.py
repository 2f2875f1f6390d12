"""The Verify page, from dropped files to a named cause."""

import json
import re

import numpy as np

from normviz import LayerNorm, Report


def test_an_example_shows_its_cause_and_downloads_its_report(app):
    app.open("verify", example="pool")
    assert "leaves the padding out of the divisor" in app.text()
    assert re.search(r"the port [\d.]+, numba [\d.]+", app.text())
    assert app.figure("map").is_visible()
    with app.page.expect_download() as download:
        app.page.get_by_role("button", name="JSON").click()
    saved = download.value.path().read_bytes()
    assert (
        Report.from_json(saved).causes[0].id == json.loads(saved)["causes"][0]["id"] == "pad-count"
    )


def test_dropped_files_get_roles_that_can_be_corrected(app, tmp_path):
    x, w = np.split(np.random.default_rng(0).normal(size=(7, 20)).astype(np.float32), [6])
    y = LayerNorm(eps=1e-3).forward(x, weight=w[0], backend="reference")["y"].astype(np.float32)
    arrays = {"ln_input.npy": x, "__beta__.npy": w[0], "metal_out.npy": y}
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    app.open("verify").upload("files", *(tmp_path / name for name in arrays))
    app.page.get_by_text("bias=__beta__.npy").wait_for()
    menu = app.page.get_by_test_id("stSelectbox").filter(has_text="__beta__.npy")
    menu.get_by_role("combobox").click()
    app.act(app.page.get_by_role("option", name="weight", exact=True).click)
    assert "0.001 (the default in Keras 3)" in app.text()
    app.choose("eps", "0.001")
    assert "Match: y is within rounding" in app.text()
    assert "x=ln_input.npy weight=__beta__.npy y=metal_out.npy --set eps=0.001" in app.text()
