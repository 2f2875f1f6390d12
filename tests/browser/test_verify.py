"""The Verify page, from dropped files to a named cause."""

import json
import re
import shlex
import shutil
import zipfile

import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from normviz import LayerNorm, MaxPool, Report, RMSNorm
from normviz.cli import main
from tests.verification.ports import BF16

X = np.random.default_rng(0).normal(size=(6, 20)).astype(np.float32)


def output(op, x=X, **arrays):
    return op.forward(x, **arrays, backend="reference")["y"].astype(x.dtype)


@pytest.fixture
def drop(app, tmp_path, monkeypatch):
    """drop({name: array}) saves each file in the current folder, and drops them on the page."""
    monkeypatch.chdir(tmp_path)

    def save_and_drop(arrays):
        for name, array in arrays.items():
            save = {"npy": np.save, "csv": np.savetxt, "bin": lambda path, a: a.tofile(path)}
            save[name[-3:]](name, array)
        return app.upload("files", *(tmp_path / name for name in arrays))

    return save_and_drop


def remove(app, name):
    app.act(app.page.get_by_role("button", name=f"Remove {name}").click)


def give_role(app, label, role):
    menu = app.page.get_by_test_id("stSelectbox").filter(has_text=label)
    menu.get_by_role("combobox").click()
    app.act(app.page.get_by_role("option", name=role, exact=True).click)


def download(app, label):
    with app.page.expect_download() as started:
        app.page.get_by_role("button", name=label, exact=True).click()
    return started.value.path()


def shown_code(app):
    return app.page.get_by_test_id("stCode").locator("code").all_text_contents()


def test_an_example_shows_its_cause_and_downloads_its_report(app):
    app.open("verify", example="pool")
    assert "leaves the padding out of the divisor" in app.text()
    assert re.search(r"the port [\d.]+, numba [\d.]+", app.text())
    assert app.figure("map").is_visible()
    saved = download(app, "JSON").read_bytes()
    assert (
        Report.from_json(saved).causes[0].id == json.loads(saved)["causes"][0]["id"] == "pad-count"
    )


def test_roles_can_be_corrected_and_outlast_a_reload(app, drop):
    arrays = {"ln_input.npy": X, "__beta__.npy": X[0]}
    arrays["metal_out.npy"] = output(LayerNorm(eps=1e-3), weight=X[0])
    app.open("verify")
    drop(arrays)
    assert "until you choose the op" in app.text() and "atch:" not in app.text()
    app.choose("op", "Layer norm")
    assert "bias=__beta__.npy" in app.text()
    give_role(app, "__beta__.npy", "weight")
    assert "0.001 (the default in Keras 3)" in app.text()
    app.choose("eps", "0.001").reload()
    drop(arrays)
    assert "Match: y is within rounding" in app.text()
    assert "x=ln_input.npy weight=__beta__.npy y=metal_out.npy --set eps=0.001" in app.text()


def test_no_verdict_is_stale_or_hides_a_file(app, drop):
    app.open("verify", op="layer_norm")
    drop({"x.npy": X, "out.csv": output(LayerNorm())})
    assert "Match:" in app.text()
    drop({"out.csv": 2 * output(LayerNorm())})
    assert "Mismatch:" in app.text()
    drop({"expected_output.npy": output(LayerNorm())})
    assert "atch:" not in app.text() and "each array has a role: expected_output" in app.text()
    app.act(app.page.get_by_role("button", name="Leave out").click)
    left_out = "Left out of this verdict: expected_output.npy"
    assert "Mismatch:" in app.text() and left_out in app.text()
    saved = download(app, "Report").read_text("utf-8")
    assert left_out in saved and "normviz verify layer_norm x=x.npy y=out.csv" in saved


def pick(app, path):
    with app.page.expect_file_chooser() as chooser:
        app.page.get_by_role("button", name="Add files").click()
    app.act(lambda: chooser.value.set_files(path))


def drag(app, path):
    box = app.page.get_by_test_id("stFileUploaderDropzone").bounding_box()
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    event = {"x": box["x"] + box["width"] - 20, "y": box["y"] + 20, "data": data}
    chromium = app.context.new_cdp_session(app.page)
    for kind in ("dragEnter", "dragOver"):
        chromium.send("Input.dispatchDragEvent", event | {"type": kind})
    app.act(lambda: chromium.send("Input.dispatchDragEvent", event | {"type": "drop"}))


def listed(app):
    return app.page.get_by_test_id("stFileChipName").all_inner_texts()


def test_a_rewritten_file_replaces_the_old_one_for_good_however_it_is_given(app, drop, tmp_path):
    y = tmp_path / "y.npy"
    app.open("verify", op="layer_norm")
    drop({"x.npy": X})
    drop({"y.npy": output(LayerNorm())})
    for give in (lambda app, path: app.upload("files", path), pick, drag):
        for factor, verdict in ((2, "Mismatch:"), (1, "Match:")):
            np.save(y, factor * output(LayerNorm()))
            give(app, y)
            assert verdict in app.text() and listed(app) == ["x.npy", "y.npy"]
    remove(app, "y.npy")
    assert "atch:" not in app.text() and listed(app) == ["x.npy"]


