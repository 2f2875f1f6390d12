"""The `normviz` command. Exit status: 0 done or matching, 1 mismatch, 2 could not run or check."""

import os
import sys
from importlib import import_module
from threading import Thread
from typing import Any, NoReturn

import click

from normviz import __version__
from normviz.cli.terminal import echo, write_any_text
from normviz.errors import DeviceError, InputError

# Each is `command` in the module of its name, imported only when called, so that help is instant.
COMMANDS = {
    "run": "Run one op on files.",
    "verify": "Check a kernel's outputs, and name the mistake.",
    "model": "Check every norm and pool of an ONNX model.",
    "probe": "Write inputs that expose every known mistake.",
    "bench": "Time the ops.",
    "doctor": "List the devices, check every kernel, and say what to mend.",
    "workshop": "Serve a class.",
}
COULD_NOT_RUN, INTERRUPTED = 2, 130


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        import_module("numpy")  # first: if ml_dtypes loads it, Ctrl-C becomes an ImportError
        command: click.Command = import_module(f"normviz.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def main(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Every failure ends as one message. None may exit with 1, which means a mismatch."""
        write_any_text()
        os.environ.pop("NUMBA_DISABLE_JIT", None)  # set to debug other programs; ours must compile
        kwargs["standalone_mode"] = False
        try:
            status: Any = super().main(*args, **kwargs)
        except (click.Abort, KeyboardInterrupt):
            sys.exit(INTERRUPTED)
        except Exception as error:
            if os.environ.get("NORMVIZ_TRACEBACK") == "1":
                raise
            echo(f"normviz: {_message(error)}", err=True)
            sys.exit(COULD_NOT_RUN)
        sys.exit(status)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # as in `normviz … | head`, where click would exit with 1
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(COULD_NOT_RUN)
        except EOFError as error:  # click would take it for Ctrl-C, and say nothing
            raise RuntimeError(f"a file ended too soon ({error})") from error


def _message(error: Exception) -> str:
    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        where = f" See {context.command_path} --help." if context else ""
        return " ".join(error.format_message().split()) + where
    if isinstance(error, InputError | DeviceError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "this needs more memory than the machine has free; try part of the batch"
    return (
        f"an unexpected {type(error).__name__}: {error}. "
        "Run it again with NORMVIZ_TRACEBACK=1 to see where."
    )


@click.group(
    "normviz",
    cls=Commands,
    invoke_without_command=True,
    subcommand_metavar="[COMMAND ...]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--port", type=click.IntRange(0, 65535), help="Unset, 8501 or the next that is free.")
@click.option("--no-browser", is_flag=True, help="Print the address without opening it.")
@click.version_option(__version__, prog_name="normviz")
@click.pass_context
def main(context: click.Context, port: int | None, no_browser: bool) -> None:
    """Normalisation and pooling kernels, on numba and OpenCL, side by side.

    With no command, open the app, which only this computer can reach.
    """
    if context.invoked_subcommand is None:
        from normviz.opencl.devices import survey

        Thread(target=survey, daemon=True).start()  # its child process runs while Streamlit loads
        from normviz.server.start import serve

        serve(port, not no_browser)
    elif port is not None or no_browser:
        raise click.UsageError("--port and --no-browser before a command have no effect.")
