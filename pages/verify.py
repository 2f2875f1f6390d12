"""Check anyone's kernel from its files, and name the mistake."""

import json
import shlex
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from normviz import InputError, Op, Report, files, ui
from normviz.files.hint_texts import HintTexts
from normviz.files.reader import RAW, format_of
from normviz.geometry.arrays import FLOAT32, FLOATS, Arrays
from normviz.ui.kit import url_state
from normviz.ui.kit.downloads import npz, offer
from normviz.ui.kit.running import admit_windows
from normviz.ui.tools import verify_commands, verify_files, verify_probes, verify_report
from normviz.ui.tools import verify_settings as settings
from normviz.ui.tools.verify_files import PASTED, UNUSED, Dropped, Item, is_report
from normviz.ui.tools.verify_results import (
    note_uploads,
    report_downloads,
    show_beside_ours,
    show_notes,
    verdict_place,
    worked_out,
)
from normviz.verification.examples import EXAMPLES
from normviz.verification.probing import folder_text
from normviz.verification.probing.folders import open_report
from normviz.verification.verify import verify

page = ui.Page(
    "Verify",
    "Drop or paste a kernel's inputs and outputs. If the numbers are off, see where and why.",
    section="tool",
    order=2,
)

SOURCES = {"example": "An example", "files": "Your files", "probes": "Make probes"}
HINT_NEEDED = "hint-needed"
PASTE_EXAMPLE = "x = tensor([[ 0.3367,  0.1288,  0.2345]])\ny = [[1.2, -1.2, 0.01]]"


@page.step()
def check() -> None:
    dropped, notes = take_files()
    complete_released_link(url_state.visit().link)
    source = ui.choice("Start from", "source", SOURCES, look="buttons")
    controls, results = ui.controls_and_figure()
    try:
        if source == "example":
            check_example(controls, results)
        elif source == "probes":
            with controls:
                chosen = settings.pick_op()
            with results:
                verify_probes.offer_probes(chosen)
        else:
            check_files(dropped, notes, controls, results)
    except InputError as error:
        needs_hint = isinstance(error, files.NeedsHint)
        if needs_hint and not st.session_state.get(HINT_NEEDED):
            st.session_state[HINT_NEEDED] = True
            st.rerun()  # with the hints unfolded
        where = f", under “{settings.HINTS_TITLE}”" if needs_hint else ""
        results.warning(ui.plain(f"{error}{where}"), icon=":material/block:")
    finally:
        settings.keep_hidden_controls()


def complete_released_link(link: dict[str, str]) -> None:
    """Links of release 0.1 name no source, and leave out the op if it is layer norm."""
    keys = [key for key in link if key != "example" and not url_state.TRACKING.fullmatch(key)]
    if keys and "source" not in link:
        link["source"] = "files"
        link.setdefault("op", "layer_norm")


def take_files() -> tuple[list[Dropped], list[str]]:
    show_them = partial(settings.set_control, "source", "files")
    uploaded = ui.upload(
        "The op's inputs and the port's outputs, a zip of probes, or a saved report",
        "files",
        accept_multiple_files=True,
        on_change=show_them,
        help="npy, npz, safetensors, ONNX pb, raw bin, text or a picture. Names suggest the roles.",
    )
    pasted = st.expander("Or paste tensors").text_area(
        "As PyTorch or numpy print them, or as lists, each after its name",
        key="pasted",
        placeholder=PASTE_EXAMPLE,
        on_change=show_them,
        height=160,
    )
    note_uploads(uploaded)
    return verify_files.gather(uploaded, pasted)


def check_example(controls: DeltaGenerator, results: DeltaGenerator) -> None:
    with controls:
        titles = {key: example.title for key, example in EXAMPLES.items()}
        key = ui.choice("Example", "example", titles, look="radio")
    example = EXAMPLES[key]
    with results:
        st.caption(f"{example.story} The port is our numba kernel, set to compute that way.")
        arrays: dict[str, Any] = example_arrays(key)
        report, place = worked_out(key, lambda: verify(example.op, **arrays))
    with place:
        report = show_beside_ours(report, example.op, lambda: arrays, key)
        offer(report_downloads(report) | {"This example": ("case.npz", lambda: npz(arrays))})
        st.caption("The same, outside the browser:")
        st.code(verify_commands.command("verify", example.op, ["case.npz"]), "sh", wrap_lines=True)


@ui.live
def example_arrays(key: str) -> Arrays:
    return EXAMPLES[key].arrays()


