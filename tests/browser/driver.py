"""Starts a server and drives its pages as a reader would. The page-speed script uses it too."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

PATIENCE = 90  # seconds: a first run compiles kernels
PHONE = {
    "viewport": {"width": 360, "height": 780},
    "user_agent": "Mozilla/5.0 (Linux; Android 14) Chrome/140.0 Mobile Safari/537.36",
    "has_touch": True,
}
# Counts the runs that have ended, however briefly they ran, and reports blocked requests.
WATCH_RUNS = """
window.runs = 0;
new MutationObserver((changes) => {
  window.runs += changes.filter((c) => c.oldValue === "running").length;
}).observe(document, {
  subtree: true, attributeFilter: ["data-test-script-state"], attributeOldValue: true});
// A run can be so brief that React never shows it. Its last message ends in script_finished.
window.WebSocket = class extends WebSocket {
  constructor(...given) {
    super(...given);
    this.addEventListener("message", ({ data }) => {
      const [tag, status] = new Uint8Array(data).slice(-2), runs = window.runs;
      if (data.byteLength < 200 && tag === 0x30 && [0, 3].includes(status))
        setTimeout(() => (window.runs += window.runs === runs), 300);
    });
  }
};
addEventListener("securitypolicyviolation", (e) => { throw Error(`asked for ${e.blockedURI}`) });
"""
SETTLED = """(runs) => window.runs > runs
  && document.querySelector('[data-test-script-state="notRunning"]')
  && !document.querySelector('[data-testid="stSkeleton"], [data-stale="true"]')
  && [...document.querySelectorAll(".stPlotlyChart")]
    .every((c) => !c.offsetWidth || c.querySelector(".main-svg"))
"""


def find_chromium():
    """None leaves it to Playwright's own. The headless shell takes about a fifth less CPU time."""
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


class Server:
    def __init__(self, command, folder, env=None):
        self.log = folder / "server.log"
        own = {"PYTHONUNBUFFERED": "1", "NORMVIZ_DATA_DIR": str(folder / "data")}
        own["NORMVIZ_COMPILE_AHEAD"] = "0"  # minutes of work, which would disturb timings too
        env = os.environ | own | (env or {})
        self.data = Path(env["NORMVIZ_DATA_DIR"])
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=env, cwd=folder)
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(r"http://[\d.]+:(\d+)", self.output)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"the server did not start:\n{self.output}")
            time.sleep(0.02)
        self.url, self.port = found[0], int(found[1])

    @property
    def output(self):
        return self.log.read_text("utf-8", errors="replace")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()


