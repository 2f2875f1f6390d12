"""A wheel, built from the source archive as pip would, holds everything and runs anywhere."""

import os
import subprocess
import sys
import zipfile
from http.client import HTTPConnection
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from normviz.cli import main
from tests.browser.driver import Server

ROOT = Path(__file__).resolve().parents[1]

DRAW_THE_FIRST_PAGE = """
import sys
from pathlib import Path
from streamlit.testing.v1 import AppTest
from normviz import paths

assert paths.ROOT == Path(sys.argv[1], "normviz", "_bundle").resolve(), paths.ROOT
app = AppTest.from_string("from normviz.ui import site; site.main()", default_timeout=240).run()
assert not app.exception and not app.error, (app.exception, app.error)
assert app.get("plotly_chart")
"""


def python(*arguments, cwd, **variables):
    command, env = [sys.executable, *map(str, arguments)], os.environ | variables
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The wheel's files, where an installer puts them. The dependencies are this Python's."""
    folder = tmp_path_factory.mktemp("wheel")
    python("-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=ROOT)
    python("-m", "tarfile", "-e", next(folder.glob("*.tar.gz")), folder / "source", cwd=folder)
    python(
        "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=next(folder.glob("source/*"))
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def files_in(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in paths if not {"__pycache__", ".DS_Store"} & set(path.parts)}


def test_the_wheel_is_one_package_with_all_that_the_app_needs(site):
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["normviz"]
    bundled = {Path("app.py")} | {
        folder / path
        for folder in map(Path, ("pages", "kernels", ".streamlit"))
        for path in files_in(ROOT / folder)
    }
    assert files_in(site / "normviz") == files_in(ROOT / "normviz") | {
        "_bundle" / p for p in bundled
    }


def test_the_wheel_declares_the_command_and_the_requirements(site):
    [wheel] = distributions(path=[str(site)])
    assert wheel.entry_points["normviz"].load() is main
    lines = (ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines()
    listed = {Requirement(text).name for line in lines if (text := line.partition("#")[0].strip())}
    needed = {Requirement(text).name for text in wheel.requires if "extra ==" not in text}
    assert set(map(canonicalize_name, listed)) == set(map(canonicalize_name, needed))


def test_the_wheel_serves_the_app_outside_the_checkout(site, tmp_path):
    command = [sys.executable, "-m", "normviz", "--port", "0", "--no-browser"]
    with Server(command, tmp_path, {"PYTHONPATH": str(site)}) as server:
        connection = HTTPConnection("127.0.0.1", server.port, timeout=60)
        connection.request("GET", "/")
        assert connection.getresponse().status == 200
        connection.close()
    python("-c", DRAW_THE_FIRST_PAGE, site, cwd=tmp_path, PYTHONPATH=str(site))


def test_the_wheel_builds_its_own_kernels(site, tmp_path, opencl):
    photo = site / "normviz" / "samples" / "cat.png"
    command = ["run", "instance_norm", f"x={photo}", "--backend", "opencl", "-o", "out.npz"]
    assert opencl.name in python("-m", "normviz", *command, cwd=tmp_path, PYTHONPATH=str(site))
