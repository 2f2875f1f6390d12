import re
import sys
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.browser.conftest import SERVE


def test_a_deep_link_opens_and_outlasts_a_refresh_and_a_restart(visit, start_server, tmp_path):
    app = visit(server := start_server()).open("pooling-windows", kernel=2, pool="mean")
    assert "could not be read (pool=mean)" in app.text()
    assert app.parameters == {"v": "1", "kernel": "2"}

    entries = app.page.evaluate("history.length")
    app.choose("pool", "average").slide("padding", 1)
    caption = app.board("reach").point(3)
    app.step("reach").evaluate("step => step.scrollIntoView()")
    app.page.wait_for_url(lambda url: "step=reach" in url and "reach=3" in url)
    assert app.page.evaluate("history.length") == entries

    app.reload()
    expect(app.step("reach").get_by_role("heading")).to_be_in_viewport()
    assert app.parameters == {"v": "1", "pool": "average", "kernel": "2", "padding": "2"}
    assert app.board("reach").caption == caption and "could not be read" not in app.text()

    np.save(x := tmp_path / "x.npy", np.ones((2, 6)))
    other = visit(server).open("verify").upload("files", x)
    server.stop()
    app.act(lambda: start_server([sys.executable, "-c", SERVE.replace("0", str(server.port))]))
    expect(other.page.get_by_text("Drop or paste the op's inputs")).to_be_visible(timeout=60_000)
    expect(other.page.get_by_test_id("stFileChip")).to_have_count(0)  # the server has lost it
    assert app.choose("pool", "max").parameters == {"v": "1", "kernel": "2", "padding": "2"}


def test_a_link_keeps_its_step_even_if_the_page_script_loads_late(app):
    held = []
    app.page.route(re.compile(r"/Html\.[^/]*\.js"), lambda route: held.append(route))
    app.page.goto(f"{app.url}/pooling-windows?v=1#step=4")
    app.page.wait_for_url(lambda url: "?" not in url and "#" not in url, timeout=90_000)
    app.step("ceil-mode").wait_for()
    held[0].continue_()
    expect(app.board("ceil").root).to_be_in_viewport(timeout=30_000)


def test_start_leads_to_the_playground_and_back(app, opencl):
    app.open().choose("op", "Max pool")
    assert app.figure("photo").locator("image").count() == 3 and app.text().count("matches") == 2
    app.act(app.page.get_by_role("link", name="Open the Playground").click)
    assert "MaxPool(kernel=2)" in app.text() and "y[64, 80] = max(" in app.board("window").caption

    for name, part in (("planes", app.figure("planes")), ("window", app.board("window").root)):
        for kind in ("SVG", "PNG"):
            with app.page.expect_download() as saved:
                part.get_by_role("button", name=f"Download as {kind}").click()
            if kind == "SVG":
                assert "Input" in "".join(
                    ElementTree.parse(saved.value.path()).getroot().itertext()
                )
            else:
                assert np.asarray(Image.open(saved.value.path())).std() > 10, name

    app.type("kernel", "999")
    assert "spans 999 elements" in app.text() and "MaxPool(kernel=2)" in app.text()
    app.act(app.page.go_back)
    assert app.parameters == {"v": "1", "op": "max_pool"} and "8 × 8 window" in app.text()


def test_an_upload_is_run_kept_private_and_named_as_text(app, visit, server, tmp_path):
    name = "**b** :red[c] :smile: ![i](x) $m$ `k` <u>t -> www.a.invalid a@b.invalid"
    np.savez(tmp_path / "case.npz", x=np.ones((1, 2, 5, 7), np.float16), **{name: np.ones(1)})
    app.open("playground", input="own").upload("tensor", tmp_path / "case.npz")
    assert "float16[1, 2, 5, 7]" in app.text() and f"{name} in case.npz." in app.text()
    assert not app.page.get_by_test_id("stMain").locator('a[href*="invalid"]').count()

    other = visit(server).open("playground", **app.parameters)
    assert "Choose a file" in other.text() and "case.npz" not in other.text()
    exif = Image.Exif()
    exif[0x0112] = 6  # a phone held upright
    Image.new("RGB", (4000, 3000), "teal").save(tmp_path / "camera.jpg", exif=exif)
    other.upload("tensor", tmp_path / "camera.jpg")
    expect(other.page.get_by_text("float32[1, 3, 500, 375]")).to_be_visible(timeout=60_000)
    (tmp_path / "torn.png").write_bytes(b"\x89PNG")
    assert "torn.png:" in other.upload("tensor", tmp_path / "torn.png").text()


def test_the_playground_gathers_files_and_keeps_them_and_its_controls(app, tmp_path):
    x, weight = tmp_path / "x.npy", tmp_path / "ln_gamma.npy"
    np.save(x, np.arange(12, dtype=np.float32).reshape(2, 6))
    np.save(weight, np.full(6, 3, np.float32))
    app.open("playground", op="layer_norm", input="own", eps=0.1, view="export")
    app.upload("tensor", x).upload("tensor", weight)
    assert "eps=0.1) on float32[2, 6]. weight is ln_gamma.npy" in app.text()

    app.choose("input", "Random numbers").choose("input", "Your own file…")
    assert "Still using x.npy, ln_gamma.npy" in app.text()
    x.write_bytes(b"torn")
    assert "eps=0.1" not in app.upload("tensor", x).text()
    np.save(x, np.ones((5, 6), np.float32).cumsum(1))
    assert "eps=0.1) on float32[5, 6]. weight is" in app.upload("tensor", x).text()
    with app.page.expect_download() as saved:
        app.page.get_by_role("button", name="numba's result").click()
    expected = 3 * (np.arange(6) - 2.5) / np.sqrt(35 / 12 + 0.1)
    np.testing.assert_allclose(np.load(saved.value.path())["y"][4], expected, rtol=1e-6)


def test_the_keyboard_alone_finds_its_way_and_a_narrow_window_fits(app):
    page, main = app.page, app.page.get_by_test_id("stMain")
    card = app.open().page.get_by_test_id("stMain").get_by_role("link", name="Glossary")
    card.focus()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Tab")
    outlined = "a => [...document.querySelectorAll('div')].some(d => d.contains(a) && getComputedStyle(d).outlineStyle == 'solid')"  # noqa: E501
    assert card.evaluate(outlined)
    app.act(lambda: page.keyboard.press("Enter"))
    for _ in range(2):
        page.keyboard.press("PageDown")
        page.wait_for_timeout(300)
    page.wait_for_url("**#step=words")
    page.get_by_test_id("stSkipToContent").press("Enter")
    expect(main).to_be_focused()
    assert page.url.endswith("#step=words")

    app.open("playground")
    app.act(lambda: page.set_viewport_size({"width": 360, "height": 780}))
    assert "Input and parameters" in app.text()
    assert main.evaluate("main => main.scrollWidth <= main.clientWidth")
