"""Find the jobs that have got their outcome, for a model of users to hear of."""

from batchcast.sim.api.views import Job
from batchcast.sim.engine import Engine


class Outcomes:
    """The jobs that have arrived, until they are reported as done."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._open: dict[int, Job] = {}  # by row
        self._likely: list[int] = []
        self._reported = 0

    def note(self, job: Job, arrives: bool) -> None:
        """Note a job that has just arrived, or whose attempt has ended. Either may have been its end."""
        if arrives:
            self._open[job.index] = job
        self._likely.append(job.index)

    @property
    def any_new(self) -> bool:
        """Whether a job is done that has not been reported."""
        return self._engine.job_count - self._engine.state.future.unfinished > self._reported

    def take(self) -> list[Job]:
        """The jobs that are newly done."""
        done = self._take_among(self._likely)
        self._likely = []
        if self.any_new:  # one was given up while it waited
            done += self._take_among(list(self._open))
        return done

    def _take_among(self, rows: list[int]) -> list[Job]:
        handle_of = self._engine.state.queue.handles.item
        done = [self._open.pop(row) for row in rows if row in self._open and handle_of(row) < 0]
        self._reported += len(done)
        return done
