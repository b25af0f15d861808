"""Apply: makes a result's calls side by side, each as soon as those that it names allow."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from datetime import datetime

from nodetender.consumer.batch import Batch
from nodetender.consumer.writer import Writer
from nodetender.core.model.actions import Action, Write
from nodetender.core.model.requests import Work
from nodetender.core.model.result import DONE, PATIENCE, Answer, Applied, Result, Status
from nodetender.errors import Conflict
from nodetender.locate.fleet import LiveCluster

MOST_ATTEMPTS = 12  # each instance of a batch may lose the Lease to each of the others
TICK_SECONDS = 0.1  # how often the clock is read while calls are out


class Applier:
    def __init__(self, batch: Batch, cluster: LiveCluster, work: Work, result: Result) -> None:
        self.applied = Applied()
        self._batch, self._result, self._lanes = batch, result, batch.lanes[cluster.name]
        self._writer = Writer(batch, cluster, work.instance_id, result.mode, work.is_urgent(batch.now()))
        self._waiting = list(result.actions)
        self._running: dict[Future[Answer], Action] = {}
        self._ready_since: dict[Action, datetime] = {}

    def run(self, until: datetime) -> bool:
        """Whether every action had its answer by then. The rest go on."""
        while True:
            self._waiting = [action for action in self._waiting if not self._begin(action)]
            if not self._running or self._batch.now() >= until:
                return not self._running
            for future in wait(self._running, TICK_SECONDS, FIRST_COMPLETED).done:
                self.applied.answers[self._running.pop(future)] = future.result()

    def finish(self) -> Applied:
        """With an answer for each action, in the plan's order."""
        self.run(self._batch.answers_by)
        for future, action in self._running.items():
            why = "the invocation ran out of time"
            self.applied.answers[action] = Answer(Status.SKIPPED if future.cancel() else Status.FAILED, why)
        too_late = Answer(Status.SKIPPED, "the invocation ran out of time")
        return Applied({one: self.applied.answers.get(one, too_late) for one in self._result.actions})

    def _begin(self, action: Action) -> bool:
        answers = self.applied.answers
        if any(needed not in answers for needed in action.needs) or self._lets_others_go_first(action):
            return False
        if answer := self.applied.why_skipped(action):
            answers[action] = answer
        elif isinstance(action, Write):
            self._running[self._lanes.of(action).submit(self._writer.write, action)] = action
        else:
            answers[action] = DONE
        return True

    def _lets_others_go_first(self, action: Action) -> bool:
        if all(one in self.applied.answers for one in (*action.after, action.unless) if one):
            return False
        now = self._batch.now()
        return now < self._ready_since.setdefault(action, now) + PATIENCE


def retry_on_conflict(one_pass: Callable[[bool], bool]) -> None:
    """Makes the pass again, and tells it so, until it says that its plan held."""
    for attempt in range(MOST_ATTEMPTS):
        with suppress(Conflict):
            if one_pass(attempt > 0):
                return
    raise Conflict("the instance's objects keep changing")
