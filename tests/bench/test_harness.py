"""The harness checks before it times, and its tables say what it found."""

import csv
import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from normviz import OPS, InputError, LayerNorm, MaxPool
from normviz.bench import backend_runners, clocks, results, studies, workload
from normviz.bench.cases import CASES, HELD_OUT, BenchCase, select
from normviz.bench.harness import Harness, tasks_for
from normviz.bench.results import Measurement, Report, summarise
from normviz.bench.runners import available
from normviz.bench.workload import Task, Workload
from normviz.cli import main
from tests.support import need


def small(case):
    """The case with its channels, and little else."""
    kept = {"nchw": 1, "nhwc": len(case.shape) - 1}.get(getattr(case.op, "layout", ""))
    shape = [min(n, 64 if axis == kept else 9) for axis, n in enumerate(case.shape)]
    return case._replace(shape=tuple(shape))


ONE_OF_EACH = list({repr(case.op): small(case) for case in CASES}.values())


@pytest.fixture(autouse=True)
def small_patches(monkeypatch):
    monkeypatch.setattr(workload, "PATCH", 30)


def test_the_cases_cover_every_op_and_layout():
    assert {case.op.name for case in CASES} == {n for n in OPS if "adaptive" not in n}
    assert len({case.name for case in CASES}) == len(CASES)
    in_nchw, in_nhwc = ({case.op.name for case in select([text])} for text in ("nchw", "nhwc"))
    assert in_nchw == in_nhwc != set()
    assert set(studies.TOUR) <= {case.name for case in CASES}


@pytest.mark.parametrize("task", tasks_for(ONE_OF_EACH, ["float32"], ["forward", "backward"]))
def test_the_check_passes_the_reference_and_sees_one_bad_cell_in_the_last_copy(task):
    t = Workload(task)
    outputs = {name: a.astype(np.float32) for name, a in t.call(backend="reference").items()}
    assert t.check(outputs) == ("ok", "")
    tensor = outputs["dx" if t.backward else t.op.result]
    for damage, grade in (
        (np.abs(tensor).max() / 500, "loose"),
        (1000, "wrong"),
        (np.nan, "wrong"),
    ):
        tensor.flat[-1] += damage
        assert t.check(outputs)[0] == grade


@pytest.mark.parametrize("peer", ["torch", "onnxruntime", "openvino"])
def test_each_peer_is_given_the_same_op(peer):
    need(find_spec(peer), f"the package {peer}")
    harness = Harness(available([peer], None), repeats=0)
    directions = ["forward", "backward"] if peer == "torch" else ["forward"]
    tasks = tasks_for(ONE_OF_EACH, ["float32"], directions)
    rows = [row for task in tasks for row in harness.measure(task) if row.runner == peer]
    assert len(rows) >= len(tasks) - 1  # only PyTorch folds
    assert [row for row in rows if row.check not in ("ok", "loose")] == []


def test_a_wrong_result_is_not_timed(monkeypatch):
    def wrong(t, device):
        yield backend_runners.Attempt(lambda: {"y": t.call()["y"] * np.float32(1.001)}, pytest.fail)

    monkeypatch.setattr(backend_runners, "numba", wrong)
    options = ["--scale", "0.001", "--runner", "numba", "--direction", "forward", "--json"]
    done = CliRunner().invoke(main, ["bench", "short", *options])
    row = json.loads(done.stdout)["results"][-1]
    assert (done.exit_code, row["check"], row["median"]) == (1, "wrong", None)


