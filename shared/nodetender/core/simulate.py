"""The one simulator: it steps `plan` over an in-memory instance, cluster and queue, as the consumer would.

`nodetender plan`, `audit` and a dry run foretell with it, and the unit tests run on it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count

from nodetender.core import reads
from nodetender.core.context import assess
from nodetender.core.hand_on import follow_up, why_redelivered
from nodetender.core.mode import is_real
from nodetender.core.model.actions import (
    Action,
    Complete,
    Delete,
    Evict,
    Heartbeat,
    Patch,
    PodWrite,
    Terminate,
    Write,
    WriteLease,
)
from nodetender.core.model.groups import Group, Member
from nodetender.core.model.notices import Hook
from nodetender.core.model.objects import KubeletLease, Node
from nodetender.core.model.observed import Instance, NoInstance, Observed
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import POLL, Request, Work
from nodetender.core.model.result import DONE, Answer, Applied, Result, Status
from nodetender.core.plan import plan
from nodetender.core.simulated_pods import SimulatedPods, patched


@dataclass(frozen=True)
class Pass:
    time: datetime
    result: Result
    applied: Applied


@dataclass
class Simulator:
    instance_id: str
    now: datetime
    policy: Policy
    truth: Observed  # all that could be read, apart from the pods
    pods: SimulatedPods
    waiting_hooks: set[Hook] = field(default_factory=set)
    queue: list[tuple[datetime, str | None, Request]] = field(default_factory=list)  # with a redelivery's id
    passes: list[Pass] = field(default_factory=list)
    _message_ids: Iterator[int] = field(default_factory=count)

    def deliver(self, request: Request, message_id: str | None = None) -> Result:
        work = Work({message_id or f"message-{next(self._message_ids)}": request})
        ended: frozenset[Hook] = frozenset()
        while True:
            result = plan(work, self.observe(work, ended), self.policy, self.now)
            applied = self._apply(result)
            ended |= applied.ended_hooks
            if not applied.is_stale:
                break
        if why_redelivered(result, applied):
            self.queue.append((self.now + POLL, work.message_id, request))
        elif requeue := follow_up(work, result, applied, self.now):
            self.queue.append((requeue.at, None, requeue.request))
        return result

    def deliver_next(self) -> Result:
        self.queue.sort(key=lambda queued: queued[0])
        due, message_id, request = self.queue.pop(0)
        self.pass_time(due)
        return self.deliver(request, message_id)

    def pass_time(self, until: datetime) -> None:
        self.now = max(self.now, until)
        self.pods.pass_time(self.now)

    def observe(self, work: Work, ended: frozenset[Hook]) -> Observed:
        self.pass_time(self.now)
        truth, node, now = self.truth, self.truth.node, self.now
        is_hinted = reads.launch_time(work, node, now)
        observed = replace(
            truth,
            instance=truth.instance if reads.instance_state(work, node, now) else NoInstance.UNKNOWN,
            hint=truth.instance if is_hinted and isinstance(truth.instance, Instance) else None,
            scheduled=truth.scheduled if reads.scheduled_events(work, node, now) else (),
            failed_checks=truth.failed_checks if reads.status_checks(work, node, now) else None,
            kubelet_lease=None,
            draining=frozenset(),
            shifted_zones=frozenset(),
            group=None,
            ended_hooks=ended,
            pods=None,
        )
        context = reads.as_the_intent_needs(assess(work, observed, self.policy, now), self)
        return self.pods.shown_in(context.observed) if reads.pods(context) else context.observed

    def read_kubelet_lease(self, node: Node) -> KubeletLease | None:
        return self.truth.kubelet_lease

    def read_other_drains(self) -> frozenset[str]:
        return self.truth.draining

    def read_shifted_zones(self) -> frozenset[str]:
        return self.truth.shifted_zones

    def read_group(self, observed: Observed) -> Group | None:
        return self.truth.group

    def answer(self, write: Write, *, real: bool) -> Answer:
        """What Kubernetes or AWS would say."""
        if isinstance(write, Evict) and (refusal := self.pods.refusal(write.pod)):
            return Answer(Status.REFUSED, refusal)
        if real and isinstance(write, Heartbeat | Complete) and not self._waiting_as(write.hook):
            return Answer(Status.HOOK_ENDED)
        return DONE

    def _apply(self, result: Result) -> Applied:
        applied = Applied()
        for action in result.actions:
            applied.answers[action] = applied.why_skipped(action) or self._perform(action, result)
        self.passes.append(Pass(self.now, result, applied))
        return applied

    def _perform(self, action: Action, result: Result) -> Answer:
        if not isinstance(action, Write):
            return DONE
        real = is_real(action, result.mode)
        if (answer := self.answer(action, real=real)) == DONE and real:
            self.take_effect(action)
        return answer

    def take_effect(self, write: Write) -> None:
        truth = self.truth
        match write:
            case Patch(Node() as node, body):
                self.truth = replace(truth, node=patched(node, body))
            case Delete(Node()):
                self.truth = replace(truth, node=None)
            case Delete(claim):
                going = {"deletion": self.now}
                claims = (one.model_copy(update=going) if one == claim else one for one in truth.claims)
                self.truth = replace(truth, claims=tuple(claims))
            case PodWrite():
                self.pods.take_effect(write, self.now)
            case WriteLease(lease):
                self.truth = replace(truth, lease=lease)
            case Terminate() if truth.group:
                members = {**truth.group.members, self.instance_id: Member("Terminating")}
                self.truth = replace(truth, group=replace(truth.group, members=members))
            case Complete(hook):
                self.waiting_hooks -= self._waiting_as(hook)

    def _waiting_as(self, hook: Hook) -> set[Hook]:
        return {one for one in self.waiting_hooks if hook.token in (None, one.token)}
