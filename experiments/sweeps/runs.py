"""Get the outcome of each run: from the journal if it was finished before, or else from a worker."""

from collections.abc import Callable, Iterable, Sequence

from batchcast.experiments.sweeps.inputs import Inputs
from batchcast.experiments.sweeps.journal import Journal
from batchcast.experiments.sweeps.work import Outcome, Task, perform
from batchcast.experiments.sweeps.workers import Workers

OnOutcome = Callable[[Outcome], None]


class Runs:
    """The runs of one sweep. Those that finish go into the journal, and failures are only remembered."""

    def __init__(self, inputs: Inputs, journal: Journal, workers: Workers) -> None:
        self.inputs = inputs
        self.journal = journal
        self._workers = workers
        self._failed: dict[str, Outcome] = {}
        self._under_way: dict[int, tuple[Task, OnOutcome | None]] = {}  # by ticket

    def lacking(self, tasks: Iterable[Task]) -> list[Task]:
        """The tasks still to start, each once. Variants that come to the same scenario share a run."""
        unique: dict[str, Task] = {}
        for task in tasks:
            if task.key not in unique or task.whole:
                unique[task.key] = task
        for started, _ in self._under_way.values():
            if started.key in unique and started.whole >= unique[started.key].whole:
                del unique[started.key]
        untried = (task for task in unique.values() if task.key not in self._failed)
        return [task for task in untried if not self.journal.has(task.key, task.whole)]

    def start(self, tasks: Iterable[Task], on_outcome: OnOutcome | None = None) -> None:
        """Queue those that are lacking. `on_outcome` gets each once it is stored, during any `complete`."""
        new = self.lacking(tasks)
        if not new:
            return
        self.journal.open()
        for ticket, task in zip(self._workers.submit(perform, new), new, strict=True):
            self._under_way[ticket] = task, on_outcome

    def complete(self, tasks: Sequence[Task], on_outcome: OnOutcome | None = None) -> None:
        """Wait for these runs, and start those that are lacking. Other runs may still be under way after."""
        self.start(tasks, on_outcome)
        keys = {task.key for task in tasks}
        awaited = {ticket for ticket, (task, _) in self._under_way.items() if task.key in keys}
        while awaited:
            for ticket, answer in self._workers.answers():
                awaited.discard(ticket)
                self._store(ticket, answer)

    def outcome(self, task: Task) -> Outcome:
        return self.journal.outcomes.get(task.key) or self._failed[task.key]

    def _store(self, ticket: int, answer: object) -> None:
        task, on_outcome = self._under_way.pop(ticket)
        outcome = answer if isinstance(answer, Outcome) else Outcome(task.key, str(answer))
        if outcome.error is None:
            self.journal.add(outcome)
        else:
            self._failed[outcome.key] = outcome
        if on_outcome:
            on_outcome(outcome)
