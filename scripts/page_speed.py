"""How quickly the pages answer, measured in Chromium. Run it from the checkout:

    python -m scripts.page_speed                  Start, every chapter and the Playground
    python -m scripts.page_speed pooling-windows  only these pages
    python -m scripts.page_speed --empty          one reader, from the first start on a machine
    python -m scripts.page_speed --empty --alone --pace 0    each page by a link, with no reading

The reader opens a page, answers its questions, opens its side topics and changes each control
once. Each of these actions is timed from the click or key to the frame after the page's last
change. Without --empty, nothing is compiled ahead and kernels come from your disk caches, so let
the app finish compiling first. The exit status is 1 if a page has a fault.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, Locator, sync_playwright

from normviz.ui import site
from normviz.ui.kit.compile_ahead import SWITCH
from normviz.ui.kit.page import Page
from tests.browser.driver import App, Server

CACHES = ("NUMBA_CACHE_DIR", "POCL_CACHE_DIR", "XDG_CACHE_HOME")
PACE = 3.0  # seconds of reading before each action: a chapter in a minute, where ten are usual
# The real server, but it says when it builds a kernel. The child that compiles ahead is a worker
# too: its lower priority tells it apart.
SERVE = """
import numba.core.event as events
from normviz.opencl import worker
from normviz.server.start import serve
class Say(events.Listener):
    def on_start(self, event): print("BUILD")
    def on_end(self, event): pass
events.register("numba:compile", Say())
worker.SCRIPT = '''import psutil
from normviz.opencl import programs
def say_and_build(*args, build=programs.compiled):
    if psutil.Process().nice() == psutil.Process().parent().nice(): print("BUILD")
    return build(*args)
programs.compiled = say_and_build
''' + worker.SCRIPT
serve(0, False)
"""
CLOCK = """() => {
  const clock = window.clock = {};
  const painted = () =>
    requestAnimationFrame(() => setTimeout(() => clock.end = performance.now()));
  for (const type of ["pointerup", "pointermove", "keydown"])
    addEventListener(type, (event) => { clock.start = event.timeStamp; painted(); }, true);
  const all = {subtree: true, childList: true, attributes: true, characterData: true};
  new MutationObserver(painted).observe(document.querySelector('[data-testid="stMain"]'), all);
}"""
KEYS = "controls => controls.map(c => c.className.match(/st-key-\\S+?--(\\S+)/)[1])"
ELAPSED = """async (calm) => {
  do await new Promise((go) => setTimeout(go, calm)); while (performance.now() - clock.end < calm);
  return clock.end - clock.start;
}"""


class Reader:
    """One visitor of one server, who times what they do."""

    def __init__(self, browser: Browser, server: Server, pace: float) -> None:
        self.app, self.server, self.pace = App(browser, server.url), server, pace
        self.faults: list[str] = []

    def open(self, page: Page) -> float:
        """Milliseconds until the page is whole: the first by its link, and others by the menu."""
        if self.app.page.url == "about:blank":
            began = time.perf_counter()
            self.app.open("" if page.section == "start" else page.slug)
            elapsed = 1000 * (time.perf_counter() - began)
            self.app.page.evaluate(CLOCK)
            return elapsed
        entry = self.app.page.get_by_test_id("stSidebarNavLink").filter(has_text=page.title)
        return self.timed(lambda: self.app.act(entry.first.click)) or 0

    def timed(self, action: Callable[[], object]) -> float | None:
        """None if `action` returned None, having found nothing to do."""
        time.sleep(self.pace)
        return None if action() is None else float(self.app.page.evaluate(ELAPSED, 120))

    def actions(self, page: Page) -> Iterator[tuple[str, Callable[[], object]]]:
        """From the top of the page down. A vote or a side topic may bring more controls."""
        questions = {question.key for question in page.questions}
        for index, step in enumerate(page.steps):
            part = self.app.page.locator(
                f".st-key-step-{step.name}" if step.title else f".st-key-part-{index}"
            )
            if step.folded:
                yield f"open {step.name}", partial(self.app.unfold, step.name)
            for key in questions:
                if part.locator(f".st-key-question-{key}").count():
                    yield f"vote {key}", partial(self.app.predict, key)
            for key in part.locator(f'[class*="st-key-{page.slug}--"]:visible').evaluate_all(KEYS):
                if self.app.control(key).is_visible():
                    yield key, partial(self.change, key)

    def change(self, key: str) -> App | None:
        """Move a control to another value, if it has one."""
        app, control = self.app, self.app.control(key)
        control.scroll_into_view_if_needed()
        app.page.wait_for_timeout(50)  # scrolling closes a menu
        if (thumb := control.get_by_role("slider")).count():
            return self._slide(key, thumb)
        if (box := control.get_by_role("combobox")).count():
            box.press("ArrowDown")
            app.page.get_by_role("option").first.wait_for()
            others = app.page.locator('[role=option][aria-selected="false"]')
            if not others.count():
                box.press("Escape")
                return None
        else:
            other = 'label:has(input[type=radio]:not(:checked)), button[aria-checked="false"]'
            others = control.locator(f"{other}, label:has(input[type=checkbox])")
        return app.act(others.first.click) if others.count() else None

    def _slide(self, key: str, thumb: Locator) -> App:
        builds = self.server.output.count("BUILD")
        last = thumb.evaluate("t => t.value === t.max")
        self.app.act(lambda: thumb.press("ArrowLeft" if last else "ArrowRight"))
        if self.server.output.count("BUILD") > builds:
            self.faults.append(f"the slider {key} built a kernel")
        return self.app

    def point(self) -> list[float]:
        """Point at each board, and step it. That must need no trip to the server."""
        page, times = self.app.page, []
        runs = page.evaluate("runs")
        for board in page.locator("[data-board]:visible").all():
            back = board.get_by_role("button", name="Step back")
            actions = [back.click] * back.count()
            if board.locator("svg[tabindex]").count():
                elements = board.locator("[data-cell]")
                actions += [elements.first.hover, elements.last.hover]
            for action in actions:
                action()
                times.append(page.evaluate(ELAPSED, 40))
        if page.evaluate("runs") != runs:
            self.faults.append("pointing went to the server")
        return times


def read(reader: Reader, page: Page, verbose: bool) -> list[float]:
    """Print the page's row of the table, and return the milliseconds of its actions."""
    opening = reader.open(page)
    timed = {name: reader.timed(action) for name, action in reader.actions(page)}
    times = {name: ms for name, ms in timed.items() if ms is not None}
    slowest = max(times, key=times.__getitem__)
    pointing = f"{max(points):.0f}" if (points := reader.point()) else "none"
    print(
        f"| {page.title} | {opening:.0f} | {len(times)} | {median(times.values()):.0f} "
        f"| {times[slowest]:.0f} ({slowest}) | {pointing} |",
        flush=True,
    )
    if verbose:
        print("   ", ", ".join(f"{name} {ms:.0f}" for name, ms in times.items()))
    return list(times.values())


