"""`normviz verify` and `normviz probe`, as a user runs them."""

import errno
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from normviz import InstanceNorm, LayerNorm, files
from normviz.cli import main
from tests.verification.ports import BF16

STORED = Path(__file__).parents[1] / "verification" / "stored"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def normviz(line):
    return CliRunner().invoke(main, line.split())


def run_port(folder, port):
    """As a C program would: raw files, and the manifest for their shapes and pitches."""
    for name, probe in json.loads(Path(folder, "manifest.json").read_text())["probes"].items():
        x, weight, bias = (np.fromfile(f"{folder}/{name}/{n}.bin", "<f4") for n in probe["inputs"])
        shape = probe["inputs"]["x"]["shape"]
        pitch = probe["inputs"]["x"].get("pitch", 4 * shape[-1]) // 4
        y = np.zeros_like(x)
        result = InstanceNorm().forward(
            port(x, shape, pitch), weight=weight, bias=bias, backend="reference"
        )
        port(y, shape, pitch)[...] = result["y"]
        y.tofile(f"{folder}/{name}/y.bin")


def strided(memory, shape, pitch):
    return memory.reshape(*shape[:-1], pitch)[..., : shape[-1]]


def dense(memory, shape, pitch):
    return memory[: np.prod(shape)].reshape(shape)


def test_a_mismatch_names_its_cause_in_text_json_and_html():
    x = np.random.default_rng(0).normal(size=(4, 9)).astype(np.float32)
    np.savez("case.npz", x=x)
    np.float32(LayerNorm(eps=1e-3).forward(x, backend="reference")["y"]).tofile("out.bin")
    line = "verify layer_norm case.npz y=out.bin --dtype float32"
    result = normviz(f"{line} --html r.html")
    assert result.exit_code == 1
    assert "Keras" in result.output
    assert "Keras" in Path("r.html").read_text("utf-8")
    saved = normviz(f"{line} --json").stdout
    assert json.loads(saved)["causes"][0]["fitted"] == {"eps": 0.001}
    Path("r.json").write_text(saved)
    assert normviz("verify r.json").output == result.output
    assert normviz(f"{line} --set eps=1e-3").exit_code == 0


@pytest.mark.parametrize("reading", [strided, dense])
def test_a_port_may_save_the_padded_probe_with_no_padding(reading):
    normviz("probe instance_norm -o p --shape 2,3,5,7")
    run_port("p", reading)
    x = json.loads(Path("p/manifest.json").read_text())["probes"]["padded"]["inputs"]["x"]
    y = reading(np.fromfile("p/padded/y.bin", "<f4"), x["shape"], x["pitch"] // 4)
    y.tofile("p/padded/y.bin")
    result = normviz("verify p")
    assert result.exit_code == (reading is dense)
    assert ("y off: row-padding" in result.output) == (reading is dense)
    assert normviz("verify p --allow row-padding").exit_code == 0


def test_a_tie_writes_a_separating_input():
    np.savez("case.npz", x=np.float32([[1, 0, 0, 0]]), y=np.float32([[3, -1, -1, -1]]) / 2.00004)
    assert normviz("verify layer_norm case.npz --separate more.npz").exit_code == 1
    assert np.load("more.npz")["x"].shape == (1, 4)


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("verify layer_norm x.npy", "no output to check"),
        ("verify layer_norm x.npy out=x.npy", "no array 'out'"),
        ("verify layer_norm x.npy y=x.npy --html x.npy", "also an input"),
        ("verify layer_norm", "no FILE"),
        ("verify x.npy", "name the op first"),
        ("verify .", "no manifest.json"),
        ("probe layer_norm -o .", "not an empty folder"),
        ("probe layer_norm --without x -o p", "can do without weight, bias"),
        ("probe layer_norm --shape 0,3 -o p", "a probe needs"),
        ("probe fold_batch_norm --backward -o p", "no backward pass"),
    ],
)
def test_what_cannot_be_done_exits_with_2(line, says):
    np.save("x.npy", np.ones((2, 2), np.float32))
    result = normviz(line)
    assert result.exit_code == 2
    assert says in result.output


def test_probes_from_writing_to_verdict():
    assert normviz("probe instance_norm -o p").exit_code == 0
    result = normviz("verify p")
    assert (result.exit_code, result.output.count("MISSING y")) == (2, 8)
    run_port("p", strided)
    result = normviz("verify p --json")
    assert result.exit_code == 0
    assert json.loads(result.stdout)["blind_spots"] == ["gradient-term-missing", "var-holds-rstd"]
    Path("p/faint/y.bin").unlink()
    assert normviz("verify p").exit_code == 2
    run_port("p", dense)
    result = normviz("verify p --json --html r.html")
    assert result.exit_code == 1
    assert [cause["id"] for cause in json.loads(result.stdout)["causes"]] == ["row-padding"]
    Path("r.json").write_text(result.stdout)
    assert normviz("verify r.json").output == normviz("verify p").output


def test_a_stored_folder_still_opens():
    result = normviz(f"verify {shutil.copytree(STORED / 'probes-1', 'p')} --json")
    report = json.loads(result.stdout)
    assert (report["missing"], report["causes"][0]["id"]) == ({}, "weight-offset")


