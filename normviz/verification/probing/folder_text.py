"""The report on a folder of probes, as text and as HTML."""

from normviz.verification.findings.words import listed
from normviz.verification.probing.folders import FolderReport
from normviz.verification.report import html_report, sentences


def headline(folder: FolderReport) -> str:
    total = len(folder.reports | folder.missing)
    if folder.mismatch:
        failing = sum(not report.ok for report in folder.reports.values())
        return f"Mismatch: {failing} of {total} probes are not what {folder.op!r} gives."
    if folder.missing:
        return (
            f"Not checked: {len(folder.missing)} of {total} probes of {folder.op!r} lack an output."
        )
    allowed = dict.fromkeys(c.id for report in folder.reports.values() for c in report.allowed)
    but = f", allowing for {listed(allowed)}" if allowed else ""
    return f"Match: all {total} probes are within rounding of {folder.op!r} in float64{but}."


def rows(folder: FolderReport) -> list[tuple[str, str]]:
    found, upheld = [], {cause.id for cause in folder.causes}
    for name in sorted(folder.reports | folder.missing):
        states = []
        if (report := folder.reports.get(name)) is not None:
            ids = ", ".join(cause.id for cause in report.causes + report.allowed)
            ids = f"allowed, {ids}" if report.allowed else ids
            doubted = report.causes and upheld.isdisjoint(cause.id for cause in report.causes)
            ids = f"{ids} fits here, but not in the other probes" if doubted else ids
            ids = ids or next((f.text for f in report.findings), "no known mistake fits")
            failing = [output.name for output in report.outputs if not output.ok]
            passing = [output.name for output in report.outputs]
            states.append(
                f"{listed(failing)} off: {ids}" if failing else f"{listed(passing)} right"
            )
        if name in folder.missing:
            states.append(f"MISSING {listed(folder.missing[name])} (.npy or .bin)")
        found.append((name, "; ".join(states)))
    return found


def as_text(folder: FolderReport) -> str:
    table = "\n".join(
        sentences.wrap(state, 2, name.ljust(11) + " ") for name, state in rows(folder)
    )
    parts = [sentences.wrap(headline(folder)), table, *sentences.causes_text(folder.causes)]
    unexplained = [(name, r) for name, r in folder.reports.items() if r.unexplained]
    parts += [f"In the probe {name}:\n{report}" for name, report in unexplained[:1]]
    if folder.ok:
        parts += sentences.blind_spots_text(folder.blind_spots, "These probes")
    return "\n\n".join(parts)


def as_html(folder: FolderReport) -> str:
    blind = html_report.blind_spots_section(folder.blind_spots if folder.ok else [], "These probes")
    summary = [html_report.table(rows(folder)), *html_report.causes_section(folder.causes), blind]
    parts = [html_report.panel(folder.ok, headline(folder), summary)]
    for name, report in folder.reports.items():
        parts += [f'<div class="normviz">{html_report.tag("h3", f"Probe {name}")}</div>']
        parts += [html_report.fragment(report)]
    return html_report.document(folder.op.title, parts)
