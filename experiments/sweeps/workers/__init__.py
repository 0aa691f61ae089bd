"""Call one function on many items, in local processes or on Dask, with data that each worker gets once.

Sweeps and calibration both run on these. Starting a worker takes a second or two, so keep the pool open
for all the rounds of a search.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from joblib import cpu_count

from batchcast.experiments.sweeps.workers._local import LocalWorkers
from batchcast.experiments.sweeps.workers._pool import ThisProcess, Workers
from batchcast.workloads.errors import InputError

__all__ = ["Workers", "open_workers"]


@contextmanager
def open_workers(
    shared: Any,
    workers: int | None = None,
    dask: Any = None,
    *,
    at_most: int | None = None,
    in_process: bool = False,
) -> Iterator[Workers]:
    """Start workers that call a function of yours on many items, and stop them when the block ends.

    Args:
        shared: The first argument of every call, such as a log that is already read. It is pickled with
            each worker's first item, so it can be filled while they start. A worker keeps its copy, and so
            can cache things in it.
        workers: The number of local processes. By default there is one for each core.
        dask: A scheduler's address or a cluster object, to use in place of local processes.
        at_most: Start no more local processes than this, such as the number of items.
        in_process: Let a single worker be this process, which starts at once but doesn't survive a
            plug-in's crash.

    Yields:
        The pool. `pool.map(function, items)` gives `function(shared, item)` for each item, in their order.

    Examples:
        >>> from batchcast.experiments import run
        >>> from batchcast.workloads.synthetic import generate
        >>> def mean_wait(log, policy):
        ...     return run(trace=log, settings={"scheduler.policy": policy}).metrics["wait_mean_s"]
        >>> with open_workers(generate(days=2), workers=2) as pool:
        ...     waits = pool.map(mean_wait, ["fcfs", "easy"])
        >>> len(waits)
        2
    """
    if workers is not None and (workers < 1 or dask):
        raise InputError("workers must be 1 or more, and can't go with Dask, whose cluster has its own")
    count = workers or cpu_count()
    count = min(count, at_most or count)
    pool: Workers
    if dask:
        pool = _dask_workers(shared, dask)
    elif in_process and count == 1:
        pool = ThisProcess(shared)
    else:
        pool = LocalWorkers(shared, count)
    with closing(pool):
        yield pool


def _dask_workers(shared: Any, address: Any) -> Workers:
    try:
        from batchcast.experiments.sweeps.workers._remote import DaskWorkers
    except ImportError:
        raise InputError('Dask is an extra; install it with: pip install "batchcast[dask]"') from None
    return DaskWorkers(shared, address)
