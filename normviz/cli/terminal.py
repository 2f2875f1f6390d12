"""Printing text that may hold names from users' files, and showing that work is under way."""

import io
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

# Control characters, which drive a terminal, and the marks that reorder the text around them.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
QUIET_SECONDS = 1.0  # work that ends sooner shows no progress


def write_any_text() -> None:
    """Windows' own encoding for files lacks σ, so output that is not to a terminal is UTF-8."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def plain(text: str) -> str:
    """`text` with every control character but newline and tab spelled out."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def echo(text: str = "", *, err: bool = False) -> None:
    click.echo(plain(text), err=err)


@contextmanager
def progress(label: str) -> Iterator[None]:
    """Say what is being done, on standard error, once it has taken a while.

    A terminal gets a running count of seconds, which is then wiped. A log gets one line.
    """
    stream, done, start = sys.__stderr__, threading.Event(), time.monotonic()

    def show() -> None:
        if done.wait(QUIET_SECONDS) or stream is None:
            return
        if not stream.isatty():
            print(f"{label}...", file=stream, flush=True)
            return
        while True:
            line = f"{label}  {time.monotonic() - start:.0f} s"
            print(f"\r{line}", end="", file=stream, flush=True)
            if done.wait(0.25):
                break
        print(f"\r{' ' * len(line)}\r", end="", file=stream, flush=True)

    ticker = threading.Thread(target=show, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
