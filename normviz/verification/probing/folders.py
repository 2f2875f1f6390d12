"""Probes on disk: a folder of inputs with a manifest, to which a port adds its outputs."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from normviz import files
from normviz.errors import InputError
from normviz.geometry.arrays import Array, Arrays, Shape, compute_type
from normviz.geometry.rows import rows_of
from normviz.ops import OPS, Op
from normviz.verification.case import TENSORS, gradient_names, output_names, storage_type
from normviz.verification.diagnosis.catalogue import MISTAKES
from normviz.verification.diagnosis.causes import Cause, allowed_ids
from normviz.verification.families import family_of
from normviz.verification.findings.finding import Finding
from normviz.verification.probing.inputs import (
    PATHS,
    STYLES,
    due_outputs,
    input_names,
    probe_set,
)
from normviz.verification.report.provenance import fingerprint, versions
from normviz.verification.report.report import FORMAT as REPORT_FORMAT
from normviz.verification.report.report import Report, check_format, parse
from normviz.verification.verify import verify

FORMAT = 1
MANIFEST = "manifest.json"
HOW = (
    "Run the port on the inputs in each probe's folder, and save its outputs beside them as "
    "NAME.npy or NAME.bin. A .bin file is raw, little-endian and in C order. Where an array has a "
    "pitch, its .bin file has padded rows, that many bytes apart. Then run: normviz verify FOLDER"
)


@dataclass(frozen=True)
class FolderReport:
    op: Op
    reports: dict[str, Report]  # of the probes that have any output
    missing: dict[str, list[str]]  # outputs that are due, by probe

    @property
    def mismatch(self) -> bool:
        return not all(self.reports.values())

    @property
    def ok(self) -> bool:
        return not self.mismatch and not self.missing

    def __bool__(self) -> bool:
        return self.ok

    @property
    def causes(self) -> list[Cause]:
        """The causes of all probes. Of two rivals, the one that fits more probes stays.

        A cause goes if more probes that could have shown it fail for some unknown reason.
        """
        failing = [report for report in self.reports.values() if report.causes]
        every = [cause for report in failing for cause in report.causes]

        def support(name: str) -> int:
            return sum(name in (c.id for c in report.causes) for report in failing)

        def against(name: str) -> int:
            unexplained = (r for r in self.reports.values() if r.unexplained and not r.causes)
            return sum(name not in report.blind_spots for report in unexplained)

        kept: dict[str, Cause] = {}
        for cause in sorted(every, key=lambda c: (-support(c.id), bool(c.instead_of), not c.exact)):
            outdone = any(
                support(c.id) > support(cause.id) and c.id not in cause.together_with
                for report in failing
                if any(c is cause for c in report.causes)
                for c in report.causes
                if c.outputs[0] == cause.outputs[0]
            )
            if not outdone and against(cause.id) <= support(cause.id):
                kept.setdefault(cause.id, cause)
        return list(kept.values())

    @property
    def findings(self) -> list[Finding]:
        """The first finding of each kind in the probes that fail, with its probe's name."""
        kept: dict[str, Finding] = {}
        for name, report in self.reports.items():
            for finding in report.findings[:1] if not report.ok else ():
                kept.setdefault(finding.kind, replace(finding, text=f"In {name}: {finding.text}"))
        return list(kept.values())

    @property
    def blind_spots(self) -> list[str]:
        given = {name for report in self.reports.values() for name in report.arrays}
        ids = [m.id for m in MISTAKES.values() if m.befalls(self.op, inputs=given)]
        return [i for i in ids if all(i in r.blind_spots for r in self.reports.values())]

    def to_dict(self) -> dict[str, Any]:
        probes = {name: report.to_dict() for name, report in self.reports.items()}
        saved = {c["id"]: c for p in reversed(probes.values()) for c in p["causes"]}
        return {
            "format": REPORT_FORMAT,
            "ok": self.ok,
            "causes": [saved[cause.id] for cause in self.causes],
            "blind_spots": self.blind_spots,
            "op": self.op.name,
            "settings": self.op.settings(),
            "missing": self.missing,
            "probes": probes,
        }

    @classmethod
    def from_dict(cls, saved: Any) -> "FolderReport":
        check_format(saved, REPORT_FORMAT, "report")
        try:
            reports = {name: Report.from_dict(p) for name, p in saved["probes"].items()}
            missing = {name: list(map(str, names)) for name, names in saved["missing"].items()}
            return cls(OPS[saved["op"]].from_settings(saved["settings"]), reports, missing)
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"this report is damaged: {error!r}") from None