def check_files(
    dropped: list[Dropped], notes: list[str], controls: DeltaGenerator, results: DeltaGenerator
) -> None:
    whole = [file for file in dropped if is_report(file) or verify_probes.holds_probes(file)]
    saved, save = verify_files.saved_roles()
    with controls:
        if whole:
            st.caption(ui.plain(f"{whole[0].name} says what the op and its parameters are."))
        with settings.hidden(bool(whole), "op"):
            chosen = settings.pick_op()
        with settings.hidden(bool(whole) and is_report(whole[0]), "allow"):
            allow = settings.pick_allowed()
    with results:
        any_raw = any(format_of(file.name) is RAW for file in dropped)
        with settings.hidden(bool(whole), "hints"):
            hints = settings.pick_hints(any_raw or st.session_state.get(HINT_NEEDED, False))
        if whole:
            if len(dropped) > 1:
                raise InputError(f"{whole[0].name} is checked alone; remove it or the other files")
            if is_report(whole[0]):
                show_saved(whole[0], notes)
            else:
                check_zip(whole[0], allow, notes)
            return
        if not dropped:
            show_notes(notes)
            st.info("Drop or paste the op's inputs and your kernel's outputs above.")
            return
        if chosen is None:
            st.info("There is no verdict until you choose the op that your kernel computes.")
            return
        items = verify_files.list_items(dropped)
        roles = verify_files.pick_roles(chosen.op(), items, saved, save)
        if unplaced := [item.label for item, role in zip(items, roles, strict=True) if not role]:
            st.info(
                ui.plain(f"There is no verdict until each array has a role: {', '.join(unplaced)}.")
            )
            if getattr(chosen.op(), "training", True) is False:
                st.caption("The batch's statistics and the new running ones need `training`.")
            leave_out = saved | dict.fromkeys(unplaced, verify_files.SET_ASIDE)
            st.button("Leave out those with no role", on_click=save, args=(leave_out,))
        elif chosen.missing:
            st.info(f"There is no verdict until {' and '.join(chosen.missing)} has been chosen.")
        else:
            if unused := [i.label for i, role in zip(items, roles, strict=True) if role == UNUSED]:
                notes = [f"Left out of this verdict: {', '.join(unused)}.", *notes]
            check_arrays(
                chosen, items, verify_files.by_role(chosen.op(), items, roles), hints, allow, notes
            )


def check_arrays(
    chosen: settings.OpSettings,
    items: list[Item],
    roles: dict[str, Item],
    hints: HintTexts,
    allow: tuple[str, ...],
    notes: list[str],
) -> None:
    def read() -> tuple[dict[str, Any], list[str]]:
        return verify_files.read(chosen.op(), roles, hints)

    def read_and_verify() -> tuple[Op, HintTexts, list[str], Report]:
        arrays, skipped = read()
        x = arrays[chosen.kind.inputs[0]]
        op = chosen.op(x.dtype if x.dtype.name in FLOATS else FLOAT32)
        op = verify_files.with_indices(op) if "indices" in roles else op
        admit_windows(op, x.shape)
        used = verify_commands.hints_in_effect(op, roles, hints, arrays)
        skipped = skipped + verify_commands.idle_hint_notes(hints, used)
        return op, used, skipped, verify(op, allow=allow, **arrays)

    identity = verify_files.identity(roles, hints)
    key = identity, chosen.op(), chosen.preset, tuple(chosen.values), allow
    (op, used_hints, skipped, report), place = worked_out(key, read_and_verify)
    notes = notes + skipped
    command = verify_commands.verify_command(op, items, roles, used_hints, allow)
    program = verify_commands.verify_program(op, roles, used_hints, allow)
    with place:
        show_notes(notes)
        report = show_beside_ours(report, op, lambda: read()[0], key)
        origins = [f"{role}: {item.label}" for role, item in roles.items()]
        saved = replace(report, notes=[*report.notes, *notes])

        def as_html() -> str:
            return verify_commands.with_origin(saved.to_html(), origins, command or program)

        offer(report_downloads(saved) | {"Report": ("report.html", as_html)})
        pasted = any(item.file.name == PASTED for item in roles.values())
        saved_as = f", with the text saved as {PASTED}" if pasted else ""
        st.caption(f"The same, outside the browser{saved_as}:")
        if command:
            st.code(command, "sh", wrap_lines=True)
        st.expander("In Python", expanded=not command).code(program, "python", wrap_lines=True)


def check_zip(file: Dropped, allow: tuple[str, ...], notes: list[str]) -> None:
    work = partial(verify_probes.check_probes, file, allow)
    (report, unread), place = worked_out((file.id, allow), work)
    allowed = verify_commands.options("allow", allow)
    command = shlex.join(["normviz", "verify", verify_probes.FOLDER, *allowed])
    origins = [f"The probes are those in {file.name}.", *unread]

    def as_html() -> str:
        return verify_commands.with_origin(folder_text.as_html(report), origins, command)

    with place:
        show_notes(unread + notes)
        verify_probes.show_folder(report)
        as_json = partial(json.dumps, report.to_dict(), allow_nan=False)
        offer({"Report": ("report.html", as_html), "JSON": ("report.json", as_json)})
        st.caption("The same, outside the browser, on the unpacked folder:")
        st.code(command, "sh")


def show_saved(file: Dropped, notes: list[str]) -> None:
    report = open_report(file.content)
    with verdict_place(st.empty()):
        show_notes(notes)
        if isinstance(report, Report):
            verify_report.show_report(report)
            offer(report_downloads(report))
        else:
            verify_probes.show_folder(report)
