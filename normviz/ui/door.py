"""A workshop's front door: it seats visitors, bounds their tabs and uploads, and tells the news."""

import re
import secrets
import time
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.runtime import Runtime

from normviz.ui import owner, site
from normviz.ui.classroom import Classroom
from normviz.workshop.room import View
from normviz.workshop.visitor import SEAT

TAB_MEGABYTES, ROOM_MEGABYTES = 32, 384  # of uploads, held at once
NOTICE_SECONDS = 10
UPLOAD = re.compile(r"/_stcore/upload_file/([^/]+)/")
LAUNCH = secrets.token_hex(4)  # tells an offer from one made before a restart


class Door:
    def __init__(self, app: ASGIApp, classroom: Classroom) -> None:
        self.app, self.classroom, self.room = app, classroom, classroom.room
        self.notices: dict[str, tuple[float, str]] = {}  # by seat, until a time
        self.arriving: list[tuple[str, int]] = []  # uploads under way: session and bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        cookies = HTTPConnection(scope).cookies
        seat, instructor = cookies.get(SEAT, "")[:64], owner.proves(cookies)
        if scope["type"] == "websocket":
            if instructor or seat == self.classroom.rehearser:
                return await self.app(scope, receive, send)
            return await self.sit(seat or secrets.token_hex(16), scope, receive, send)
        request = Request(scope, receive)
        if scope["path"].startswith("/class/"):
            await (await self.answer(request, seat, instructor))(scope, receive, send)
        elif request.method == "PUT" and (found := UPLOAD.match(scope["path"])):
            await self.upload(request, found[1], seat, send)
        elif "text/html" not in request.headers.get("accept", ""):
            await self.app(scope, receive, send)
        elif not instructor and (refusal := self.room.refusal(seat)):
            await PlainTextResponse(refusal, 429)(scope, receive, send)
        else:
            await self.app(scope, receive, send if seat else _seating(send))

    async def sit(self, seat: str, scope: Scope, receive: Receive, send: Send) -> None:
        if self.room.refusal(seat):
            return await send({"type": "websocket.close", "code": 1013})
        self.room.enter(seat)
        try:
            await self.app(
                scope, partial(_receive_discreetly, receive), partial(_send_discreetly, send)
            )
        finally:
            self.room.leave(seat)

    async def answer(self, request: Request, seat: str, instructor: bool) -> Response:
        what = request.url.path.removeprefix("/class/")
        if what == "news":
            return JSONResponse(self.news(seat, instructor), headers={"cache-control": "no-store"})
        if not instructor or request.method != "POST" or what not in ("view", "offer"):
            return Response(status_code=403)
        if view := shareable((await request.body()).decode(errors="replace")):
            self.room.view = view
            if what == "offer":
                self.room.offer(view)
        return Response(status_code=204 if view or what == "view" else 422)

    def news(self, seat: str, instructor: bool) -> dict[str, Any]:
        room, (until, notice) = self.room, self.notices.get(seat, (0, ""))
        offer = room.offered and room.offered._asdict() | {"id": f"{LAUNCH}-{room.offers}"}
        news = {"revealed": list(room.revealed), "holding": room.holding, "offer": offer}
        news |= {"notice": notice} if time.monotonic() < until else {}
        return news | ({"instructor": True, "joined": room.joined} if instructor else {})

    async def upload(self, request: Request, session: str, seat: str, send: Send) -> None:
        """Streamlit bounds one file's size, but keeps any number of them in memory."""
        length = request.headers.get("content-length", "")
        size = int(length) if length.isdecimal() else self.classroom.upload_megabytes * 2**20
        held = [*_uploads(), *self.arriving, (session, size)]
        if sum(n for who, n in held if who == session) > TAB_MEGABYTES * 2**20:
            why = f"A page holds up to {TAB_MEGABYTES} MB of files in a class. Remove one first."
        elif sum(n for _, n in held) > ROOM_MEGABYTES * 2**20:
            why = f"The class's files fill all {ROOM_MEGABYTES} MB kept for them. Use a sample."
        else:
            self.arriving.append((session, size))
            try:
                return await self.app(request.scope, request.receive, send)
            finally:
                self.arriving.remove((session, size))
        # The file picker shows only a status, so the reason goes out with the news.
        now = time.monotonic()
        self.notices = {who: notice for who, notice in self.notices.items() if notice[0] > now}
        self.notices[seat] = now + NOTICE_SECONDS, why
        await PlainTextResponse(why, 413)(request.scope, request.receive, send)


def _uploads() -> list[tuple[str, int]]:
    """Each file's session and size. When room is short, those whose tab has gone are dropped."""
    runtime = Runtime.instance()
    manager: Any = runtime._uploaded_file_mgr
    sessions = list(manager.file_storage.items())
    held = [(who, len(file.data)) for who, files in sessions for file in list(files.values())]
    if sum(size for _, size in held) > ROOM_MEGABYTES * 2**20 / 2:
        for who in {who for who, _ in held if not runtime.is_active_session(who)}:
            manager.remove_session_files(who)
    return [(who, size) for who, size in held if who in manager.file_storage]


async def _send_discreetly(send: Send, message: Message) -> None:
    """Streamlit tells each browser where its script lies, which would name the instructor."""
    if data := message.get("bytes"):
        told = ForwardMsg.FromString(data)
        if told.HasField("new_session"):
            told.new_session.main_script_path = "app.py"
            message["bytes"] = told.SerializeToString()
    await send(message)


async def _receive_discreetly(receive: Receive) -> Message:
    """And it would tell any that asks of the git checkout that the script lies in."""
    while True:
        message = await receive()
        if not BackMsg.FromString(message.get("bytes") or b"").HasField("load_git_info"):
            return message


def _seating(send: Send) -> Send:
    async def with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            cookie = f"{SEAT}={secrets.token_hex(16)}; Path=/; HttpOnly; SameSite=Lax"
            MutableHeaders(scope=message).append("set-cookie", cookie)
        await send(message)

    return with_cookie


def shareable(address: str) -> View | None:
    """The instructor's address as a link for the class: no secret, and no prediction."""
    parts = urlsplit(address)
    pages = {"/" if p.section == "start" else f"/{p.slug}": p for p in site.pages()}
    if parts.path not in pages or parts.path == "/instructor":
        return None
    page = pages[parts.path]
    private = {owner.PARAMETER, *(question.key for question in page.questions)}
    query, fragment = (
        [
            pair
            for pair in parse_qsl(part)
            if pair[0] not in private and owner.SECRET not in str(pair)
        ]
        for part in (parts.query, parts.fragment)
    )
    step = dict(fragment).get("step", "")
    title = page.title + (f", step {step}" if step.isdecimal() else "")
    tail = "".join(
        mark + urlencode(pairs) for mark, pairs in (("?", query), ("#", fragment)) if pairs
    )
    return View(title, parts.path + tail)
