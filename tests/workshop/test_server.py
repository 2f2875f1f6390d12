"""A workshop on loopback, visited by real sessions with no browser."""

import asyncio
import os
import re
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from functools import partial
from types import ModuleType

import pytest
import requests
from click.testing import CliRunner
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState
from websockets.exceptions import InvalidStatus

from normviz import cli
from normviz.cli import workshop as command
from normviz.paths import APP, ROOT
from normviz.server import owner, seats
from normviz.ui import site
from normviz.ui.kit import cache, policy
from normviz.workshop.headless_visitor import visit
from normviz.workshop.offers import shareable
from scripts import class_load
from tests.browser.driver import Server

WORKSHOP = [sys.executable, "-m", "normviz", "workshop", "--address", "127.0.0.1", "--skip-checks"]


def wait_for(coroutine):
    """On another thread: once a browser test has run, Playwright keeps a loop on this one."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With as few open files as macOS gives it."""
    limited = [] if sys.platform == "win32" else ["sh", "-c", 'ulimit -Sn 256; exec "$@"', "sh"]
    with Server(
        [*limited, *WORKSHOP, "--port", "0"], tmp_path_factory.mktemp("workshop")
    ) as running:
        yield running


def secret_of(server):
    for _ in range(3000):
        if found := re.search(r"secret=(\S+)", server.output):
            return found[1]
        time.sleep(0.02)
    pytest.fail(server.output)


def browser(server, secret=None):
    http = requests.Session()
    http.trust_env = False
    if secret:
        http.get(f"{server.url}/", params={"secret": secret})
    return http


def cookies_of(http):
    """A seat, and behind it whatever cookies the server gave."""
    return "; ".join(["any", *(f"{name}={value}" for name, value in http.cookies.items())])


C_STAGE = "v=1&stage=c"


async def lab(server, seat):
    async with visit(server.url, seat) as visitor:
        await visitor.open("lab", C_STAGE)
        assert not visitor.faults
        return visitor


def editors(visitor):
    return [c.id for c in visitor.all("bidi_component") if c.component_name == "normviz_editor"]


def test_the_secret_becomes_a_cookie_and_leaves_the_address(server):
    http, secret = browser(server), secret_of(server)
    reply = http.get(f"{server.url}/lab?v=1&secret={secret}&hunt=2", allow_redirects=False)
    assert (reply.status_code, reply.headers["location"]) == (303, "/lab?v=1&hunt=2")
    assert "httponly" in reply.headers["set-cookie"].lower()
    visitor = wait_for(lab(server, cookies_of(http)))
    assert editors(visitor) and "instructor" in visitor.pages
    assert secret not in str(visitor.drawn) + visitor.query


@pytest.mark.parametrize("guess", ["wrong", "é", " "])
def test_a_wrong_secret_opens_nothing(server, guess):
    http = browser(server, guess)
    assert not [name for name in http.cookies.keys() if "owner" in name]  # noqa: SIM118
    with pytest.raises(InvalidStatus):
        wait_for(lab(server, f"a; normviz-owner-{server.port}=wrong"))
    visitor = wait_for(lab(server, cookies_of(http)))
    assert not editors(visitor) and "instructor" not in visitor.pages
    assert any("kernel void" in code.code_text for code in visitor.all("code"))
    assert http.post(f"{server.url}/class/offer", data="/lab").status_code == 403


def test_the_owners_message_runs_nothing_when_a_visitor_sends_it(server, opencl):
    mine = cookies_of(browser(server, secret_of(server)))
    (editor,) = editors(wait_for(lab(server, mine)))
    id = f"$$STREAMLIT_INTERNAL_KEY_{editor}__events"

    async def press_run(seat, text):
        async with visit(server.url, seat) as visitor:
            await visitor.open("lab", C_STAGE)
            value = f'[{{"event": "run", "value": "{text}"}}]'
            visitor.states[id] = WidgetState(id=id, json_trigger_value=value)
            await visitor.rerun("")
            return str(visitor.drawn)

    assert "by_the_owner" in wait_for(press_run(mine, "by_the_owner;"))
    assert "by_" not in wait_for(press_run("learner", "by_a_visitor;"))
    assert "by_a_visitor" not in str(wait_for(lab(server, mine)).drawn)


