"""Workers on a Dask cluster. They need batchcast installed, but none of the user's files."""

import uuid
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker

from batchcast.experiments.sweeps._versions import code_version
from batchcast.experiments.sweeps.workers._pool import Function, Workers
from batchcast.workloads.errors import InputError, RunError

_CONNECT_TIMEOUT_S = 10


class _Delivery(WorkerPlugin):
    """The scheduler hands this to every worker, also to those that join late or replace a dead one."""

    def __init__(self, shared: Any) -> None:
        self.shared = shared
        self.code = code_version()


class _Call:
    """Hides an item from Dask, which would take a tuple or a dict for part of its graph."""

    def __init__(self, function: Function, item: Any) -> None:
        self.function = function
        self.item = item


class DaskWorkers(Workers):
    """A client of a running scheduler. Dask itself reruns what a dead worker held."""

    def __init__(self, shared: Any, address: Any) -> None:
        super().__init__()
        try:
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
        self._shared = shared
        self._name = f"batchcast-{uuid.uuid4().hex}"
        self._delivered = False
        self._futures = as_completed(loop=self._client.loop)
        self._ticket_by_key: dict[str, int] = {}

    def answers(self) -> list[tuple[int, Any]]:
        future = next(self._futures)
        try:
            answer = future.result()
        except KilledWorker:
            answer = RunError("its worker died each time; it may have run out of memory")
        except Exception as error:
            if future.cancelled():
                raise RunError("lost the Dask scheduler; run the command again") from error
            answer = error
        future.release()
        return [(self._ticket_by_key.pop(future.key), answer)]

    def _hand_out(self) -> None:
        """The scheduler gets them all, since only it knows how many workers there are."""
        self._deliver()
        tickets = {f"{self._name}-{uuid.uuid4().hex}": call.ticket for call in self._waiting}
        calls = [_Call(call.function, call.item) for call in self._waiting]
        self._waiting.clear()
        self._ticket_by_key |= tickets
        self._futures.update(self._client.map(_call, calls, delivery=self._name, key=list(tickets)))

    def _abandon(self) -> None:
        self._futures = as_completed(loop=self._client.loop)
        self._ticket_by_key.clear()

    def _deliver(self) -> None:
        try:
            if not self._delivered:
                self._client.register_plugin(_Delivery(self._shared), name=self._name)
        except Exception as error:
            raise RunError(f"Dask's scheduler and workers all need batchcast installed: {error}") from error
        self._delivered = True

    def close(self) -> None:
        if self._delivered and self._client.status == "running":
            self._client.unregister_worker_plugin(self._name)
        self._client.close()


def _call(call: _Call, delivery: str) -> Any:
    delivered: Any = get_worker().plugins[delivery]
    if delivered.code != code_version():
        raise RunError("its worker has another version of batchcast or of a numerical library")
    return call.function(delivered.shared, call.item)