def test_there_is_no_verdict_while_a_listed_file_has_not_arrived(app, drop):
    app.open("verify", op="layer_norm")
    drop({"x.npy": X, "y.npy": output(LayerNorm())})
    verdict, held = app.page.get_by_text("atch: y is"), []
    app.page.route("**/upload_file/**", lambda route: held.append(route))

    def send(name, array):
        np.save(name, array)
        with app.page.expect_request(lambda request: request.method == "PUT"):
            app.page.locator("input[type=file]").set_input_files(name)
        expect(verdict).to_be_hidden()
        return held.pop([route.request.method for route in held].index("PUT"))

    send("mean.npy", X.mean(1)).abort()
    expect(app.page.get_by_role("button", name="Remove mean.npy")).to_be_visible()
    expect(verdict).to_be_hidden()
    app.page.get_by_role("button", name="Remove mean.npy").click()
    expect(verdict).to_be_visible()
    app.act(send("y.npy", 2 * output(LayerNorm())).continue_)
    assert "Mismatch:" in app.text()


def test_settings_outlast_files_errors_and_other_views(app, drop):
    x = X.reshape(1, 2, 6, 10)
    app.open("verify", v="1", op="max_pool", stride="2", padding="1")  # a link of format 1
    drop({"x.npy": x, "y.npy": output(MaxPool(3, 2, 1), x)})
    assert "until kernel has been chosen" in app.text() and "could not be read" not in app.text()
    app.choose("kernel", "3")
    remove(app, "x.npy")
    drop({"x.bin": x})
    assert "state its shape and dtype" in app.text()
    remove(app, "x.bin")
    app.choose("source", "An example")
    drop({"x.npy": x})
    assert "Match:" in app.text() and "MaxPool(kernel=3, stride=2, padding=1)" in app.text()


def test_the_command_and_the_python_do_what_the_page_did(app, drop, capsys):
    x, weight = X.astype(np.float16), X[0]
    y = output(RMSNorm(eps=2**-23, clamp=(0, np.inf)), x, weight=weight)
    settings = {"op": "rms_norm", "preset": "pytorch", "clamp": "(0,inf)", "header": "True"}
    app.open("verify", shape="6,20", dtype="float16", dtypes="weight=float32", **settings)
    drop({"x.bin": x, "gamma.bin": weight, "y.bin": y})
    assert "Match:" in app.text()
    app.page.get_by_text("In Python").click()
    command, program = shown_code(app)
    assert "--header" not in command
    result = CliRunner().invoke(main, shlex.split(command)[1:])
    exec(program, {})
    assert result.exit_code == 0 and result.stdout == capsys.readouterr().out


def test_a_file_that_needs_a_hint_unfolds_the_hints(app, drop):
    x = X.astype(BF16)
    app.open("verify", op="layer_norm")
    drop({"x.npy": x, "y.npy": output(LayerNorm(), x)})
    expect(app.control("dtype")).to_be_visible()
    assert "Match:" in app.choose("dtype", "bfloat16").text()


def test_pasted_tensors(app):
    app.open("verify", op="layer_norm")
    app.page.get_by_text("Or paste tensors").click()
    box = app.page.locator(".st-key-pasted textarea")
    box.fill(f"x = {X!r}\noutput: {output(LayerNorm(eps=1e-3))}")
    app.act(box.blur)
    assert "0.001 (the default in Keras 3)" in app.text()


def test_probes_leave_as_a_zip_and_come_back(app, tmp_path):
    app.open("verify", source="probes", op="layer_norm", probe_shape="4,20", without_bias="True")
    app.act(app.page.get_by_role("button", name="Write the probes").click)
    zipfile.ZipFile(download(app, "probes.zip")).extractall(tmp_path)
    back = tmp_path / "back.zip"
    for folder in (path.parent for path in tmp_path.glob("probes/*/x.npy")):
        x, weight = (np.load(folder / f"{name}.npy") for name in ("x", "weight"))
        np.save(folder / "y.npy", output(LayerNorm(eps=1e-3), x, weight=weight))
    (folder / "out.bin").write_bytes(b"stray")
    shutil.make_archive(back.with_suffix(""), "zip", tmp_path, "probes")
    app.upload("files", back)
    assert "Mismatch:" in app.text() and "Keras" in app.text()
    assert f"Left out of this verdict: '{folder.name}/out.bin'." in app.text()
    assert app.parameters["op"] == "layer_norm" and not app.control("op").is_visible()


def test_rstd_by_name_and_an_allowed_mistake(app, drop):
    rstd = 1 / np.sqrt(X.var(1) + np.float32(1e-3))
    app.open("verify", op="layer_norm")
    drop({"x.npy": X, "y.npy": output(LayerNorm(eps=1e-3)), "inv_std.npy": rstd})
    assert "Mismatch:" in app.text() and "rstd=inv_std.npy" in app.text()
    app.page.locator(".st-key-allow").get_by_role("combobox").click()
    app.page.keyboard.type("eps-value")
    app.act(app.page.get_by_role("option", name="eps-value").click)
    assert "Mismatch:" not in app.text() and "--allow eps-value" in app.text()
    assert app.parameters["allow"] == "eps-value"
