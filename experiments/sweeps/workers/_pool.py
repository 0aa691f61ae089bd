"""What every kind of workers offers, and the simplest kind."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

Function = Callable[[Any, Any], Any]  # called with the shared data and one item


class Call(NamedTuple):
    """One to make. Its ticket tells its answer from those of all the pool's other calls."""

    ticket: int
    function: Function
    item: Any


class Workers(ABC):
    """Calls `function(shared, item)` for many items. The function must be importable on the workers."""

    def __init__(self) -> None:
        self._waiting: deque[Call] = deque()
        self._tickets = 0

    def submit(self, function: Function, items: Sequence[Any]) -> range:
        """Queue a call for each item behind the earlier ones, and return their tickets at once."""
        tickets = range(self._tickets, self._tickets + len(items))
        self._tickets = tickets.stop
        self._waiting += (Call(ticket, function, item) for ticket, item in zip(tickets, items, strict=True))
        self._hand_out()
        return tickets

    @abstractmethod
    def answers(self) -> list[tuple[int, Any]]:
        """Wait until some calls have ended, and return their tickets and answers. One must be outstanding.

        A failed call's answer is its exception. An item whose worker dies is tried on another. If that keeps
        happening, its answer is a RunError.
        """

    def withdraw(self) -> list[int]:
        """Give up the calls that no worker has yet, and return their tickets."""
        tickets = [call.ticket for call in self._waiting]
        self._waiting.clear()
        return tickets

    def as_completed(self, function: Function, items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Yield each item's index with its answer, as they come. Any earlier calls are given up."""
        self.withdraw()
        self._abandon()
        tickets = self.submit(function, items)
        left = len(tickets)
        while left:
            for ticket, answer in self.answers():
                left -= 1
                yield tickets.index(ticket), answer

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

    def _hand_out(self) -> None:  # noqa: B027
        """Give the workers as many of the waiting calls as they can take."""

    def _abandon(self) -> None:  # noqa: B027
        """See that the calls which the workers have give no answer."""


class ThisProcess(Workers):
    """Makes the calls itself, one after another, and each only once an answer is asked for."""

    def __init__(self, shared: Any) -> None:
        super().__init__()
        self._shared = shared

    def answers(self) -> list[tuple[int, Any]]:
        call = self._waiting.popleft()
        try:
            answer = call.function(self._shared, call.item)
        except Exception as error:
            answer = error
        return [(call.ticket, answer)]
