"""Finding files, and refusing those that are missing, damaged or past a limit."""

import bz2
import gzip
import hashlib
import lzma
import threading
from functools import partial

import pyarrow as pa
import pytest

from batchcast.workloads import limits
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import read
from batchcast.workloads.readers.text.files import one_ahead, two_at_once


def swf(*jobs, header=""):
    def line(number, submit, runtime=60, cores=1):
        return f"{number} {submit} 0 {runtime} {cores} -1 -1 1 120 -1 1 1 1 -1 1 -1 -1 -1\n"

    return (header + "".join(line(*job) for job in jobs)).encode()


THREE = swf((1, 0), (2, 10), (3, 20))


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, lambda data: pa.compress(data, "zstd", asbytes=True)]
)
def test_compression_is_found_by_content(load, pack):
    assert len(load(pack(THREE)).jobs) == 3
    with pytest.raises(InputError, match=r"truncated|damaged"):
        load(pack(THREE)[:-9])


def test_folders_globs_and_lists(tmp_path):
    (tmp_path / "a.swf").write_bytes(swf((1, 0), (2, 3_600), header="; UnixStartTime: 1000000000\n"))
    (tmp_path / "b[1].swf").write_bytes(swf((2, 0), (3, 5), header="; UnixStartTime: 1000003600\n"))
    (tmp_path / "README").write_text("Our logs.\n")
    (tmp_path / "quiet-day").touch()
    for paths in (
        tmp_path,
        f"{tmp_path}/*.swf",
        [tmp_path / "b[1].swf", tmp_path / "a.swf", tmp_path / "a.swf"],
    ):
        workload = read(paths)
        assert (workload.jobs.submit.tolist(), workload.dropped) == ([0, 3_600, 3_605], {"duplicate": 1})
    assert (
        workload.inputs[str(tmp_path / "a.swf")]
        == hashlib.sha256((tmp_path / "a.swf").read_bytes()).hexdigest()
    )
    assert "README" in read(tmp_path).assumptions[0]


def test_missing_things(tmp_path):
    for path, cause in (
        (tmp_path / "x", "no such file"),
        (f"{tmp_path}/*.gz", "no such file"),
        (tmp_path, "empty"),
    ):
        with pytest.raises(InputError, match=cause):
            read(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (gzip.compress(b"\n", mtime=0), "the file is empty"),
        (b"; MaxProcs: 4\n", "holds no jobs"),
        (b"Dear diary\n", "not a job log"),
        (THREE.decode().encode("utf-16"), "save it as UTF-8"),
        (b"PK\x03\x04...", "unpack it"),
        (b"PAR1....", "truncated or damaged"),
        (THREE + b"x\n" * 5, "line 4: unreadable, like 5 of the 8 records"),
        (swf((1, 0), (2, 10**10)), "line 2: submitted more than the limit of 30 years"),
        (swf((1, 0, 60, 10**9)), "line 1: over the limit of 50,000,000 cores"),
        (swf((1, 0), header="; MaxProcs: 900000\n; MaxNodes: 900000\n"), "900,000 nodes; the limit"),
    ],
)
def test_refusals(load, content, cause):
    with pytest.raises(InputError, match=cause) as error:
        load(content)
    assert "\n" not in str(error.value)


def test_bad_options(load):
    assert "memory has no effect" in load(THREE, memory="resident").assumptions[-1]
    with pytest.raises(InputError, match="did you mean 'timezone'"):
        load(THREE, timzone="UTC")
    with pytest.raises(InputError, match="timezone: 'Mars' is not a time zone"):
        load(THREE, timezone="Mars")


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [
        ("MAX_JOBS", 2, "limit of 2 jobs"),
        ("MAX_LINE_BYTES", 30, "line 1: longer"),
        ("MAX_FILE_BYTES", 99, "GiB of text"),
    ],
)
def test_limits(load, monkeypatch, limit, value, cause):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=cause):
        load(THREE)


def test_a_flood_of_unreadable_lines_is_refused_early(load):
    with pytest.raises(InputError, match="line 4: over 100,000 records are unreadable; expected 18 numbers"):
        load(THREE + b"x\n" * 100_001)


def test_a_compression_bomb_is_refused(load):
    with pytest.raises(InputError, match="unpacks to over 200 times"):
        load(gzip.compress(THREE) + gzip.compress(b" " * 2**20 + b"\n") * 2_000)


@pytest.mark.parametrize("corrupt", [(9, 2**32), (9, 20 * 365 * 86_400), (9, 50, 2**32)])
def test_one_corrupt_time_does_not_become_centuries(load, corrupt):
    workload = load(THREE + swf(corrupt))
    assert (workload.period, workload.dropped) == ((0, 80), {"impossible times": 1})
    assert "line 4" in workload.assumptions[0]


def test_a_year_long_gap_is_no_corruption(load):
    assert len(load(THREE + swf((4, 366 * 86_400))).jobs) == 4


@pytest.mark.parametrize("ahead", [one_ahead, partial(two_at_once, int)])
def test_reading_ahead_keeps_the_order_of_blocks_and_errors_and_leaves_no_thread(ahead):
    def coming():
        yield from (0, 1)
        raise InputError("damaged")

    threads = threading.active_count()
    taken = []
    with pytest.raises(InputError, match="damaged"):
        taken.extend(ahead(coming()))
    assert taken == [0, 1]
    assert threading.active_count() == threads
