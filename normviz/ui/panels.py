"""What every page shows of a run: the verdict, the source and the times."""

from pathlib import Path

import streamlit as st

from normviz.figures import number
from normviz.ui import sources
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


def show_sources(pair: Both, height: int = 380) -> None:
    """The functions that ran, side by side, read from their files."""
    for column, (name, run) in zip(st.columns(2), _sides(pair), strict=True):
        if run is None:
            column.markdown(f"**{name}** did not run. {plain(pair.missing)}")
            continue
        ran = [(Path(file), function) for file, function in dict.fromkeys(run.record.sources)]
        files = ", ".join(dict.fromkeys(f"`{file.parent.name}/{file.name}`" for file, _ in ran))
        column.markdown(f"**{name}** {files}")
        text = "\n\n".join(sources.functions(file)[function].text for file, function in ran)
        column.code(text, "python" if name == "numba" else "c", height=height)
        column.caption(plain(run.record.plan))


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
