"""What every page shows of a run: the verdict, the source and the times."""

from pathlib import Path

import streamlit as st

from normviz.figures import number
from normviz.ui import address, sources
from normviz.ui.controls import choice
from normviz.ui.running import Both, Run
from normviz.ui.text import plain


def show_verdict(pair: Both) -> None:
    """Each backend against the float64 reference."""
    for column, (name, run) in zip(st.columns(2, border=True), _sides(pair), strict=True):
        if run is None:
            column.markdown(f":gray-badge[:material/block: did not run] **{name}**")
            column.caption(plain(pair.missing))
        elif (verdict := run.verdict).ok:
            first = next(iter(verdict.checks.values()))
            column.markdown(f":green-badge[:material/check: matches] **{name}**")
            column.caption(
                "Every cell is within rounding of the float64 reference. The largest error in "
                f"{first.name} is {number(first.max_error, 2)}. Ran on {where(run)}."
            )
        else:
            wrong = "  \n".join(f"{plain(c)}." for c in verdict.checks.values() if not c.ok)
            column.markdown(f":red-badge[:material/close: differs] **{name}**")
            column.caption(f"Against the float64 reference, {wrong} Ran on {where(run)}.")


def _sides(pair: Both) -> list[tuple[str, Run | None]]:
    return [("numba", pair.numba), ("OpenCL", pair.opencl)]


def where(run: Run) -> str:
    return plain(f"{run.record.device} ({run.record.kind})")


def show_sources(pair: Both, height: int = 420, *, numba: str = "", opencl: str = "") -> None:
    """The functions that ran, side by side, and a menu of the files that they draw on.

    `numba` and `opencl` name a file to open on instead.
    """
    sides = zip(st.columns(2), _sides(pair), (numba, opencl), strict=True)
    for column, (name, run), first in sides:
        with column:
            if run is None:
                st.markdown(f"**{name}** did not run. {plain(pair.missing)}")
                continue
            ran = [(Path(file), function) for file, function in dict.fromkeys(run.record.sources)]
            files = {file.name: file for file in sources.reachable(file for file, _ in ran)}
            titles = {"ran": ", ".join(f"{function}()" for _, function in ran)}
            titles |= {short: f"All of {file.parent.name}/{short}" for short, file in files.items()}
            key = f"{name.lower()}-file{address.visit().step}"
            chosen = choice(
                f"**{name}**", key, titles, first if first in files else None, look="menu"
            )
            text = files[chosen].read_text("utf-8") if chosen in files else sources.excerpt(ran)
            st.code(text, "python" if name == "numba" else "c", height=height)
            st.caption(plain(run.record.plan))


def show_times(pair: Both) -> None:
    """One call's times, with compiling and copying apart."""
    rows = ["| | Device | Compile | Copy in | Kernel | Copy out |", "|-|-|-:|-:|-:|-:|"]
    for name, run in pair.runs.items():
        r = run.record
        times = (
            f"{number(t * 1e3)} ms" if t else "none"
            for t in (r.compile, r.upload, r.kernel, r.download)
        )
        rows.append(f"| **{name}** | {where(run)} | {' | '.join(times)} |")
    st.markdown("\n".join(rows))
