"""The `fpgame` program: its commands, and how errors become exit statuses."""

import atexit
import gc
import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from fpgame.cli import commands
from fpgame.errors import InputError, RunError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. The status is 0 done, 1 failed, 2 bad input or 130 interrupted."""
    if arguments is None:
        # The libraries' imports make a million lasting objects, and searching those for garbage
        # takes a tenth of a run. So the first search comes latest, and most runs end before it.
        gc.set_threshold(500_000)
        gc.callbacks.append(lambda *_: gc.set_threshold(100_000))
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show μ.
    try:
        _application()(args=arguments, prog_name="fpgame")
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return 130
    except MemoryError:
        print("error: out of memory; use fewer cells, agents or snapshots", file=sys.stderr)
        return 1
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


def _application() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_program)
    # Each module imports its solvers only when its command runs, which keeps --help quick.
    for module in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{module.name}").command
        app.command(module.name)(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fpgame {version('fpgame')}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Reinforcement learning in large populations. Start with: fpgame run residuals"""
