import operator
import os
import threading
import time

import pytest

from batchcast.experiments.sweeps.workers import open_workers
from batchcast.workloads.errors import RunError


@pytest.mark.parametrize("options", [{"workers": 2}, {"workers": 1, "in_process": True}])
def test_map_keeps_the_order_and_the_pool_outlives_an_error(options):
    with open_workers({"a": 1, "b": 2}, **options) as pool:
        assert pool.map(operator.getitem, ["b", "a", "b"]) == [2, 1, 2]
        with pytest.raises(KeyError):
            pool.map(operator.getitem, ["a", "c"])
        assert pool.map(operator.getitem, ["a"]) == [1]


def test_a_worker_keeps_its_data_when_its_memory_grows():
    def grow(kept, mebibytes):
        kept.append(b"x" * mebibytes * 2**20)
        time.sleep(0.6)  # joblib's workers look for leaks once a second
        return len(kept)

    with open_workers([], workers=1) as pool:
        assert pool.map(grow, [0, 400, 0, 0, 0]) == [1, 2, 3, 4, 5]


def test_what_cant_be_pickled_fails_only_its_own_item():
    def answer(shared, item):
        return threading.Lock() if item == "lock" else shared

    with open_workers(7, workers=1) as pool:
        answers = dict(pool.as_completed(answer, [threading.Lock(), "lock", "fine"]))
    assert [type(answers[0]), type(answers[1]), answers[2]] == [TypeError, TypeError, 7]


def test_answers_that_nobody_waited_for_dont_reach_the_next_caller():
    with open_workers(10, workers=1) as pool:
        assert next(pool.as_completed(operator.add, [1, 2, 3])) == (0, 11)
        assert pool.map(operator.mul, [4, 5]) == [40, 50]


def test_what_a_worker_started_neither_hides_its_death_nor_outlives_it(tmp_path):
    psutil = pytest.importorskip("psutil")

    def fork_and_die_once(file, _):
        if file.exists():
            return "second try"
        if not (child := os.fork()):
            time.sleep(600)
        file.write_text(str(child))
        os._exit(1)

    with open_workers(tmp_path / "child", workers=1) as pool:
        assert pool.map(fork_and_die_once, [None]) == ["second try"]
    child = int((tmp_path / "child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie"


def test_no_worker_outlives_an_interruption():
    psutil = pytest.importorskip("psutil")

    def interrupt(done, total):
        raise KeyboardInterrupt

    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt), open_workers(None, workers=2) as pool:
        assert len(set(psutil.Process().children()) - before) == 2
        pool.map(lambda shared, seconds: time.sleep(seconds), [0, 600], interrupt)
    assert set(psutil.Process().children()) <= before


def test_an_error_that_cant_be_pickled_is_no_dead_worker(capfd):
    def fail(_, word):
        print(word)
        raise ValueError("locked out", threading.Lock())

    with open_workers(None, workers=1) as pool, pytest.raises(RunError, match=r"ValueError.*locked out"):
        pool.map(fail, ["once"])
    assert capfd.readouterr().out == "once\n"


def test_a_slow_call_holds_up_none_that_is_submitted_later(tmp_path):
    def call(flag, awaits_flag):
        while awaits_flag and not flag.exists():
            time.sleep(0.01)
        return awaits_flag

    with open_workers(tmp_path / "flag", workers=2) as pool:
        (slow,) = pool.submit(call, [True])
        for _ in range(2):
            (quick,) = pool.submit(call, [False])
            assert pool.answers() == [(quick, False)]
        (tmp_path / "flag").touch()
        assert pool.answers() == [(slow, True)]


@pytest.mark.parametrize("in_process, started", [(False, 1), (True, 0)])
def test_calls_that_are_withdrawn_are_never_made(in_process, started):
    def note(made, item):
        made.append(item)
        return list(made)

    with open_workers([], workers=1, in_process=in_process) as pool:
        tickets = pool.submit(note, [1, 2, 3])
        assert pool.withdraw() == list(tickets[started:])
        (last,) = pool.submit(note, [4])
        answers = {}
        while last not in answers:
            answers.update(pool.answers())
    assert answers[last] == [1] * started + [4]
