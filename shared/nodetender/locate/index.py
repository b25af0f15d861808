"""Which names an instance's objects had at the last scan. A name is a hint: each is read and checked."""

import threading
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Generic, TypeVar

from nodetender.clock import Clock
from nodetender.core.model.objects import Named, Object
from nodetender.kube.api import Api

T = TypeVar("T", bound=Object)
Name = tuple[str, str]  # with its namespace

# Resting ten times as long as a scan took keeps an event's share of scanning flat as a cluster grows.
REST_FACTOR = 10
LONGEST_REST = timedelta(minutes=2)


class NotYet(Exception):
    """Only a scan can tell, and the ration of scans is used up."""

    def __init__(self, at: datetime) -> None:
        self.at = at


class Index(Generic[T]):
    def __init__(
        self,
        api: Api,
        kind: type[T],
        key_of: Callable[[T], str | None],
        scan: Callable[[], Iterable[tuple[str | None, Named]]],
        now: Clock,
    ) -> None:
        self._api, self._kind, self._key_of, self._scan, self._now = api, kind, key_of, scan, now
        self._names: dict[str, tuple[Name, ...]] = {}
        self._scanned_at = self._rests_until = datetime.min.replace(tzinfo=UTC)
        self._lock = threading.Lock()

    def knows(self, key: str) -> bool:
        return key in self._names

    def remember(self, key: str, name: str) -> None:
        """A name that another container found. It is read beside those that this one knows."""
        self._names[key] = tuple(dict.fromkeys([(name, ""), *self._names.get(key, ())]))

    def covers(self, since: datetime) -> bool:
        """Whether the last scan saw every object that existed at `since` and still does."""
        return self._scanned_at >= since

    def get(self, key: str, guesses: Iterable[str] = (), *, besides: Iterable[T] = ()) -> list[T]:
        """The objects under the remembered names or, failing that, under the first right guess."""
        in_hand = {(one.name, one.namespace) for one in besides}
        remembered = [name for name in self._names.get(key, ()) if name not in in_hand]
        if found := [one for name in remembered if (one := self._proven(key, name))]:
            return found
        for guess in dict.fromkeys(guesses):
            if (guess, "") not in remembered and (one := self._proven(key, (guess, ""))):
                self._names[key] = ((guess, ""),)
                return [one]
        return []

    def find(self, key: str, since: datetime, guesses: Iterable[str] = (), *, force: bool = False) -> list[T]:
        """As `get`, but an empty answer means that there was no such object at `since`."""
        covered = self.covers(since)
        if (found := self.get(key, guesses)) or covered:
            return found
        self.rescan(since, force=force)
        return self.get(key)

    def rescan(self, since: datetime, *, force: bool) -> None:
        """Makes the index cover `since`. Callers that come together share one scan."""
        if self.covers(since):
            return
        with self._lock:
            if self.covers(since):
                return
            began = self._now()
            if began < self._rests_until and not force:
                raise NotYet(self._rests_until)
            names: dict[str, tuple[Name, ...]] = {}
            for key, listed in self._scan():
                if key:
                    names[key] = (*names.get(key, ()), (listed.name, listed.namespace))
            self._names, self._scanned_at = names, began
            ended = self._now()
            self._rests_until = ended + min((ended - began) * REST_FACTOR, LONGEST_REST)

    def _proven(self, key: str, name: Name) -> T | None:
        found = self._api.get(self._kind, *name)
        return found if found and self._key_of(found) == key else None
