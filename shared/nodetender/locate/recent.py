"""Answers that are good for a short while. Callers that come together share one read."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from datetime import datetime, timedelta
from typing import Any, TypeVar

from nodetender.clock import Clock

T = TypeVar("T")


class Recent:
    def __init__(self, max_age: timedelta, now: Clock) -> None:
        self._max_age, self._now = max_age, now
        self._answers: dict[Hashable, tuple[datetime, Future[Any]]] = {}  # oldest first
        self._lock = threading.Lock()

    def get(self, key: Hashable, read: Callable[[], T]) -> T:
        """A failure is kept as long as an answer, so that a struggling server is not asked again at once."""
        mine: Future[T] = Future()
        with self._lock:
            now = self._now()
            while self._answers and now - next(iter(self._answers.values()))[0] >= self._max_age:
                del self._answers[next(iter(self._answers))]
            answer: Future[T] = self._answers.setdefault(key, (now, mine))[1]
        if answer is mine:
            try:
                mine.set_result(read())
            except Exception as error:
                mine.set_exception(error)
        return answer.result()
