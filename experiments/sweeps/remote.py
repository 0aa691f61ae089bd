"""Run tasks on a Dask cluster, whose workers need batchcast but none of the sweep's files."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker

from batchcast.experiments.sweeps.inputs import Inputs, code_version
from batchcast.experiments.sweeps.work import Outcome, Task, perform
from batchcast.workloads.errors import InputError, RunError

_CONNECT_TIMEOUT_S = 10


class _Delivery(WorkerPlugin):
    """The scheduler hands this to every worker, also to those that join late or replace a dead one."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs


class DaskWorkers:
    def __init__(self, inputs: Inputs, address: Any) -> None:
        try:
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
        self._inputs, self._name, self._delivered = inputs, f"batchcast-{uuid.uuid4().hex}", False

    def run(self, tasks: Sequence[Task]) -> Iterator[Outcome]:
        """Dask itself reruns what a dead worker held."""
        self._deliver()
        keys = {f"{self._name}-{uuid.uuid4().hex}": task.key for task in tasks}
        futures = self._client.map(_perform, list(tasks), delivery=self._name, key=list(keys))
        for future in as_completed(futures, loop=self._client.loop):
            try:
                yield future.result()
            except KilledWorker:
                yield Outcome(keys[future.key], "its worker died each time; it may have run out of memory")
            except Exception as error:
                if future.cancelled():
                    raise RunError("lost the Dask scheduler; run the sweep again to resume it") from error
                yield Outcome(keys[future.key], f"{type(error).__name__}: {error}")
            future.release()

    def _deliver(self) -> None:
        try:
            if not self._delivered:
                self._client.register_plugin(_Delivery(self._inputs), name=self._name)
        except Exception as error:
            raise RunError(f"Dask's scheduler and workers all need batchcast installed: {error}") from error
        self._delivered = True

    def close(self) -> None:
        if self._delivered and self._client.status == "running":
            self._client.unregister_worker_plugin(self._name)
        self._client.close()


def _perform(task: Task, delivery: str) -> Outcome:
    inputs = get_worker().plugins[delivery].inputs  # type: ignore[attr-defined]
    if inputs.code != code_version():
        return Outcome(task.key, "its worker has another version of batchcast or of a numerical library")
    return perform(task, inputs)
