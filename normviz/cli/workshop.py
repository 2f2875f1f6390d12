"""`normviz workshop`: the one way to listen beyond this computer."""

import asyncio
import multiprocessing
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

import click
import segno
from starlette.middleware import Middleware

from normviz.cli.doctor import compile_and_check
from normviz.cli.terminal import echo, write_any_text
from normviz.errors import DeviceError, InputError
from normviz.figures import count
from normviz.opencl import devices, worker
from normviz.paths import data_folder
from normviz.server import connections, owner, start
from normviz.store import Store
from normviz.ui.kit import cache, compile_ahead, policy
from normviz.workshop import class_data, heap, local_address
from normviz.workshop.classroom import Classroom
from normviz.workshop.middleware import ClassroomMiddleware
from normviz.workshop.rehearsal import rehearse
from normviz.workshop.room import MOST_CONNECTIONS, Room, class_numbers, open_class

CACHE_MEGABYTES = 256  # about a tenth of what a class of 100 takes at its peak
# A tab holds five files: its socket, its poll for news, and three in its session's event loop.
FILES_PER_TAB = 6  # and one more, for the connections that load a page
SERVER_FILES = 64  # for the libraries, the store and child processes


@click.command("workshop")
@click.option("--address", help="Listen here. Unset, this computer's address on the local network.")
@click.option("--port", type=click.IntRange(0, 65535), help="Unset, 8501 or the next that is free.")
@click.option("--url", help="The link that the class opens, if a proxy or container is between.")
@click.option("--fresh", is_flag=True, help="Start a new class. The last one's file is kept.")
@click.option("--class", "number", type=int, help="Go back to this class. Unset, the latest.")
@click.option("--data", is_flag=True, help="Put each FILE in everyone's menus, and no others.")
@click.option(
    "--open-answers/--hold-answers",
    default=None,
    help="Show answers on voting, or once revealed. Unset, as they were; a new class holds them.",
)
@click.option("--skip-checks", is_flag=True, help="Start at once, as after a restart in class.")
@click.argument("paths", metavar="[FILE...]", nargs=-1, type=click.Path(path_type=Path))
def command(
    address: str | None,
    port: int | None,
    url: str | None,
    fresh: bool,
    number: int | None,
    data: bool,
    open_answers: bool | None,
    skip_checks: bool,
    paths: tuple[Path, ...],
) -> None:
    """Serve a class: anyone who can reach this computer may join.

    It checks every kernel and goes through every page, then prints a join link with its QR
    code, and the instructor's link. It needs no internet. The class's votes and progress are
    kept in your data folder, so that a restart carries on where it stopped.
    """
    if paths and not data:
        raise click.UsageError(f"To share {paths[0]} with the class, put --data before it.")
    heap.keep_compact()
    place = local_address.choose(address, url)
    number = _class_number(fresh, number)
    shared = class_data.load(paths)
    if not skip_checks:
        _check()
    store = open_class(number)
    if open_answers is not None:
        store.votes.hold(not open_answers)
    if data:
        store.database.set_setting("data", [str(path.absolute()) for path in paths])
    cache.set_budget(CACHE_MEGABYTES * 2**20)
    classroom = policy.current = Classroom(Room(store, _most_connections()))
    classroom.class_files = shared if data else _data_shared_before(store)

    def open_doors(port: int) -> None:
        classroom.link = place.link(port)
        own_url = f"http://{place.own}:{port}"
        if not skip_checks:
            worker.load_compilers()
            _rehearse(own_url, classroom.rehearser_cookie)
        _describe(classroom, number)
        _invite(place, classroom.link)
        if not compile_ahead.ending.done():
            echo("In spare time, it goes on to compile for every control.")
        echo(compile_ahead.ending.result())

    options = {
        "server.address": place.address,
        "server.allowedHosts": place.hosts,
        "server.maxUploadSize": classroom.upload_megabytes,
        "server.maxMessageSize": 32,  # megabytes, either way
        "server.maxWidgetStateSize": 1,
    }
    start.serve(
        port,
        options=options,
        middleware=[Middleware(ClassroomMiddleware, classroom)],
        on_ready=lambda port: threading.Thread(target=open_doors, args=[port], daemon=True).start(),
    )


def _class_number(fresh: bool, asked: int | None) -> int:
    numbers = class_numbers()
    if asked is None:
        return max(numbers, default=0) + 1 if fresh else max(numbers, default=1)
    if fresh:
        raise click.UsageError("--fresh starts a new class, so it cannot go with --class.")
    if asked not in numbers:
        kept = ", ".join(map(str, numbers)) or "none"
        raise InputError(f"there is no class {asked} in {data_folder()}; it has {kept}")
    return asked


def _data_shared_before(store: Store) -> dict[str, policy.ClassFile]:
    """A file that has gone or changed since must not stop a restart."""
    shared: dict[str, policy.ClassFile] = {}
    for path in store.database.setting("data", []):
        try:
            shared |= class_data.load([Path(path)])
        except InputError as error:
            echo(f"Left out of the menus: {error}")
    return shared


def _most_connections() -> int:
    open_files = connections.allow_open_files()
    tabs = max((open_files - SERVER_FILES) // FILES_PER_TAB, 1)
    if tabs < MOST_CONNECTIONS:
        echo(f"This system allows {open_files} open files, so the class is limited to {tabs} tabs.")
    return min(tabs, MOST_CONNECTIONS)


def _check() -> None:
    """In a process of its own, since the compilers never give back the gigabyte that it takes."""
    child = multiprocessing.get_context("spawn").Process(target=_check_kernels, daemon=True)
    child.start()
    child.join()
    if child.exitcode:
        cause = "a kernel failed" if child.exitcode == 1 else "the checks crashed"
        echo(f"No workshop was started, since {cause}. --skip-checks starts one anyway.")
        raise SystemExit(1)


def _check_kernels() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches both, and the parent ends this
    write_any_text()
    try:
        device = devices.choose()
    except DeviceError as error:
        device = None
        echo(f"The class will see only numba. {error}")
    sys.exit(1 if compile_and_check(device) else 0)


def _rehearse(own_url: str, seat: str) -> None:
    echo("Going through the pages")
    try:
        if faulty := asyncio.run(rehearse(own_url, seat, lambda page: echo(f"  {page}"))):
            echo(f"These pages showed a fault, which is described above: {', '.join(faulty)}")
    except Exception as error:  # the class can still be held, so its links must be printed
        echo(f"That stopped early ({error!r}), so some pages will be slow the first time.")


def _describe(classroom: Classroom, number: int) -> None:
    store = classroom.room.store
    echo(f"\nClass {number} is kept in {store.path}")
    if learners := store.learners.count():
        echo(f"It carries on with its {count(learners, 'learner')}. --fresh starts a new class.")
    elif earlier := [other for other in class_numbers() if other < number]:
        echo(f"It is new. --class {earlier[-1]} goes back to the one before.")
    for file in classroom.class_files.values():
        echo(f"Everyone can see {file.name}, in these menus: {', '.join(sorted(file.menus))}")


def _invite(place: local_address.Place, link: str) -> None:
    echo("")
    with suppress(UnicodeError):
        "▀".encode(sys.stdout.encoding)  # a Windows pipe has no block characters
        segno.make_qr(link).terminal(compact=True, border=2)
    echo(f"The class joins at  {link}")
    echo(f"Yours alone         {owner.link(f'{link}/instructor')}")
    echo("Whoever has your link can run code on this computer: keep it off the projector.")
    for other in place.others:
        echo(f"If the class is on {other.name}, start again with --address {other.address}")
    echo("Press Ctrl+C to stop.")
