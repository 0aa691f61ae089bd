"""Parse JSON logs, and say where one is cut or damaged."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from batchcast.workloads import limits
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers.files import LogFile


def pieces(file: LogFile) -> Iterator[dict[str, Any]]:
    """A document with a long list of `jobs`, as a series of small documents that each hold some of them.

    The keys before the list are in the first piece, and those after it in the last.
    """
    held: list[str] = []
    size, boundary = 0, _boundary(next(file.chunks(), ""))
    for chunk in file.chunks(2**16):
        cut = chunk.rfind(boundary) if boundary and held else -1
        if cut >= 0 and (piece := _parse("".join([*held, chunk[:cut], "}]}"]), file, strict=False)):
            yield piece
            held, size, chunk = ['{"jobs":['], 0, chunk[chunk.index("{", cut) :]
        elif cut >= 0:
            boundary = ""
        held.append(chunk)
        if (size := size + len(chunk)) > limits.MAX_JSON_BYTES:
            raise InputError(
                f"{file}: over the limit of {limits.MAX_JSON_BYTES >> 20} MiB of JSON in one piece"
            )
    yield _parse("".join(held), file, strict=True)


def _boundary(head: str) -> str:
    """The text from the end of one job to the first key of the next."""
    first = re.search(r'"jobs"\s*:\s*\[\s*\{\s*("[^"]*")', head)
    between = first and re.search(r"\}\s*,\s*\{\s*" + re.escape(first[1]), head[first.end() :])
    return between[0] if between else ""


def _parse(text: str, file: LogFile, strict: bool) -> dict[str, Any]:
    try:
        document = from_json(text, cache_strings="keys")
    except ValueError as error:
        if not strict:
            return {}
        cause = str(error).partition(" at line")[0]
        raise InputError(
            f"{file}: the JSON is {'truncated' if 'EOF' in cause else f'damaged ({cause})'}"
        ) from None
    if not isinstance(document, dict) or not isinstance(document.get("jobs"), list):
        raise InputError(f'{file}: the JSON has no list of "jobs"')
    return document
