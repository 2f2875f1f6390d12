"""Starting the app safely: on loopback, for its own pages only, and contacting nobody."""

import threading
import tomllib
import webbrowser
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import streamlit as st
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit import net_util
from streamlit.web.server.starlette.starlette_websocket import is_host_allowed

from normviz.paths import ROOT
from normviz.ui import host, owner

LOOPBACK = {"localhost", "127.0.0.1", "::1"}
CONFIG = ROOT / ".streamlit" / "config.toml"
# The browser may load nothing from any other host, whatever a page or a user's text asks for.
POLICY = b"default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"

# Streamlit asks outside hosts for this machine's address: for its banner on a wildcard address,
# and when a request's Origin is not its Host. It has no setting for that.
net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]


class OwnPagesOnly:
    """Refuse a request made under another name (DNS rebinding) or by another site's page.

    Streamlit checks Host on its socket alone, and trusts an Origin on any port of this machine.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self.allows(Headers(scope=scope)):
            await self.app(scope, receive, partial(_with_policy, send))
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            text = "normviz answers only at the address that it printed when it started."
            await PlainTextResponse(text, 403)(scope, receive, send)

    @staticmethod
    def allows(headers: Headers) -> bool:
        name, origin = headers.get("host"), headers.get("origin")
        return is_host_allowed(name) and (origin is None or origin.partition("://")[2] == name)


async def _with_policy(send: Send, message: Message) -> None:
    if message["type"] == "http.response.start":
        message["headers"] = [*message.get("headers", ()), (b"content-security-policy", POLICY)]
    await send(message)


MIDDLEWARE = [Middleware(OwnPagesOnly), Middleware(owner.SecretToCookie)]


@asynccontextmanager
async def lifespan(app: Any) -> AsyncIterator[None]:
    """The start of `streamlit run app.py`."""
    threading.Thread(target=_warm_up, daemon=True).start()
    names = set(st.get_option("server.allowedHosts"))
    if not names or {*names, st.get_option("server.address")} - LOOPBACK:
        from normviz.ui.sharing import SharedHost

        host.current = SharedHost()  # it was set up for others to reach
    link = owner.link(f"http://127.0.0.1:{st.get_option('server.port')}/lab")
    print(f"To run your own kernels in the Lab, open {link}", flush=True)
    yield


def _warm_up() -> None:
    """Load what the first page needs while the browser is still opening."""
    from normviz import InstanceNorm, samples
    from normviz.opencl import devices
    from normviz.ui import site

    threading.Thread(target=devices.survey, daemon=True).start()  # it waits on a child process
    site.pages()
    InstanceNorm().forward(samples.photo())


def settings() -> dict[str, Any]:
    """.streamlit/config.toml, as dotted names."""

    def flatten(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in table.items():
            if isinstance(value, dict):
                yield from flatten(value, f"{prefix}{name}.")
            else:
                yield prefix + name, value

    return dict(flatten(tomllib.loads(CONFIG.read_text("utf-8")), ""))


def serve(
    port: int | None = None,
    open_browser: bool = True,
    *,
    options: Mapping[str, Any] = {},
    middleware: Sequence[Middleware] = (),
    on_ready: Callable[[int], None] | None = None,
) -> None:
    """Run the app until it is interrupted. With no port, take the first free one from 8501.

    `options` override Streamlit's settings, such as "server.address" and "server.allowedHosts".
    `on_ready` is given the port once it is open, and replaces the printed address.
    """
    from normviz.ui import site

    def announce(port: int) -> None:
        address = f"http://127.0.0.1:{port}/"
        print(f"normviz is running at {owner.link(address)}")
        print("That link lets you run code in the Lab, so keep it to yourself.")
        print("Press Ctrl+C to stop it.", flush=True)
        if open_browser:
            link = owner.single_use_link(address)
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

    @asynccontextmanager
    async def started(app: Any) -> AsyncIterator[None]:
        threading.Thread(target=_warm_up, daemon=True).start()
        (on_ready or announce)(st.get_option("server.port"))
        yield

    quiet = {"server.headless": True, "logger.hideWelcomeMessage": True, "logger.level": "warning"}
    chosen = {} if port is None else {"server.port": port}
    app = st.App(site.main, middleware=[*MIDDLEWARE, *middleware], lifespan=started)
    with suppress(KeyboardInterrupt):
        app.run(config=settings() | quiet | chosen | dict(options))
