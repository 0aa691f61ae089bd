"""Keep a fit's small products of matrices on one thread.

More threads don't speed them up, and then spin between fits. That doubles a replay's CPU time.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[Any]:
    """A context in which BLAS uses no more."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    """Finding the libraries takes longer than a fit."""
    return ThreadpoolController()
