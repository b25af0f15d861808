"""One batch's view of EC2: a single call for all its instances, made only if one of them needs it."""

import threading
import time
from collections.abc import Collection
from concurrent.futures import Executor, Future

from nodetender.aws.ec2 import Answer, Ec2
from nodetender.core.model.observed import Instance, NoInstance
from nodetender.errors import Failure

FRESH_SECONDS = 2
BRIEFLY_SECONDS = 0.5  # the longest that a live notice waits for EC2


class InstanceCache:
    def __init__(self, ec2: Ec2, ids: Collection[str], threads: Executor) -> None:
        self.ec2, self._ids, self._threads = ec2, ids, threads
        self._lock = threading.Lock()
        self._call: Future[tuple[dict[str, Answer], float]] | None = None
        self._began = 0.0

    def state(self, instance_id: str, *, briefly: bool = False) -> Instance | NoInstance:
        return self._read(instance_id, briefly, FRESH_SECONDS)

    def hints(self, instance_id: str, *, briefly: bool = False) -> Instance | NoInstance:
        """For tags and names, which an older answer gives as well."""
        return self._read(instance_id, briefly, float("inf"))

    def _read(self, instance_id: str, briefly: bool, max_age_seconds: float) -> Instance | NoInstance:
        with self._lock:
            if not self._call or (
                self._call.done() and time.time() - self._call.result()[1] > max_age_seconds
            ):
                self._began = time.time()
                self._call = self._threads.submit(lambda: (self.ec2.look_up(self._ids), time.time()))
            call, patience = self._call, self._began + BRIEFLY_SECONDS - time.time()
        try:
            answer = call.result(max(0, patience) if briefly else None)[0][instance_id]
        except TimeoutError:
            raise Failure("EC2 is slow to answer") from None
        if isinstance(answer, Failure):
            raise answer
        return answer