def _raw(array: Array) -> tuple[bytes, int | None]:
    """The bytes of a .bin file, and the pitch of its rows if they are padded."""
    rows = rows_of(array)
    pitch = rows.pitch if rows and not rows.dense else None
    if pitch:
        array = np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, pitch - array.shape[-1])])
    bits = np.ascontiguousarray(array).view(f"u{array.itemsize}")
    return bits.astype(f"<u{array.itemsize}").tobytes(), pitch and pitch * array.itemsize


def _output_entry(op: Op, name: str, x: Array, pitch: int | None) -> dict[str, Any]:
    dtype = x.dtype if name in (*TENSORS, "folded_bias") else compute_type(x.dtype)
    dtype = op.y_type(x.dtype) if name == "y" else dtype
    shape = files.shapes_of(op, x.shape)[name]
    entry: dict[str, Any] = {
        "shape": list(shape),
        "dtype": "int64" if name == "indices" else dtype.name,
    }
    if pitch and name == "y" and family_of(op).elementwise:
        entry["pitch"] = pitch // x.itemsize * dtype.itemsize
    return entry


def write_probes(
    op: Op,
    folder: str | os.PathLike[str],
    dtype: DTypeLike = "float32",
    *,
    backward: bool = False,
    without: tuple[str, ...] = (),
    shape: Shape | None = None,
    residual: bool = False,
) -> dict[str, Any]:
    """Fill a new or empty folder, and return its manifest."""
    root, names = Path(folder), input_names(op, backward, tuple(without), residual)
    with files.filling(root):
        return _write_probes(op, root, dtype, names, shape)


