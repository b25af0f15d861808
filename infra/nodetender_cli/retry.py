"""The commands write objects that the functions and the kubelets write too."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from nodetender.errors import Conflict

T = TypeVar("T")

ATTEMPTS = 20


def retry_on_conflict(read_and_write: Callable[[], T]) -> T:
    for _ in range(ATTEMPTS - 1):
        with suppress(Conflict):
            return read_and_write()
    return read_and_write()
