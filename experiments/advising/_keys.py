"""Keep scenario keys and commands out of a director's sentences, and set them as code for the administrator.

Warnings and notes are written for the terminal too, where the key to set belongs right beside the problem.
"""

import re
from typing import NamedTuple

from markupsafe import Markup

from batchcast.experiments.files.text import printable
from batchcast.experiments.scenarios.scenario import Scenario

_SECTION = f"(?:{'|'.join(Scenario.model_fields)})"
_FILES = r"slurm\.conf|advice\.json|plan\.json"  # these only look like keys
_DOTTED = rf"(?<![\w./-])(?!{_FILES}){_SECTION}(?:\.[\w-]+)+"
_CODE = re.compile(
    rf"""(
        `[^`]+`
        | \[+{_SECTION}[\w.]*\]+
        | {_DOTTED} (?:\ =\ (?:"[^"]*"|\w+(?:\.\d+)?))?
    )""",
    re.VERBOSE,
)


class Split(NamedTuple):
    """The sentences of a text, by their reader."""

    plain: str
    technical: str  # those with a key or a command


def split(text: str) -> Split:
    sentences = re.split(r"(?<=\.) (?=[A-Z])", text)
    technical = [sentence for sentence in sentences if _CODE.search(sentence)]
    plain = [sentence for sentence in sentences if sentence not in technical]
    return Split(" ".join(plain), " ".join(technical))


def with_code(text: str) -> Markup:
    """HTML in which the keys and commands are code. All the rest stays text."""
    parts = _CODE.split(printable(text))
    parts[1::2] = [Markup("<code>{}</code>").format(code.strip("`")) for code in parts[1::2]]
    return Markup().join(parts)
