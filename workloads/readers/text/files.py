"""Find log files, and read them, compressed or not, in blocks of lines of bounded size."""

import bz2
import glob
import gzip
import hashlib
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from batchcast.workloads import limits
from batchcast.workloads.errors import InputError
from batchcast.workloads.privacy import note_source
from batchcast.workloads.readers import _archive
from batchcast.workloads.records.facts import LINES_PER_FILE
from batchcast.workloads.slurm.snapshot import Snapshot, is_snapshot

Block = TypeVar("Block")
Converted = TypeVar("Converted")

BLOCK_CHARS = 4 * 2**20
HEAD_CHARS = 2**16
_ALWAYS_UNPACKED = 16 * 2**20  # characters, however well they were compressed

_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.input_stream(file, "zstd"),
    b"": lambda file: file,
}


@dataclass
class LogFile:
    """One file of a log."""

    path: Path
    position: int = 0
    named: bool = True  # the user named this very file, rather than a folder or a pattern
    unit: str = "line"  # what its places count
    open_line: int | None = None  # the place of a last line that no line break ends, once it has been read

    def __str__(self) -> str:
        return str(self.path)

    @property
    def head(self) -> str:
        """The opening text, which tells the format."""
        return next(self.chunks(HEAD_CHARS), "")

    @property
    def first_place(self) -> int:
        """The place of its first line. A place tells both a file and a line of it."""
        return self.position * LINES_PER_FILE + 1

    def where(self, place: int) -> str:
        """A place in the file, for messages."""
        return f"{self}, {self.unit} {place % LINES_PER_FILE}"

    def sha256(self) -> str:
        """The hash of the file as it is stored."""
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def chunks(self, size: int | None = None) -> Iterator[str]:
        """The text, in pieces. Bytes that aren't UTF-8 are spelled out, so unlike names stay unlike."""
        note_source(self.path)
        try:
            with self.path.open("rb") as file:
                magic = file.peek(8)
                total = 0
                opener = next(opener for start, opener in _OPENERS.items() if magic.startswith(start))
                with io.TextIOWrapper(opener(file), "utf-8-sig", "backslashreplace") as text:
                    while chunk := text.read(size or BLOCK_CHARS):
                        self._check_size(total := total + len(chunk), file.tell())
                        yield chunk
        except EOFError:
            raise InputError(f"{self}: the compressed file is truncated") from None
        except (OSError, zlib.error, lzma.LZMAError) as error:
            cause = getattr(error, "strerror", None) or f"the compressed file is damaged ({error})"
            raise InputError(f"{self}: {cause}") from None

    def _check_size(self, unpacked: int, packed: int) -> None:
        if unpacked > limits.MAX_FILE_BYTES:
            raise InputError(f"{self}: over the limit of {limits.MAX_FILE_BYTES >> 30} GiB of text")
        if unpacked > max(_ALWAYS_UNPACKED, limits.MAX_COMPRESSION * packed):
            raise InputError(f"{self}: unpacks to over {limits.MAX_COMPRESSION} times its size")

    def lines(self) -> Iterator[tuple[pa.Array, int]]:
        """Runs of whole lines, each with the place of its first."""
        place = self.first_place
        rest = ""
        for chunk in self.chunks():
            end = chunk.find("\n")
            if len(rest) + (len(chunk) if end < 0 else end) > limits.MAX_LINE_BYTES:
                raise InputError(
                    f"{self.where(place)}: longer than the limit of {limits.MAX_LINE_BYTES >> 20} MiB"
                )
            lines = pc.split_pattern(pa.array([rest + chunk], pa.large_string()), "\n").values
            rest = lines[-1].as_py()
            yield lines[:-1], place
            place += len(lines) - 1
        if rest:
            self.open_line = place
            yield pa.array([rest], pa.large_string()), place


def blocks(*files: LogFile, start: int = 1) -> Iterator[pd.Series]:
    """The lines from `start` on that aren't blank, a few megabytes at a time, indexed by their places."""
    texts: list[pa.Array] = []
    places: list[np.ndarray] = []
    size = 0
    for file in files:
        for lines, first in file.lines():
            if size >= BLOCK_CHARS / 2 and len(lines) > 1:
                yield _block(texts, places, start)
                texts = []
                places = []
                size = 0
            texts.append(lines)
            places.append(np.arange(first, first + len(lines)))
            size += lines.nbytes
    if texts:
        yield _block(texts, places, start)


def one_ahead(coming: Iterator[Block]) -> Iterator[Block]:
    """Make the next block on another thread while this one is used. Arrow and zlib let both run at once."""
    with ThreadPoolExecutor(1) as thread:
        following = thread.submit(next, coming, None)
        while (block := following.result()) is not None:
            following = thread.submit(next, coming, None)
            yield block


def two_at_once(convert: Callable[[Block], Converted], coming: Iterator[Block]) -> Iterator[Converted]:
    """Convert two blocks at a time on other threads, and yield them in order."""
    with ThreadPoolExecutor(2) as threads:
        for converted in one_ahead(threads.submit(convert, block) for block in coming):
            yield converted.result()


def _block(texts: list[pa.Array], places: list[np.ndarray], start: int) -> pd.Series:
    lines = pd.Series(pc.ascii_rtrim(pa.concat_arrays(texts), " "), np.concatenate(places), "str")
    blank = (lines == "") | lines.str.isspace() | (lines.index % LINES_PER_FILE < start)
    return lines[~blank] if blank.any() else lines


def find_files(paths: Iterable[str | os.PathLike[str]]) -> list[LogFile]:
    """The files behind paths, folders, globs and archive names, each once."""
    found = {
        path.resolve(): (path, path == Path(text)) for text in paths for path in _expand(os.fspath(text))
    }
    return [LogFile(path, position, named) for position, (path, named) in enumerate(found.values())]


def _expand(text: str) -> list[Path]:
    if text.startswith(_archive.PREFIX):
        return [_archive.fetch(text.removeprefix(_archive.PREFIX))]
    path = Path(os.path.expanduser(text))  # noqa: PTH111
    if not text or not os.path.exists(path):  # noqa: PTH110
        matches = sorted(set(glob.glob(str(path), recursive=True)) - {str(path), "."})  # noqa: PTH207
        if not matches:
            raise InputError(f"{text}: no such file or folder")
        return [file for match in matches for file in _contents(Path(match))]
    if not (files := _contents(path)):
        raise InputError(f"{text}: {'the folder is empty' if path.is_dir() else 'not a regular file'}")
    return files


def _contents(path: Path) -> list[Path]:
    """A file, a snapshot's files of jobs, or the files under a folder that aren't hidden."""
    if is_snapshot(path):
        return Snapshot(path).job_files
    if not path.is_dir():
        return [path] if path.is_file() else []
    visible = (file for file in path.rglob("*") if "/." not in f"/{file.relative_to(path).as_posix()}")
    return sorted(file for file in visible if file.is_file())
