"""What a worker learns of the files that plug-ins depend on. Each test has a worker of its own."""

import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

from batchcast.experiments.sweeps._versions import file_version, watching_plugins
from batchcast.experiments.sweeps.workers import open_workers
from batchcast.workloads.errors import RunError


def test_a_run_is_still_watched_after_one_in_another_thread_has_ended(tmp_path):
    def other_run():
        with watching_plugins():
            pass

    def run(file, _):
        with watching_plugins() as files, ThreadPoolExecutor() as threads:
            threads.submit(other_run).result()
            file.read_text()
        return files

    file = tmp_path / "data"
    file.write_text("1")
    with open_workers(file, workers=1) as pool:
        (files,) = pool.map(run, [None])
    assert files[str(file)] == file_version(str(file))


def test_a_worker_refuses_a_module_that_was_corrected_after_a_failed_run(tmp_path):
    def run(folder, _):
        sys.path.append(str(folder))
        with watching_plugins():
            return 1 / import_module("my_divisor").DIVISOR

    with open_workers(tmp_path, workers=1) as pool:
        (tmp_path / "my_divisor.py").write_text("DIVISOR = 0")
        with pytest.raises(ZeroDivisionError):
            pool.map(run, [None])
        (tmp_path / "my_divisor.py").write_text("DIVISOR = 10")
        with pytest.raises(RunError, match="has changed since its worker imported it"):
            pool.map(run, [None])
