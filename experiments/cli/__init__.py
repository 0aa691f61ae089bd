"""The `batchcast` command. Its modules import heavy libraries inside each command, to keep --help quick."""

import _thread
import gc
import signal
import sys
import threading
from importlib import import_module

import typer

from batchcast.experiments.cli._app import app, note
from batchcast.workloads.errors import InputError, RunError

# The modules that register commands, in the order of --help.
_MODULES = (
    "run",
    "report",
    "logs",
    "collect",
    "init",
    "calibrate",
    "advise",
    "plan",
    "verify",
    "sweep",
    "check",
    "export",
    "plugins",
    "score_load",
    "score_jobs",
)


def main() -> None:
    """Run a command. Exit with 2 for bad input and 1 for a failed run, each with a one-line message."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # cleans up as after Ctrl-C
    sys.unraisablehook = _interrupt_again
    gc.set_threshold(50_000)  # imports make many lasting objects, which the default scans again and again
    try:
        _whole_app()()
    except (InputError, RunError, OSError) as error:
        note(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # spares the last collection, of everything, at exit


def _whole_app() -> typer.Typer:
    """The application with every command."""
    for module in _MODULES:
        import_module(f"{__name__}.{module}")
    return app


def _interrupt_again(error: "sys.UnraisableHookArgs") -> None:
    """Repeat a Ctrl-C that fell in a finaliser, where Python drops it. Matplotlib runs many of those."""
    if error.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(error)
