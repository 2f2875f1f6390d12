"""A class across a real network link, where a page is neither local nor a secure context.

The server and the browser each run in a network namespace of the test's own, joined by a pair of
virtual Ethernet devices. Neither can reach anything else.
"""

import shlex
import shutil
import subprocess
import sys
import uuid

import pytest
from playwright.sync_api import expect

from tests.browser.driver import App, find_chromium
from tests.support import need
from tests.workshop.test_server import secret_of

LAPTOP, PHONE = "10.0.0.1", "10.0.0.2"
SLOW = {"timeout": 60_000}


def ip(arguments, check=True):
    return subprocess.run(["ip", *arguments.split()], check=check, capture_output=True)


@pytest.fixture
def hosts():
    """The names of two namespaces: the instructor's laptop, and a learner's phone."""
    need(shutil.which("ip"), "iproute2")
    laptop, phone = (f"normviz-{name}-{uuid.uuid4().hex[:8]}" for name in ("laptop", "phone"))
    need(not ip(f"netns add {laptop}", check=False).returncode, "root, for network namespaces")
    try:
        ip(f"netns add {phone}")
        ip(f"-n {laptop} link add wifi type veth peer name wifi netns {phone}")
        for host, address in ((laptop, LAPTOP), (phone, PHONE)):
            ip(f"-n {host} address add {address}/24 dev wifi")
            ip(f"-n {host} link set wifi up")
            ip(f"-n {host} link set lo up")
        yield laptop, phone
    finally:
        for host in (laptop, phone):
            ip(f"netns delete {host}", check=False)


@pytest.fixture
def far_browser(browser, hosts, tmp_path):
    """Chromium on the phone. Playwright drives it through pipes, which need no network."""
    chromium = find_chromium() or browser.browser_type.executable_path
    launcher = tmp_path / "chromium"
    launcher.write_text(f'#!/bin/sh\nexec ip netns exec {hosts[1]} {shlex.quote(chromium)} "$@"\n')
    launcher.chmod(0o700)
    with browser.browser_type.launch(executable_path=launcher) as far:
        yield far


def test_a_learner_on_another_host_joins_votes_and_outlasts_a_dropped_link(
    hosts, far_browser, start_server
):
    laptop, phone = hosts
    workshop = [sys.executable, "-m", "normviz", "workshop", "--address", LAPTOP, "--skip-checks"]
    server = start_server(["ip", "netns", "exec", laptop, *workshop])
    assert server.url == f"http://{LAPTOP}:8501"
    learner, instructor = App(far_browser, server.url, phone=True), App(far_browser, server.url)
    instructor.open("instructor", secret=secret_of(server), chapter="who-shares-a-mean")
    learner.open("who-shares-a-mean").predict("neighbour", "Layer norm")
    assert not learner.page.evaluate("isSecureContext")
    sockets = ip(f"netns exec {laptop} ss --tcp --numeric --all --no-header").stdout.decode()
    states = [(fields[0], fields[3], fields[4]) for fields in map(str.split, sockets.splitlines())]
    assert [own for state, own, _ in states if state == "LISTEN"] == [f"{LAPTOP}:8501"]
    assert {peer.split(":")[0] for state, _, peer in states if state == "ESTAB"} == {PHONE}

    ip(f"-n {phone} link set wifi down")
    expect(learner.page.locator("#class-bar")).to_contain_text("out of reach", **SLOW)
    ip(f"-n {phone} link set wifi up")
    tally = instructor.page.locator(".st-key-tally-neighbour")
    expect(tally).to_contain_text("Layer norm · 1 vote", **SLOW)
    tally.get_by_role("button", name="Reveal the answer").click(**SLOW)
    expect(learner.question("neighbour")).to_contain_text("The answer: Batch norm", **SLOW)
    assert not learner.close() + instructor.close()
