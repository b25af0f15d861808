"""The one simulator: it steps `plan` over an in-memory instance, cluster and queue, as the consumer would.

`nodetender plan` and `audit` foretell with it, and the unit tests run on it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count
from typing import Any, TypeVar, cast

from nodetender.core import reads
from nodetender.core.mode import is_real
from nodetender.core.model.actions import (
    Action,
    Complete,
    Delete,
    DeletePod,
    Evict,
    Heartbeat,
    Patch,
    Write,
    WriteSlot,
)
from nodetender.core.model.notices import Hook, Notice
from nodetender.core.model.objects import Lease, Node, NodeClaim, Object
from nodetender.core.model.observed import Instance, NoInstance, Observed
from nodetender.core.model.pods import Pod, PodDisruptionBudget
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import Request, Work
from nodetender.core.model.result import DONE, Answer, Applied, Result, Status
from nodetender.core.plan import plan
from nodetender.core.requeue import with_answers

T = TypeVar("T", bound=Object)


@dataclass(frozen=True)
class Pass:
    time: datetime
    result: Result
    applied: Applied


@dataclass
class Simulator:
    """It supposes that a pod stops in a second and is then replaced, and that nobody else acts."""

    instance_id: str
    now: datetime
    policy: Policy
    instance: Instance | NoInstance
    node: Node | None = None
    claims: list[NodeClaim] = field(default_factory=list)
    pods: dict[str, Pod] = field(default_factory=dict)  # by key
    pdbs: list[PodDisruptionBudget] = field(default_factory=list)
    lease: Lease = field(default_factory=Lease)
    node_count: int = 1
    home_region: str | None = None
    scheduled: tuple[Notice, ...] = ()
    waiting_hooks: set[Hook] = field(default_factory=set)
    queue: list[tuple[datetime, Request]] = field(default_factory=list)
    passes: list[Pass] = field(default_factory=list)
    _message_ids: Iterator[int] = field(default_factory=count)
    _pods_end: dict[str, datetime] = field(default_factory=dict)
    _disruptions: Counter[str] = field(default_factory=Counter)  # of this pass, by PDB

    def deliver(self, request: Request, message_id: str | None = None) -> Result:
        work = Work({message_id or f"message-{next(self._message_ids)}": request})
        ended: frozenset[Hook] = frozenset()
        while True:
            result = plan(work, self.observe(work, ended), self.policy, self.now)
            applied = self._apply(result)
            ended |= applied.ended_hooks
            if not applied.is_stale:
                break
        if result.requeue:
            self.queue.append((result.requeue.at, with_answers(result.requeue, applied).request))
        return result

    def deliver_next(self) -> Result:
        self.queue.sort(key=lambda queued: queued[0])
        due, request = self.queue.pop(0)
        self.pass_time(due)
        return self.deliver(request)

    def pass_time(self, until: datetime) -> None:
        self.now = max(self.now, until)
        for key in [key for key, end in self._pods_end.items() if end <= self.now]:
            del self.pods[key], self._pods_end[key]

    def observe(self, work: Work, ended: frozenset[Hook]) -> Observed:
        node, now = self.node, self.now
        self.pass_time(now)
        is_hinted = reads.launch_time(work, node, now)
        return Observed(
            instance=self.instance if reads.instance_state(work, node, now) else NoInstance.UNKNOWN,
            hint=self.instance if is_hinted and isinstance(self.instance, Instance) else None,
            node=node,
            claims=tuple(self.claims),
            pods=tuple(self.pods.values()) if node and reads.pods(work, node, now) else None,
            lease=self.lease,
            node_count=self.node_count,
            scheduled=self.scheduled if reads.scheduled_events(work, node, now) else (),
            ended_hooks=ended,
            home_region=self.home_region,
        )

    def answer(self, write: Write, *, real: bool) -> Answer:
        """What Kubernetes or AWS would say."""
        if isinstance(write, Evict) and (refusal := self.refusal(write.pod)):
            return Answer(Status.REFUSED, refusal)
        if real and isinstance(write, Heartbeat | Complete) and not self._waiting_as(write.hook):
            return Answer(Status.HOOK_ENDED)
        return DONE

    def refusal(self, pod: Pod) -> str | None:
        """The Eviction API's rules."""
        covering = [pdb for pdb in self.pdbs if pod.phase != "Pending" and pdb.covers(pod)]
        if len(covering) > 1:
            return f"overlapping PodDisruptionBudgets {', '.join(pdb.name for pdb in covering)}"
        if not covering or not (pdb := covering[0]).counts(pod):
            return None
        self._disruptions[pdb.key] += 1
        return f"PodDisruptionBudget {pdb.name}" if self._disruptions[pdb.key] > pdb.allowed else None

    def time_to_stop(self, pod: Pod) -> timedelta:
        return timedelta(seconds=1)

    def _apply(self, result: Result) -> Applied:
        applied = Applied()
        self._disruptions.clear()
        for action in result.actions:
            applied.answers[action] = applied.why_skipped(action) or self._perform(action, result)
        self.passes.append(Pass(self.now, result, applied))
        return applied

    def _perform(self, action: Action, result: Result) -> Answer:
        if not isinstance(action, Write):
            return DONE
        real = is_real(action, result.mode)
        if (answer := self.answer(action, real=real)) == DONE and real:
            self._take_effect(action)
        return answer

    def _take_effect(self, write: Write) -> None:
        match write:
            case Patch(Node() as node, body):
                self.node = patched(node, body)
            case Delete(Node()):
                self.node = None
            case Delete(claim):
                going = {"deletion": self.now}
                self.claims = [one.model_copy(update=going) if one == claim else one for one in self.claims]
            case Evict(pod):
                self._stop(pod, pod.grace_seconds)
            case DeletePod(pod, grace_seconds):
                self._stop(pod, grace_seconds)
            case WriteSlot(lease):
                self.lease = lease
            case Complete(hook):
                self.waiting_hooks -= self._waiting_as(hook)

    def _waiting_as(self, hook: Hook) -> set[Hook]:
        return {one for one in self.waiting_hooks if hook.token in (None, one.token)}

    def _stop(self, pod: Pod, grace_seconds: int) -> None:
        self.pods[pod.key] = pod.model_copy(update={"deletion": self.now + timedelta(seconds=grace_seconds)})
        self._pods_end[pod.key] = self.now + self.time_to_stop(pod)


def patched(target: T, body: dict[str, Any]) -> T:
    """A JSON merge patch, for the fields that we write."""
    # A new model, not a copy, which would keep what was cached of the old annotations.
    fields = {name: getattr(target, name) for name in type(target).model_fields}
    for key in ("labels", "annotations"):
        merged = fields[key] | body.get("metadata", {}).get(key, {})
        fields[key] = {name: value for name, value in merged.items() if value is not None}
    spec = body.get("spec", {})
    if "unschedulable" in spec:
        fields["cordoned"] = bool(spec["unschedulable"])
    if "taints" in spec:
        fields["taints"] = tuple(spec["taints"] or ())
    return cast(T, target.model_construct(**fields))
