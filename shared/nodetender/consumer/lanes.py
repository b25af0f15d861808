"""The threads that make a container's calls, kept apart so that one slow kind holds up no other."""

import random
from concurrent.futures import Executor, ThreadPoolExecutor
from datetime import datetime, timedelta

from nodetender.core.model.actions import (
    Complete,
    Delete,
    Evict,
    Forward,
    Heartbeat,
    Patch,
    Release,
    Terminate,
    Write,
)

EVICTIONS_AT_ONCE = 64  # for each cluster
HANGING = timedelta(seconds=10)  # a write that fails after this long has hung
REST_SECONDS = (30, 90)  # at random, so that containers do not all try again together


class Lanes:
    """One cluster's. Threads are made only as they are needed."""

    def __init__(self) -> None:
        self._rests_until: dict[type, datetime] = {}
        self._answered: dict[type, datetime] = {}
        self.renew()

    def renew(self) -> None:
        """The threads of a pool that nobody holds any more end, once they are idle."""
        self.evictions, self.writes = ThreadPoolExecutor(EVICTIONS_AT_ONCE), ThreadPoolExecutor(48)
        self.aws, self.reads = ThreadPoolExecutor(16), ThreadPoolExecutor(48)

    def of(self, write: Write) -> Executor:
        if isinstance(write, Heartbeat | Complete | Forward | Terminate):
            return self.aws
        # A deadline's deletes never queue behind these.
        return self.evictions if isinstance(write, Evict | Release) else self.writes

    def is_resting(self, write: Write, now: datetime) -> bool:
        """The changes queue has five containers, and each write that hangs holds one for 14 s.

        So where all writes of a kind hang, work that is not urgent fails at once for a while.
        """
        return now < self._rests_until.get(_kind(write), now)

    def note(self, write: Write, began: datetime, now: datetime, *, failed: bool) -> None:
        kind = _kind(write)
        if not (failed and now - began >= HANGING):
            self._answered[kind] = now
            self._rests_until.pop(kind, None)
        elif kind not in self._answered or self._answered[kind] <= began:
            self._rests_until[kind] = now + timedelta(seconds=random.uniform(*REST_SECONDS))


def _kind(write: Write) -> type:
    return type(write.target) if isinstance(write, Patch | Delete) else type(write)
