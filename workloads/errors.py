"""The errors that users see as one line, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A log, scenario or argument is wrong. The message names the file, the line or key, and the cause.

    Examples:
        >>> from batchcast.workloads.readers import read
        >>> try:
        ...     read("missing.csv")
        ... except InputError as error:
        ...     print(error)
        missing.csv: no such file or folder
    """


class RunError(RuntimeError):
    """The input was valid, but the run could not finish, such as through a policy's mistake or a full disk.

    Examples:
        >>> from batchcast.sim import PolicyError
        >>> issubclass(PolicyError, RunError)
        True
    """


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest choice, or else all of them."""
    choices = list(choices)
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(choices)}" if choices else "there are none"
