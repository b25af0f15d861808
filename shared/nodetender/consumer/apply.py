"""Apply: runs a decision's actions. The only place that knows what dry run and paused mean."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar, assert_never

from nodetender.aws.autoscaling import AutoScaling
from nodetender.consumer.batch import Batch
from nodetender.core.model.actions import (
    Action,
    Complete,
    Decision,
    Delete,
    Evict,
    Finished,
    Forward,
    Heartbeat,
    Patch,
    Started,
    Write,
    WriteSlot,
    is_undo,
)
from nodetender.core.model.notices import Hook
from nodetender.core.model.objects import Node, Object, Pod
from nodetender.core.model.requests import POLL, FollowUp, KubeEvent, Request, Work
from nodetender.errors import Conflict, Failure, Refused
from nodetender.locate.fleet import LiveCluster

T = TypeVar("T")

MOST_ATTEMPTS = 12  # each instance of a batch may lose the Lease to each of the others
EVICTION_SECONDS = 11  # outlasts an admission webhook that hangs for the usual ten
HOOK_SECONDS = 4  # of the invocation, which pods leave for what comes after them


class HookEnded(Conflict):
    """News that the plan did not have."""

    def __init__(self, hook: Hook) -> None:
        super().__init__(f"hook {hook.name} no longer waits")
        self.hook = hook


def retry_on_conflict(request: Callable[[bool], T]) -> T:
    """Looks again, and tells `look` so, for as long as acting shows its decision to be stale."""
    for attempt in range(MOST_ATTEMPTS - 1):
        with suppress(Conflict):
            return request(attempt > 0)
    return request(True)


@dataclass
class Applier:
    """Collects what was done, also when an action fails part way."""

    batch: Batch
    cluster: LiveCluster
    instance_id: str
    dry_run: bool = False
    paused: bool = False
    done: list[Write] = field(default_factory=list)  # in the latest run
    blocked: dict[str, str] = field(default_factory=dict)
    announcements: list[KubeEvent] = field(default_factory=list)
    started: Started | None = None
    finished: Finished | None = None
    _undid: bool = False
    _patched: dict[str, Object] = field(default_factory=dict)

    @property
    def is_dry_run(self) -> bool:
        return self.dry_run or (self.paused and not self._undid)

    @property
    def mode(self) -> str:
        return "dry-run" if self.dry_run else "paused" if self.paused else "act"

    def run(self, actions: Iterable[Action], *, dry_run: bool, paused: bool) -> None:
        self.dry_run, self.paused, self.done, self._patched = dry_run, paused, [], {}
        for action in actions:
            if isinstance(action, KubeEvent):
                self.announcements.append(action)
            elif isinstance(action, Started):
                self.started = action
            elif isinstance(action, Finished):
                self.finished = action
            elif time.time() > self.batch.stop_at:
                # Also stops a thread that Lambda froze from acting on what it saw long ago.
                raise Failure("the invocation ran out of time")
            else:
                self._write(action)

    def follow_up(self, decision: Decision, work: Work, node: Node | None) -> FollowUp | None:
        if self.dry_run:
            return None
        if self.is_dry_run:
            # Nothing was recorded, so live notices wait in a follow-up: hooks get their heartbeats, and
            # both are acted on after `resume`. The sweep comes again by itself.
            now = self.batch.now()
            live = tuple(reason for reason in decision.reasons if reason.is_live(now))
            request = Request.about(self.instance_id, notices=live, mark=node and node.mark)
            brought_them = work.is_urgent(now) and not work.swept
            return FollowUp(request, now + POLL, urgent=True) if live and brought_them else None
        follow_up = decision.follow_up
        if not (follow_up and (mark := follow_up.request.mark) and self.blocked):
            return follow_up
        return follow_up.carrying(mark=mark.with_refusals(self.blocked))

    def _write(self, action: Write) -> None:
        api, autoscaling = self.cluster.api, AutoScaling(self.batch.fleet.aws)
        undoes = is_undo(action)
        dry_run = self.dry_run or (self.paused and not undoes)
        match action:
            case Patch(target, body):
                latest = self._patched.get(target.uid, target)
                self._patched[target.uid] = api.patch(
                    latest, body, subresource=action.subresource, dry_run=dry_run
                )
                self._undid |= undoes
            case Evict(pod) | Delete(Pod() as pod):
                if not self._remove(pod, action, dry_run):
                    return
            case Delete(target):
                api.delete(target, dry_run=dry_run)
            case WriteSlot(lease):
                api.put_lease(lease, dry_run=dry_run)
            case Forward(event_id):
                queue = self.cluster.config.karpenter_queue
                if not (queue and (dry_run or self.batch.forward(queue, event_id))):
                    return
            case Complete(hook) if not dry_run:
                autoscaling.complete(self.instance_id, hook)
                self.done.append(action)
                raise HookEnded(hook)
            case Heartbeat(hook) | Complete(hook):
                try:
                    waits = self.dry_run or autoscaling.heartbeat(self.instance_id, hook)
                except Failure as failure:
                    if isinstance(action, Heartbeat) and action.proves:
                        raise
                    # The drain must go on, and its next look sends another.
                    self.batch.telemetry.side_effect_failed(failure)
                    return
                if not waits:
                    raise HookEnded(hook)
            case _:
                assert_never(action)
        self.done.append(action)

    def _remove(self, pod: Pod, action: Evict | Delete, dry_run: bool) -> bool:
        """Whatever one pod meets, the others and the hooks get their turn. The next look tries it again."""
        api, seconds_left = self.cluster.api, self.batch.stop_at - time.time() - HOOK_SECONDS
        if seconds_left < 1:
            return False
        refusal = None
        try:
            if isinstance(action, Delete):
                api.delete(pod, grace_seconds=action.grace_seconds, dry_run=dry_run)
            else:
                refusal = api.evict(pod, read_seconds=min(EVICTION_SECONDS, seconds_left), dry_run=dry_run)
        except Failure as failure:
            if isinstance(failure, Refused) or failure.retry_after_seconds:
                raise
            refusal = str(failure)
        if refusal:
            self.blocked[pod.key] = refusal[:160]
        return not refusal