def _write_probes(
    op: Op, root: Path, dtype: DTypeLike, names: tuple[str, ...], shape: Shape | None
) -> dict[str, Any]:
    found = probe_set(op, storage_type(dtype), names, tuple(shape) if shape else None)
    due = due_outputs(op, names)
    absent = {output for extra, output in op.extras.items() if extra not in names}
    absent |= {n for n in gradient_names(op) if "dy" not in names or n[1:] not in names}
    optional = [n for n in output_names(op) if n not in {*due, *absent}]
    probes = {}
    try:
        for probe, inputs in found.inputs.items():
            (root / probe).mkdir(parents=True)
            entries: dict[str, Any] = {}
            for name, array in inputs.items():
                raw, pitch = _raw(array)
                (root / probe / f"{name}.bin").write_bytes(raw)
                files.write(root / probe / f"{name}.npy", {name: np.ascontiguousarray(array)})
                mark = fingerprint(array, "input")
                entries[name] = {"shape": mark.shape, "dtype": mark.dtype, "sha256": mark.sha256}
                entries[name] |= {"pitch": pitch} if pitch else {}
            x, pitch = inputs[op.inputs[0]], entries[op.inputs[0]].get("pitch")
            probes[probe] = {
                "about": (STYLES | PATHS)[probe.partition("-")[0]],
                "exposes": found.exposes[probe],
                "inputs": entries,
                "outputs": {name: _output_entry(op, name, x, pitch) for name in due},
                "optional": {name: _output_entry(op, name, x, pitch) for name in optional},
            }
        manifest = {
            "format": FORMAT,
            "normviz": versions()["normviz"],
            "how": HOW,
            "op": op.name,
            "settings": op.settings(),
            "not_exposed": list(found.missed),
            "probes": probes,
        }
        (root / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", "utf-8")
    except OSError as error:
        raise InputError(f"{root}: {error.strerror or error}") from None
    return manifest


def _hints(entry: dict[str, Any]) -> files.Hints:
    return files.Hints(tuple(entry["shape"]), str(entry["dtype"]), entry.get("pitch"))


def _output_hints(path: Path, entry: dict[str, Any], x_type: str) -> files.Hints:
    """A port may save y with no padding, and a 16-bit one its float32 outputs in its own type."""
    raw_bytes = path.stat().st_size if path.suffix == ".bin" else None
    if raw_bytes == prod(entry["shape"]) * files.DTYPES[entry["dtype"]].itemsize:
        return _hints(entry | {"pitch": None})
    if entry["dtype"] != "float32" or x_type not in ("float16", "bfloat16"):
        return _hints(entry)
    raw_halves = raw_bytes == 2 * prod(entry["shape"])
    # A .npy file says its own type, unless it holds bare 16-bit patterns.
    return _hints(entry | {"dtype": x_type} if raw_halves or path.suffix == ".npy" else entry)


def _read_output(
    folder: Path, name: str, entry: dict[str, Any], x_type: str
) -> tuple[Array, bool] | None:
    """The array, and whether it came from a raw file."""
    paths = [
        p
        for suffix in (".bin", ".npy", ".csv", ".txt", ".pb")
        if (p := folder / f"{name}{suffix}").is_file()
    ]
    arrays = [files.read_array(path, hints=_output_hints(path, entry, x_type)) for path in paths]
    if any(not np.array_equal(arrays[0], other, equal_nan=True) for other in arrays[1:]):
        raise InputError(f"{paths[0]} and {paths[1].name} differ; remove the one that is stale")
    return (arrays[0], paths[0].suffix == ".bin") if paths else None


def _read_inputs(folder: Path, entries: dict[str, Any], raw: bool) -> Arrays:
    """From the files that the port read, since only raw ones have padded rows."""
    inputs = {}
    for name, entry in entries.items():
        paths = [folder / f"{name}{suffix}" for suffix in (".npy", ".bin")[:: -1 if raw else 1]]
        path = next((p for p in paths if p.is_file()), paths[0])
        inputs[name] = files.read_array(path, hints=_hints(entry))
        if fingerprint(inputs[name], "input").sha256 != entry["sha256"]:
            raise InputError(
                f"{path}: it has changed since it was written. Write the probes again, and have "
                "the port save its outputs under their own names"
            )
    return inputs


def verify_folder(
    folder: str | os.PathLike[str], beside: tuple[str, ...] = (), *, allow: Iterable[str] = ()
) -> FolderReport:
    """Check every output that a port has added to a folder of probes."""
    allow = allowed_ids(allow)
    path = Path(folder) / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except OSError:
        raise InputError(f"{folder}: it has no {MANIFEST}; normviz probe writes one") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: it is damaged: {error}") from None
    check_format(manifest, FORMAT, "probe folder")
    try:
        op = OPS[manifest["op"]].from_settings(manifest["settings"])
        probes = {name: _checked(op, name, probe) for name, probe in manifest["probes"].items()}
        if not probes:
            raise ValueError("it lists no probe")
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{path}: it is damaged: {error!r}") from None
    reports, missing = {}, {}
    for name, probe in probes.items():
        entries = probe["outputs"] | probe["optional"]
        x_type = probe["inputs"][op.inputs[0]]["dtype"]
        read = {
            n: _read_output(path.parent / name, n, entry, x_type) for n, entry in entries.items()
        }
        outputs = {n: found for n, found in read.items() if found}
        if absent := [n for n in probe["outputs"] if n not in outputs]:
            missing[name] = absent
        if outputs:
            raw = next(iter(outputs.values()))[1]
            arrays: Any = _read_inputs(path.parent / name, probe["inputs"], raw)
            arrays |= {n: array for n, (array, _) in outputs.items()}
            reports[name] = verify(op, allow, beside=beside, **arrays)
    return FolderReport(op, reports, missing)


def _checked(op: Op, name: str, probe: dict[str, Any]) -> dict[str, Any]:
    """Every name in a manifest becomes a path, so each must be one of ours."""
    outputs = probe["outputs"] | probe["optional"]
    known = {op.inputs[0]} <= set(probe["inputs"]) <= {*op.all_inputs, "dy"} and set(
        outputs
    ) <= set(output_names(op))
    if not re.fullmatch(r"[\w-]+", name) or not known or not probe["outputs"]:
        raise ValueError(f"the probe {name!r} has names that {op.name} does not")
    for entry in (probe["inputs"] | outputs).values():
        _hints(entry)
    if not all(isinstance(entry["sha256"], str) for entry in probe["inputs"].values()):
        raise ValueError("a hash is not text")
    return probe


def open_report(text: str | bytes) -> Report | FolderReport:
    """A saved JSON report of either kind."""
    saved = parse(text)
    folder = isinstance(saved, dict) and "probes" in saved
    return FolderReport.from_dict(saved) if folder else Report.from_dict(saved)