def visit(
    browser: Browser, pages: list[Page], asked: argparse.Namespace
) -> tuple[list[float], list[str]]:
    """Start a server, and read `pages` in turn. Returns the actions' times, and any faults."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        empty = {cache: str(folder / cache) for cache in CACHES}
        env = empty | {SWITCH: "1"} if asked.empty else {}
        began = time.perf_counter()
        with Server([sys.executable, "-c", SERVE], folder, env) as server:
            if asked.verbose:
                print(f"    The server took {time.perf_counter() - began:.1f} s to start")
            pace = PACE * asked.empty if asked.pace is None else asked.pace
            reader = Reader(browser, server, pace)
            times = [ms for page in pages for ms in read(reader, page, asked.verbose)]
            return times, reader.faults + reader.app.close()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pages", nargs="*")
    parser.add_argument("--empty", action="store_true", help="start with every cache empty")
    parser.add_argument("--alone", action="store_true", help="start a server for each page")
    parser.add_argument(
        "--pace", type=float, help=f"seconds before each action; unset, {PACE} with --empty, or 0"
    )
    parser.add_argument("--verbose", action="store_true", help="print each action's time")
    asked = parser.parse_args()
    usual = [p for p in site.pages() if p.section != "tool" or p.slug == "playground"]
    pages = [p for p in site.pages() if p.slug in asked.pages] or usual
    print("| Page | Opens, ms | Actions | Median, ms | Slowest, ms | Slowest point or step, ms |")
    print("|-|-:|-:|-:|-:|-:|")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        groups = [[page] for page in pages] if asked.alone else [pages]
        visits = [visit(browser, group, asked) for group in groups]
    times = [ms for some, _ in visits for ms in some]
    faults = [fault for _, some in visits for fault in some]
    slow = sum(ms > 1000 for ms in times)
    print(f"All {len(times)} actions: median {median(times):.0f} ms, and {slow} over 1 s")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
