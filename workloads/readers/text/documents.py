"""Parse JSON logs, and say where one is cut or damaged."""

import re
from collections.abc import Iterator
from typing import Any, TypedDict

import msgspec

from batchcast.workloads import limits
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers.text.files import LogFile


def only(*keys: str, **nested: Any) -> Any:
    """The shape of a JSON object of which only these keys are wanted."""
    return TypedDict("Wanted", dict.fromkeys(keys, Any) | nested, total=False)  # type: ignore[operator]


def pieces(file: LogFile, shape: Any = Any) -> Iterator[dict[str, Any]]:
    """A document with a long list of `jobs`, as a series of small documents that each hold some of them.

    The keys before the list are in the first piece, and those after it in the last. Given a `shape`, the
    keys that it lacks may be left out, which is several times as fast.
    """
    held: list[str] = []
    size = 0
    boundary = _boundary(next(file.chunks(), ""))
    for chunk in file.chunks(2**16):
        cut = chunk.rfind(boundary) if boundary and held else -1
        if cut >= 0 and (piece := _parse("".join([*held, chunk[:cut], "}]}"]), file, shape, strict=False)):
            yield piece
            held = ['{"jobs":[']
            size = 0
            chunk = chunk[chunk.index("{", cut) :]
        elif cut >= 0:
            boundary = ""
        held.append(chunk)
        if (size := size + len(chunk)) > limits.MAX_JSON_BYTES:
            raise InputError(
                f"{file}: over the limit of {limits.MAX_JSON_BYTES >> 20} MiB of JSON in one piece"
            )
    yield _parse("".join(held), file, shape, strict=True)


def _boundary(head: str) -> str:
    """The text from the end of one job to the first key of the next."""
    first = re.search(r'"jobs"\s*:\s*\[\s*\{\s*("[^"]*")', head)
    between = first and re.search(r"\}\s*,\s*\{\s*" + re.escape(first[1]), head[first.end() :])
    return between[0] if between else ""


def _parse(text: str, file: LogFile, shape: Any, strict: bool) -> dict[str, Any]:
    try:
        document = msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        if isinstance(error, msgspec.ValidationError) and shape is not Any:
            return _parse(text, file, Any, strict)  # the reader counts the jobs that are out of shape
        if not strict:
            return {}
        cause = str(error).removeprefix("JSON is malformed: ").partition(" (byte")[0]
        fault = "truncated" if "truncated" in cause else f"damaged ({cause})"
        raise InputError(f"{file}: the JSON is {fault}") from None
    if not isinstance(document, dict) or not isinstance(document.get("jobs"), list):
        raise InputError(f'{file}: the JSON has no list of "jobs"')
    return document
