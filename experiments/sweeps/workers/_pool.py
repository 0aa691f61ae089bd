"""What every kind of workers offers, and the simplest kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

Function = Callable[[Any, Any], Any]  # called with the shared data and one item


class Workers(ABC):
    """Calls `function(shared, item)` for many items. The function must be importable on the workers."""

    @abstractmethod
    def as_completed(self, function: Function, items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Yield each item's index with its answer, as they come. A failed call's answer is its exception.

        An item whose worker dies is tried on another. If that keeps happening, its answer is a RunError.
        """

    def map(
        self, function: Function, items: Sequence[Any], progress: Callable[[int, int], None] | None = None
    ) -> list[Any]:
        """The answers, in the order of the items. If calls fail, the first one's exception is raised."""
        answers: list[Any] = [None] * len(items)
        for done, (index, answer) in enumerate(self.as_completed(function, items), 1):
            answers[index] = answer
            if progress:
                progress(done, len(items))
        for answer in answers:
            if isinstance(answer, BaseException):
                raise answer
        return answers

    def close(self) -> None:  # noqa: B027 (not every kind has something to stop)
        """Stop the workers."""


class ThisProcess(Workers):
    """Makes the calls itself, one after another."""

    def __init__(self, shared: Any) -> None:
        self._shared = shared

    def as_completed(self, function: Function, items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        for index, item in enumerate(items):
            try:
                answer = function(self._shared, item)
            except Exception as error:
                answer = error
            yield index, answer