def test_a_changed_folder_is_refused():
    shutil.copytree(STORED / "probes-1", "p")
    shutil.copy("p/mixed/y.npy", "p/mixed/x.npy")
    assert "has changed" in normviz("verify p").output
    manifest = Path("p/manifest.json")
    manifest.write_text(manifest.read_text().replace('"mixed"', '"../mixed"'))
    assert "damaged" in normviz("verify p").output


@pytest.mark.parametrize(
    "line",
    [
        "verify layer_norm --html weight.npy x.npy y.npy",  # as the shell expands --html *.npy
        "verify p --html p/manifest.json",
        "verify layer_norm x.npy y.npy --html index.html",
        "verify layer_norm --separate case.npz x.npy y.npy",
        "run layer_norm -o weight.npy x.npy",
        "run layer_norm -o case.npz x.npy",
        "run layer_norm -o y.npy x.npy",  # a port's output, which looks just like ours
        "run layer_norm -o port.npz x.npy",
        "run layer_norm -o port.safetensors x.npy",
        "run layer_norm -o grown.npz x.npy",
        "run layer_norm -o tie.npy x.npy",
        "verify layer_norm --separate inputs.npz x.npy y.npy",
        "model model.onnx --html x.npy",
        "bench layer_norm -o weight.csv",
        "bench layer_norm -o p/manifest.json",
    ],
)
def test_no_option_replaces_what_a_user_has(line):
    x = np.float32([[1, 2, 4]])
    for name, array in {"x": x, "y": x, "weight": x[0]}.items():
        np.save(name, array)
    np.savez("case.npz", x=x, y=x)
    np.savez("inputs.npz", x=x)
    files.write("port.safetensors", {"y": x})
    np.savez("port.npz", y=x)
    files.write("tie.npy", {"x": x}, signer="verify")
    files.write("grown.npz", {"y": x}, signer="run")
    with zipfile.ZipFile("grown.npz", "a") as archive:
        archive.write("x.npy")
    np.savetxt("weight.csv", x)
    Path("index.html").write_text("<!doctype html><title>Mine</title>")
    shutil.copytree(STORED / "probes-1", "p")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    result = normviz(line)
    assert result.exit_code == 2 and "would be lost" in result.stderr
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize("name", ["x.npy", "out.npz", "out.safetensors"])
def test_run_replaces_its_own_result(name):
    np.save("in.npy", np.float32([[-1, 1]]))
    for eps, y in ((3, 0.5), (15, 0.25)):
        line = f"run layer_norm x=in.npy --backend reference --set eps={eps} -o {name}"
        assert normviz(line).exit_code == 0
        assert files.read(name).get("y", files.read(name).get("x")).tolist() == [[-y, y]]


def test_a_signed_npy_file_differs_from_numpys_only_in_its_spaces():
    np.save("plain.npy", x := np.float32([[1, 2, 4]]))
    files.write("signed.npy", {"y": x}, signer="verify")
    plain, signed = Path("plain.npy").read_bytes(), Path("signed.npy").read_bytes()
    assert len(plain) == len(signed) and plain.replace(b" ", b"") == signed.replace(b" ", b"")
    assert files.signed_by("verify")(Path("signed.npy"))


def test_an_interrupted_bench_keeps_the_earlier_results(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("normviz.bench.harness.Harness.measure", interrupt)
    Path("times.csv").write_text(earlier := "study,case,median\nops,layer_norm,1\n")
    assert normviz("bench layer_norm --runner numba -o times.csv").exit_code == 130
    assert Path("times.csv").read_text() == earlier


def test_a_command_can_be_repeated_and_says_what_it_skipped():
    Path("x.csv").write_text("u,v,w\n1.5,2,4\n")
    for _ in range(2):
        result = normviz("run layer_norm x.csv --backend reference -o y.npy")
        assert result.stderr == "Skipped in x.csv: line 1 ('u,v,w'), above the numbers.\n"
        assert normviz("verify layer_norm x.csv y.npy --html r.html").exit_code == 0


def test_a_full_disk_leaves_no_half_written_probes(monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr("os.fsync", fail)
        assert "No space left" in normviz("probe instance_norm -o -p").stderr
    assert not list(Path().iterdir())
    assert "normviz verify ./-p" in normviz("probe instance_norm -o -p").stdout


def test_a_16_bit_port_may_save_its_parameter_gradients_as_bits():
    normviz("probe layer_norm --dtype bfloat16 --backward --shape 6,77 -o probes")
    for folder in (path.parent for path in Path("probes").glob("*/x.npy")):
        names = ("x", "weight", "bias", "dy")
        inputs = {name: np.load(folder / f"{name}.npy").view(BF16) for name in names}
        outputs = LayerNorm().backward(**inputs, backend="reference")
        del inputs["dy"]
        outputs["y"] = LayerNorm().forward(**inputs, backend="reference")["y"]
        for name, values in outputs.items():
            np.save(folder / f"{name}.npy", values.astype(BF16).view(np.uint16))
    result = normviz("verify probes")
    assert result.exit_code == 0 and "dweight and dbias right" in result.output