def test_streamlit_run_prints_a_secret_too(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    run = [sys.executable, "-m", "streamlit", "run", str(APP), "--server.headless=true"]
    with Server([*run, f"--server.port={port}"], tmp_path) as server:
        assert editors(wait_for(lab(server, cookies_of(browser(server, secret_of(server))))))
        assert not editors(wait_for(lab(server, "learner")))


def test_the_link_that_starts_a_browser_works_once():
    ticket = owner.single_use_link("").partition("=")[2]
    assert owner.SECRET not in ticket
    assert [owner._admits(ticket), owner._admits(ticket)] == [True, False]


def test_an_offer_holds_no_secret_and_no_prediction():
    address = f"/who-shares-a-mean?v=1&norm=rms&neighbour=2&secret=a&x={owner.SECRET}#step=3"
    link = "/who-shares-a-mean?v=1&norm=rms#step=3"
    (third,) = (p.find_step("3") for p in site.pages() if p.slug == "who-shares-a-mean")
    assert shareable(address) == (f"Who shares a mean: {third.title}", link)
    named = "/pooling-windows#step=ceil-mode"
    (folded,) = (p.find_step("ceil-mode") for p in site.pages() if p.slug == "pooling-windows")
    assert shareable(named) == (f"Pooling windows: {folded.title}", named)
    assert shareable("/instructor") is shareable("/no-such-page") is None


def test_a_learner_is_sent_no_path_of_the_server(server):
    async def everything_sent():
        async with visit(server.url, "curious") as visitor:
            sent, take = [], visitor._take
            visitor._take = lambda message: sent.append(message) or take(message)
            await visitor.socket.send(BackMsg(load_git_info=True).SerializeToString())
            await visitor.open("lab")
            return sent

    sent = wait_for(everything_sent())
    assert {"new_session"} == {"new_session", "git_info_changed"} & {
        m.WhichOneof("type") for m in sent
    }
    assert str(ROOT) not in str(sent)


def test_tabs_are_bounded_and_counted(server):
    instructor = browser(server, secret_of(server))

    async def open_many():
        async with AsyncExitStack() as tabs:
            for _ in range(6):
                await tabs.enter_async_context(visit(server.url, "eager"))
            with pytest.raises(InvalidStatus):
                await tabs.enter_async_context(visit(server.url, "eager"))
            assert instructor.get(f"{server.url}/class/news").json()["joined"] == 1
            headers = {"accept": "text/html", "cookie": "normviz-seat=eager"}
            assert "Close one" in browser(server).get(server.url, headers=headers).text

    wait_for(open_many())


def test_a_hundred_learners_can_join(server):
    instructor = browser(server, secret_of(server))

    async def join():
        async with AsyncExitStack() as tabs:
            visitors = [await tabs.enter_async_context(visit(server.url, n)) for n in range(100)]
            await visitors[-1].open()
            assert not visitors[-1].faults
            assert instructor.get(f"{server.url}/class/news").json()["joined"] == 100

    wait_for(join())


def test_the_instructor_sees_a_learner_try_and_solve_an_exercise(server):
    async def bars():
        async with visit(server.url, cookies_of(browser(server, secret_of(server)))) as instructor:
            await instructor.open("instructor")
            return str([bar.text for bar in instructor.all("progress")])

    async def work():
        async with visit(server.url, "diligent") as learner:
            await learner.open("lab")
            (editor,) = learner.python_editors
            await learner.run_cell(editor, editor.starter)
            assert re.search(r"\*0 of \d+\** have solved it · 1 still trying", await bars())
            solution = next(c.code_text for c in learner.all("code") if c.language == "python")
            for source in (solution, editor.starter):
                await learner.run_cell(editor, source)
            assert re.search(r"\*1 of \d+\** have solved it · 0 still trying", await bars())

    wait_for(work())


def test_a_hosted_copy_keeps_each_visitors_votes_apart(tmp_path):
    async def open_questions(server, http, vote=False):
        async with visit(server.url, http.cookies[seats.COOKIE]) as visitor:
            await visitor.open("who-shares-a-mean")
            if vote:
                await visitor.vote("neighbour", 1)
            return visitor.questions

    run = [sys.executable, "-m", "streamlit", "run", str(APP), "--server.headless=true"]
    hosted = ["--server.address=127.0.0.1", "--server.port=0", "--server.allowedHosts=*"]
    with Server([*run, *hosted], tmp_path) as server:
        first, second = browser(server), browser(server)
        for http in (first, second):
            http.get(server.url, headers={"accept": "text/html"})
        assert all(cookie.expires for cookie in first.cookies if cookie.name == seats.COOKIE)
        assert "neighbour" not in wait_for(open_questions(server, first, vote=True))
        assert "neighbour" not in wait_for(open_questions(server, first))
        assert "neighbour" in wait_for(open_questions(server, second))


def test_uploads_are_private_and_bounded(server):
    async def two_learners():
        async with visit(server.url, "a") as a, visit(server.url, "b") as b:
            for visitor in (a, b):
                await visitor.open()
                await visitor.change(*class_load.own_file_option(visitor))
            sample = class_load.figures(b)
            await class_load.upload_picture(server.url, a)
            assert class_load.figures(a) != sample
            b.states = dict(a.states)  # even asking for that very file
            await b.rerun("")
            assert class_load.figures(b) == sample

            assert class_load.put(server.url, b, "big", bytes(9 * 2**20)).status_code == 413
            replies = [class_load.put(server.url, b, f"{n}", bytes(7 * 2**20)) for n in range(5)]
            assert [reply.status_code for reply in replies] == [204] * 4 + [413]
            assert "up to 32 MB" in replies[-1].text

    wait_for(two_learners())


@pytest.mark.parametrize(
    ("checks", "refusal"),
    [
        (partial(sys.exit, 0), ""),
        (partial(sys.exit, 1), "a kernel failed"),
        (os.abort, "the checks crashed"),
    ],
)
def test_it_serves_only_after_the_checks_pass(monkeypatch, tmp_path, checks, refusal):
    served = []
    monkeypatch.setenv("NORMVIZ_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(policy, "current", policy.current)  # the command sets these two
    monkeypatch.setattr(cache, "_store", cache._store)
    monkeypatch.setattr(command, "_check_kernels", checks)
    # A spawned child runs `__main__` again, and Streamlit's tests leave their last script there.
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    monkeypatch.setattr(command.start, "serve", lambda *a, **k: served.append(True))
    result = CliRunner().invoke(cli.main, ["workshop", "--address", "127.0.0.1"])
    assert (result.exit_code, served) == ((1, []) if refusal else (0, [True]))
    assert refusal in result.output


@pytest.mark.parametrize(("failures", "status"), [([], 0), (["a kernel"], 1)])
def test_the_checks_fail_if_a_kernel_does(monkeypatch, failures, status):
    monkeypatch.setattr(command.signal, "signal", lambda *_: None)
    monkeypatch.setattr(command, "compile_and_check", lambda device: failures)
    with pytest.raises(SystemExit) as end:
        command._check_kernels()
    assert end.value.code == status