class App:
    """One visitor. `page` is Playwright's; controls are named by their key in the address."""

    def __init__(self, browser, url, phone=False, dark=False):
        size = PHONE if phone else {"viewport": {"width": 1280, "height": 720}}
        self.context = browser.new_context(color_scheme="dark" if dark else "light", **size)
        self.context.set_default_timeout(20_000)
        self.context.add_init_script(WATCH_RUNS)
        self.url, self.page, self.problems = url, self.context.new_page(), []
        elsewhere = re.compile(
            rf"^(?!(https?|wss?)://{re.escape(urlsplit(url).netloc)}/|data:|blob:)"
        )
        self.context.route(elsewhere, self._refuse)
        self.page.on("pageerror", lambda error: self.problems.append(f"threw {error}"))

    def _refuse(self, route):
        self.problems.append(f"asked for {route.request.url}")
        route.abort()

    def open(self, slug="", fragment="", **parameters):
        query = f"?{urlencode(parameters)}" if parameters else ""
        self.page.goto("about:blank")
        self.page.goto(f"{self.url}/{slug}{query}{fragment}")
        return self.settle(0)

    def reload(self):
        self.page.reload()
        return self.settle(0)

    def settle(self, runs=0):
        self.page.wait_for_function(SETTLED, arg=runs, timeout=PATIENCE * 1000)
        faults = self.page.locator('[data-testid="stException"], [class*="st-key-fault-"]')
        assert not faults.count(), f"{faults.first.inner_text()} (see server.log)"
        return self

    def act(self, action):
        """Do something that reruns the page, and wait until it has."""
        runs = self.page.evaluate("window.runs")
        action()
        return self.settle(runs)

    def control(self, key):
        return self.page.locator(f'[class*="--{key} "], [class$="--{key}"]').first

    def choose(self, key, label):
        """Pick another option of a choice, by its label."""
        control = self.control(key)
        if control.get_by_role("combobox").count():
            control.get_by_role("combobox").click()
            self.page.keyboard.press("ControlOrMeta+a")
            self.page.keyboard.type(label)
            return self.act(self.page.get_by_role("option", name=label, exact=True).click)
        return self.act(control.get_by_text(label, exact=True).click)

    def question(self, key):
        return self.page.locator(f".st-key-question-{key}")

    def predict(self, key, label=None):
        """Vote for an option of a question, by default its first."""
        question = self.question(key)
        options = question.get_by_role("radiogroup")
        option = options.get_by_text(label, exact=True) if label else options.locator("label")
        option.first.click()
        return self.act(question.get_by_role("button", name=re.compile("[Vv]ote")).click)

    def slide(self, key, steps=1):
        """Move a slider by arrow key, to the left if `steps` is negative."""
        thumb = self.control(key).get_by_role("slider")
        for _ in range(abs(steps)):
            self.act(lambda: thumb.press("ArrowRight" if steps > 0 else "ArrowLeft"))
        return self

    def toggle(self, key):
        return self.act(self.control(key).locator("label").first.click)

    def type(self, key, text):
        box = self.control(key).locator("input")
        box.fill(text)
        return self.act(lambda: box.press("Enter"))

    def upload(self, key, *paths):
        box = self.page.locator(f".st-key-upload-{key} input[type=file]")
        return self.act(lambda: box.set_input_files(paths))

    def step(self, name):
        """A step, by its name or by its place on the page."""
        if isinstance(name, int):
            return self.page.locator('[class*="st-key-step-"]').nth(name - 1)
        return self.page.locator(f".st-key-step-{name}")

    def unfold(self, name):
        return self.act(self.step(name).locator("summary").first.click)

    def text(self, step=None):
        """What a step, or the whole page, says."""
        part = self.step(step) if step else self.page.get_by_test_id("stMain")
        return part.inner_text().replace("\u2060", "")

    def figure(self, key):
        return self.page.locator(f".st-key-figure-{key}")

    def editor(self, name):
        """A cell's name is "cell-" and its key."""
        return Editor(self, self.page.locator(f'[data-editor="{name}"]'))

    def board(self, key):
        return Board(self.page.locator(f'[data-board="{key}"]'))

    @property
    def parameters(self):
        return dict(parse_qsl(urlsplit(self.page.url).query))

    def close(self):
        self.context.close()
        return self.problems


class Editor:
    def __init__(self, app, root):
        self.app, self.root, self.box = app, root, root.locator("textarea")

    @property
    def text(self):
        return self.box.input_value()

    @property
    def flagged(self):
        return self.root.locator(".flagged").all_inner_texts()

    def run(self, text):
        self.box.fill(text)
        self.app.act(lambda: self.box.press("Control+Enter"))

    def press(self, label):
        self.app.act(self.root.get_by_role("button", name=label).click)


class Board:
    def __init__(self, root):
        self.root = root

    @property
    def caption(self):
        return self.root.locator(".caption").inner_text()

    @property
    def texts(self):
        """What each cell shows, by id."""
        self.root.locator("[data-cell]").first.wait_for(state="attached")
        return self.root.locator("[data-cell]").all_text_contents()

    @property
    def lit(self):
        cells = self.root.locator("[data-lit]")
        return cells.evaluate_all("cells => cells.map(c => Number(c.dataset.cell))")

    def point(self, cell):
        self.root.locator(f'[data-cell="{cell}"]').hover()
        return self.caption

    def press(self, label):
        """ "Play", "Pause", "Step back" or "Step forward"."""
        self.root.get_by_role("button", name=label).click()
        return self.caption
