"""Printing text that may hold names from users' files."""

import re

import click

# Control characters, which drive a terminal, and the marks that reorder the text around them.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """`text` with every control character but newline and tab spelled out."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def echo(text: str = "", *, err: bool = False) -> None:
    click.echo(plain(text), err=err)
