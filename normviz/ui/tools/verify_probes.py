"""Probes on the Verify page: they leave as a zip, and come back as one with the outputs added."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath

import streamlit as st

from normviz.errors import InputError
from normviz.files import zipped_folders
from normviz.files.hint_texts import parse_hints
from normviz.files.options import listed
from normviz.geometry.arrays import FLOATS, Shape
from normviz.ops import OPS, Op
from normviz.ui.kit import policy, uploads
from normviz.ui.kit.cache import cached
from normviz.ui.kit.controls import choice, entry, toggle
from normviz.ui.kit.escaping import plain
from normviz.ui.kit.layout import row
from normviz.ui.kit.running import admit_windows
from normviz.ui.tools import verify_report
from normviz.ui.tools.verify_commands import command, options
from normviz.ui.tools.verify_files import Dropped
from normviz.ui.tools.verify_settings import OpSettings
from normviz.verification.case import gradient_names
from normviz.verification.probing import folder_text
from normviz.verification.probing.folders import (
    MANIFEST,
    FolderReport,
    verify_folder,
    write_probes,
)

FOLDER = "probes"
STEPS = f"""\
Probes are small inputs that together expose every known mistake of an op.

1. Write them, and unpack the zip. Each folder in it holds one set of inputs, as `.npy` and as raw \
`.bin`, and `{MANIFEST}` gives their shapes, types and row pitches.
2. Run your kernel on each, and save its outputs beside them, such as `y.npy` or `y.bin`.
3. Zip the folder again, and drop it above."""


def offer_probes(settings: OpSettings | None) -> None:
    st.markdown(STEPS)
    if settings is None:
        st.info("Choose the op first.")
        return
    with row():
        dtype = choice("Type", "probe_dtype", list(FLOATS), look="menu")
        hint = "If the kernel takes only one: 2,3,8,8"
        shape = entry("Shape of x", "probe_shape", "", _shape, help=hint)
    op = settings.op(FLOATS[dtype])
    with row():
        backward = bool(gradient_names(op)) and toggle("Gradients too", "probe_backward")
        residual = "residual" in op.extras and toggle("With a residual", "probe_residual")
        optional = [name for name in op.inputs if name not in op.required]
        without = tuple(n for n in optional if toggle(plain(f"Without {n}"), f"without_{n}"))
    if settings.missing:
        st.info(f"Choose {' and '.join(settings.missing)} first.")
        return
    if st.button("Write the probes", type="primary"):
        content, summary = _zipped(op, dtype, backward, residual, without, shape)
        name = f"{FOLDER}.zip"
        st.download_button(name, content, name, on_click="ignore", icon=":material/download:")
        st.caption(plain(summary))
    words = ["-o", FOLDER, "--dtype", dtype, *["--backward"] * backward, *["--residual"] * residual]
    words += options("without", without) + options(
        "shape", [",".join(map(str, shape))] if shape else []
    )
    st.caption("The same, outside the browser:")
    st.code(f"{command('probe', op, words)}\nnormviz verify {FOLDER}", "sh", wrap_lines=True)


def _shape(text: str) -> Shape | None:
    return parse_hints({"shape": [text]}).popitem()[1].shape if text else None


@cached
def _zipped(
    op: Op,
    dtype: str,
    backward: bool,
    residual: bool,
    without: tuple[str, ...],
    shape: Shape | None,
) -> tuple[bytes, str]:
    if shape:
        admit_windows(op, shape)
    with (
        st.spinner("Finding inputs that expose each mistake."),
        policy.current.turn("Writing probes"),
        tempfile.TemporaryDirectory() as scratch,
    ):
        folder = Path(scratch, FOLDER)
        manifest = write_probes(
            op, folder, dtype, backward=backward, without=without, shape=shape, residual=residual
        )
        content = zipped_folders.pack(folder)
    outputs = next(iter(manifest["probes"].values()))["outputs"]
    return content, f"{len(manifest['probes'])} probes for {op!r}. Each needs {', '.join(outputs)}."


def holds_probes(file: Dropped) -> bool:
    return bool(zipped_folders.folders_with(file.content, MANIFEST))


def check_probes(file: Dropped, allow: tuple[str, ...]) -> tuple[FolderReport, list[str]]:
    """The report on a zip of probes, and a sentence on any files in it that were not read."""
    inner, *others = zipped_folders.folders_with(file.content, MANIFEST)
    if others:
        raise InputError(f"{file.name} holds several folders of probes; zip one of them")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            limits = uploads.limits(to_verify=True)
            names = zipped_folders.unpack(file.content, inner, Path(scratch), limits)
            _admit(Path(scratch, MANIFEST))
            report = verify_folder(scratch, allow=allow)
        except InputError as error:
            raise InputError(str(error).replace(scratch, file.name)) from None
    read = {f"{probe}/{name}" for probe, own in report.reports.items() for name in own.arrays}
    unread = [
        name
        for name in names
        if name != MANIFEST
        and str(PurePosixPath(name).with_suffix("")) not in read
        and PurePosixPath(name).stem not in (*report.op.all_inputs, "dy")
    ]
    return report, [f"Left out of this verdict: {listed(unread)}."] if unread else []


def _admit(path: Path) -> None:
    """Hold the manifest's op to the host's limits. If it is damaged, `verify_folder` says how."""
    cases = []
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        manifest = json.loads(path.read_bytes())
        op = OPS[manifest["op"]].from_settings(manifest["settings"])
        for probe in manifest["probes"].values():
            cases.append((op, tuple(map(int, probe["inputs"][op.inputs[0]]["shape"]))))
    for op, shape in cases:
        admit_windows(op, shape)


def show_folder(report: FolderReport) -> None:
    verify_report.show_headline(report.ok, folder_text.headline(report))
    rows = folder_text.rows(report)
    st.markdown("\n".join(f"- **{plain(name)}:** {plain(says)}" for name, says in rows))
    verify_report.show_causes(report.causes)
    if report.reports:
        verify_report.show_blind_spots(report.blind_spots, "these probes", report.ok)
    if failing := [name for name, own in report.reports.items() if not own.ok]:
        failing.sort(key=lambda name: not report.reports[name].unexplained)
        unexplained = bool(report.reports[failing[0]].unexplained)
        with st.expander("A failing probe in full", expanded=unexplained):
            name = st.selectbox("Probe", failing)
            verify_report.show_report(report.reports[name])
