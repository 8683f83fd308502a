"""The command-line entry point."""

import io
import os
import sys

import typer

from app.commands import (
    annotation,
    clocks,
    deployments,
    export,
    models,
    project,
    review,
    scanning,
    survey,
    training,
)
from app.errors import EXPECTED_ERRORS, format_error
from detector.utils.process import configure_torch_environment
lazy from app.gui.shell.application import run_application
lazy from app.log import log_unexpected_error, redirect_library_output

commands = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (
    project,
    annotation,
    training,
    scanning,
    clocks,
    review,
    survey,
    deployments,
    export,
    models,
):
    commands.add_typer(module.commands)


@commands.callback(invoke_without_command=True)
def open_window(context: typer.Context) -> None:
    """Find a rare species in camera-trap photos. With no command, opens the window."""
    if context.invoked_subcommand is None:
        raise typer.Exit(run_application())
    context.with_resource(redirect_library_output())


def _configure_standard_streams() -> None:
    # A windowed program on Windows has no standard streams, but libraries write to them anyway.
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8", errors="replace"))  # noqa: SIM115
    # On Windows, redirected output uses a code page that cannot encode most of Unicode.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def main() -> None:
    configure_torch_environment()
    _configure_standard_streams()
    try:
        commands(prog_name="rarecam")
    except EXPECTED_ERRORS as error:
        sys.exit(format_error(error))
    except SystemExit, KeyboardInterrupt:
        raise
    except BaseException as error:  # a panic in a Rust extension does not derive from Exception
        sys.exit(log_unexpected_error(error))