def test_the_command_prints_json_and_keeps_a_csv(tmp_path, opencl):
    options = ["--runner", "numba", "--runner", "opencl", "--scale", "0.001", "--repeats", "2"]
    path = tmp_path / "times.csv"
    done = CliRunner().invoke(main, ["bench", "short-rows", *options, "--json", "-o", str(path)])
    assert done.exit_code == 0, done.output
    report = Report.from_json(done.stdout)
    assert report.machine["device"] == opencl.name
    timed = [r for r in report.results if r.runner != "copy"]
    assert [(r.direction, r.runner, r.check, r.nbytes) for r in timed] == [
        (direction, runner, "ok", tensors * 160 * 40 * 4)
        for direction, tensors in (("forward", 2), ("backward", 3))
        for runner in ("numba", "opencl")
    ]
    assert all(0 < r.low <= r.median <= r.high and r.floor for r in timed)
    with path.open(newline="") as file:
        assert [float(row["median"]) for row in csv.DictReader(file)] == [
            r.median for r in report.results
        ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["resnit"], "no case has 'resnit'"),
        (["gpt2", "-o", "times.txt"], ".json or .csv"),
        (["--warm", "--runner", "opencl"], "with a warm cache"),
        (["--warm", "--study", "sweep"], "always run cold"),
    ],
)
def test_bad_arguments_get_one_message(arguments, message):
    done = CliRunner().invoke(main, ["bench", *arguments])
    assert done.exit_code == 2
    assert message in done.stderr


def test_held_out_cases_are_listed_on_request_and_share_no_shape_with_the_rest():
    listed = CliRunner().invoke(main, ["bench", "--held-out", "--list"]).stdout
    assert [line.split()[0] for line in listed.splitlines()] == [case.name for case in HELD_OUT]
    assert not {case.shape[1:] for case in HELD_OUT} & {case.shape[1:] for case in CASES}


@pytest.mark.parametrize("cache", ["cold", "warm"])
def test_only_cold_runs_evict_the_cache(cache, monkeypatch):
    evictions = []
    monkeypatch.setattr(clocks, "_ballast", lambda: evictions.append(1) or np.ones(8))
    options = ["--scale", "0.05", "--runner", "numba", "--direction", "forward", "--json"]
    done = CliRunner().invoke(main, ["bench", "short", *options, *["--warm"] * (cache == "warm")])
    assert Report.from_json(done.stdout).machine["cache"] == cache
    assert bool(evictions) == (cache == "cold")


def row(case, runner, median, kind="CPU"):
    return Measurement(
        "ops", case, "1", "float32", "forward", runner, "", kind, 8, "ok", median, floor=1
    )


def test_the_summary_compares_each_task_with_its_own_fastest_peer():
    times = {
        "a": {"numba": 2, "torch": 16, "openvino": 32},
        "b": {"numba": 2, "torch": 4, "openvino": 1},
    }
    rows = [row(case, *pair) for case in times for pair in times[case].items()]
    found = {r.against: r for r in summarise([*rows, row("a", "torch-cuda", 0.01, "GPU")])}
    assert found["fastest peer"][3:] == (2, pytest.approx(2), 0.5, "b forward")
    assert found["torch"].mean == pytest.approx(4)
    assert found["floor"].mean == pytest.approx(0.5)
    assert "torch-cuda" not in found


def test_the_floor_counts_x_and_y():
    """The chapter's prediction: twice the tensor's bytes."""
    t = Workload(Task(BenchCase("rows", LayerNorm(), (64, 100))))
    assert t.nbytes == 2 * t.tensor.nbytes


def test_the_floor_of_a_max_pools_gradient_counts_the_indices_and_not_x():
    t = Workload(Task(BenchCase("planes", MaxPool(2), (2, 2, 4, 4)), direction="backward"))
    assert t.nbytes == 64 * 4 + 16 * (4 + 8)


def test_stored_reports_still_open():
    text = Path(__file__).with_name("format-1.json").read_text("utf-8")
    report = Report.from_json(text)
    assert [r._asdict() for r in report.results] == json.loads(text)["results"]
    with pytest.raises(InputError, match="upgrade"):
        Report.from_json(text.replace('"format": 1', '"format": 99'))
    for recording in results.recorded().values():
        assert recording.machine["kind"] == "GPU"
