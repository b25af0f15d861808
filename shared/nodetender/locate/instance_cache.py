"""What EC2 says of instances, in as few calls as will do: Karpenter and the EBS driver share our limit."""

import threading
from collections.abc import Collection
from concurrent.futures import Executor, Future
from datetime import datetime, timedelta

from nodetender.aws.ec2 import Answer, Ec2
from nodetender.clock import Clock, wait_until
from nodetender.core.model.kinds import Kind
from nodetender.core.model.observed import Instance, NoInstance
from nodetender.errors import Failure

FRESH = timedelta(seconds=2)
BRIEFLY = timedelta(seconds=0.5)  # the longest that a live notice waits for EC2
MOST_ENDED = 1000


class Ended:
    """The instances that a container last saw shutting down or terminated. Neither can ever run again."""

    def __init__(self) -> None:
        self._instances: dict[str, Instance] = {}  # oldest first
        self._lock = threading.Lock()

    def get(self, instance_id: str) -> Instance | None:
        return self._instances.get(instance_id)

    def note(self, answer: Answer) -> None:
        if isinstance(answer, Instance) and answer.state in (Kind.SHUTTING_DOWN, Kind.TERMINATED):
            with self._lock:
                self._instances[answer.id] = answer
                if len(self._instances) > MOST_ENDED:
                    del self._instances[next(iter(self._instances))]


class InstanceCache:
    """One batch's view: a single call for all its instances, made only if one of them needs it."""

    def __init__(self, ec2: Ec2, ids: Collection[str], threads: Executor, ended: Ended, now: Clock) -> None:
        self.ec2, self._ids, self._threads, self._ended, self._now = ec2, ids, threads, ended, now
        self._lock = threading.Lock()
        self._call: Future[tuple[dict[str, Answer], datetime]] | None = None
        self._began = now()

    def state(self, instance_id: str, *, briefly: bool = False) -> Instance | NoInstance:
        if (ended := self._ended.get(instance_id)) and ended.state is Kind.TERMINATED:
            return ended
        return self._read(instance_id, briefly, FRESH)

    def hints(self, instance_id: str, *, briefly: bool = False) -> Instance | NoInstance:
        """For tags and names, which an older answer gives as well."""
        return self._ended.get(instance_id) or self._read(instance_id, briefly, timedelta.max)

    def _read(self, instance_id: str, briefly: bool, max_age: timedelta) -> Instance | NoInstance:
        with self._lock:
            if not self._call or (self._call.done() and self._now() - self._call.result()[1] > max_age):
                self._began, self._call = self._now(), self._threads.submit(self._ask)
            call, began = self._call, self._began
        if briefly and not wait_until(began + BRIEFLY, [call], self._now):
            raise Failure("EC2 is slow to answer")
        answer = call.result()[0][instance_id]
        if isinstance(answer, Failure):
            raise answer
        return answer

    def _ask(self) -> tuple[dict[str, Answer], datetime]:
        answers = self.ec2.look_up(self._ids)
        for answer in answers.values():
            self._ended.note(answer)
        return answers, self._now()
