"""The `batchcast` command. Its modules import heavy libraries inside each command, to keep --help quick."""

import pkgutil
import signal
import sys
from importlib import import_module

from batchcast.experiments.cli.app import app, note
from batchcast.workloads.errors import InputError, RunError


def main() -> None:
    """Run a command. Exit with 2 for bad input and 1 for a failed run, each with a one-line message."""
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        import_module(module.name)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # cleans up as after Ctrl-C
    try:
        app()
    except (InputError, RunError, OSError) as error:
        note(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
