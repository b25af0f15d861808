"""One instance, its cluster and its queue in memory, driven through `plan` as the consumer and sweep do."""

from copy import deepcopy
from dataclasses import replace
from itertools import count

from nodetender.core.believe import current_state, doubts
from nodetender.core.context import mark_in_force
from nodetender.core.events import Scope, parse
from nodetender.core.model.actions import (
    Complete,
    Delete,
    Evict,
    Finished,
    Heartbeat,
    Patch,
    Started,
    WriteSlot,
)
from nodetender.core.model.notices import UP, Kind
from nodetender.core.model.objects import EXCLUSION_LABEL, FENCE_TAINT, Lease, Node, NodeClaim, Pod
from nodetender.core.model.observed import Instance, NoInstance, Observed
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import POLL, KubeEvent, Request, Work
from nodetender.core.plan import lists_pods, plan
from nodetender.sweep.select import Suspect, findings, vouch_for_missing
from tests.unit.builders import HOOK, INSTANCE, LONG_AGO, MINUTE, NOON, REGION, SECOND, a_claim, a_node, hook

SCOPE = Scope(REGION, frozenset({"nodetender"}))


class World:
    def __init__(self, node=..., *, claims=(), pods=(), guarded=(), hibernates=False, **policy):
        self.now = NOON
        self.policy = Policy(**policy)
        self.instance = Instance(INSTANCE, Kind.RUNNING, LONG_AGO, hibernates)
        self.raw_node = a_node() if node is ... else deepcopy(node)
        self.raw_claims = deepcopy(list(claims))
        self.raw_pods = {pod["metadata"]["name"]: deepcopy(pod) for pod in pods}
        self.guarded = set(guarded)  # pods whose disruption budget allows nothing
        self.stops_in = {}  # pods that take more than a second to stop
        self.lease, self.node_count, self.home_region = Lease(), 10, REGION
        self.scheduled, self.waiting_hooks = (), set()
        self.queue = []  # when it is due, and the body
        self.history = []  # when it was done, and the action
        self._ids = count()
        self._pods_end = {}

    @classmethod
    def of_karpenter(cls, node=..., **more):
        return cls(node, **{"claims": [a_claim()]} | more)

    # What happens to the instance.

    def becomes(self, state):
        """Changes what EC2 says, and sends no event."""
        started = state in UP and self.instance.state not in UP
        launched = self.now.replace(microsecond=0) if started else self.instance.launched
        self.instance = replace(self.instance, state=Kind(state), launched=launched)

    def node_turns(self, *, ready):
        if self.raw_node and bool(self.node.not_ready_since) is ready:
            condition = {"type": "Ready", "status": str(ready or "Unknown"), "lastTransitionTime": self.now}
            self.raw_node["status"]["conditions"] = [condition]

    def scale_in(self, which=HOOK):
        self.waiting_hooks.add(which)
        return self.tell(hook(self.now, which))

    def tell(self, *notices):
        return self.deliver(Request.about(INSTANCE, notices=notices))

    def wait(self, duration, *, sweeping=False):
        """Delivers the follow-ups that fall due."""
        end, next_sweep = self.now + duration, self.now + MINUTE
        while True:
            self.queue.sort()
            due = min([end + SECOND, *(at for at, _ in self.queue[:1]), *([next_sweep] if sweeping else [])])
            if due > end:
                break
            self.now = max(self.now, due)
            if sweeping and due == next_sweep:
                self.sweep()
                next_sweep += MINUTE
            else:
                self.deliver(parse(self.queue.pop(0)[1], SCOPE).requests[0])
        self.now = end

    def sweep(self):
        observed = replace(self._seen(self.instance), scheduled=self.scheduled)
        hooks = tuple(one.model_copy(update={"token": None}) for one in self.waiting_hooks)
        suspects = [Suspect(INSTANCE, observed, self.policy, hooks)]
        missing, _ = vouch_for_missing(suspects, self.node_count, lambda: True, self.now)
        return [
            self.deliver(found.request)
            for found in findings("red", suspects, self.lease, self.now, missing=missing)
        ]

    def deliver(self, look, message_id=None):
        request = Work({message_id or f"message-{next(self._ids)}": look})
        ended = set()
        while True:
            decision = plan(request, self._observe(request, ended), self.policy, self.now)
            refused = {}
            if not (news := next(filter(None, (self._do(one, refused) for one in decision.actions)), None)):
                break
            ended.add(news)
        if follow_up := decision.follow_up:
            self.queue.append((follow_up.at, _with_refusals(follow_up.request, refused).to_json()))
        state, _ = current_state(look.notices, Observed(self.instance), self.now)
        if doubted := doubts(look.notices, state, self.now):
            self.queue.append((self.now + POLL, Request.about(INSTANCE, notices=doubted).to_json()))
        return decision

    # What can be seen afterwards.

    @property
    def node(self):
        return self.raw_node and Node.model_validate(self.raw_node)

    @property
    def shows(self):
        """What an operator would say has been done."""
        node = self.node
        facts = {
            "cordoned": node and node.cordoned,
            "excluded": node and EXCLUSION_LABEL in node.labels,
            "fenced": node and node.has_taint(FENCE_TAINT),
            "evicted": self.times_of(Evict),
            "claim deleted": any("deletionTimestamp" in claim["metadata"] for claim in self.raw_claims),
            "node deleted": any(isinstance(action.target, Node) for action in self.done(Delete)),
        }
        return {fact for fact, holds in facts.items() if holds}

    @property
    def pods(self):
        return {
            name for name in self.raw_pods if name not in self._pods_end or self._pods_end[name] > self.now
        }

    @property
    def events(self):
        return [event.reason for event in self.done(KubeEvent)]

    @property
    def reports(self):
        return [getattr(report, "result", "started") for report in self.done(Started | Finished)]

    def done(self, kind):
        return [action for _, action in self.history if isinstance(action, kind)]

    def times_of(self, kind, name=None):
        """In seconds after noon."""
        return [
            (at - NOON).total_seconds()
            for at, action in self.history
            if isinstance(action, kind) and (not name or str(action).endswith(name))
        ]

    def _seen(self, instance):
        return Observed(
            instance,
            self.node,
            tuple(map(NodeClaim.model_validate, self.raw_claims)),
            lease=self.lease,
            node_count=self.node_count,
            home_region=self.home_region,
        )

    def _observe(self, request, ended):
        node = self.node
        mark = mark_in_force(request, node)
        notices = (*request.notices, *(mark.reasons if mark else ()))
        all_live = notices and all(notice.is_live(self.now) for notice in notices)
        with_pods = node and lists_pods(request, node, self.now)
        return replace(
            self._seen(NoInstance.UNKNOWN if all_live else self.instance),
            pods=tuple(Pod.model_validate(self.raw_pods[name]) for name in sorted(self.pods))
            if with_pods
            else None,
            scheduled=self.scheduled,
            ended_hooks=frozenset(ended),
        )

    def _do(self, action, refused):
        """Gives the hook that this action showed to have ended."""
        if isinstance(action, Heartbeat | Complete):
            waiting = {one for one in self.waiting_hooks if action.hook.token in (None, one.token)}
            if not waiting:
                return action.hook
        self.history.append((self.now, action))
        match action:
            case Complete(which):
                self.waiting_hooks -= waiting
                return which
            case Patch(_, body):
                self.raw_node = _merged(self.raw_node, body)
            case WriteSlot(lease):
                self.lease = lease
            case Evict(pod) if pod.name in self.guarded:
                refused[pod.key] = "budget guard"
            case Evict(pod):
                self._stop(pod, pod.grace_seconds)
            case Delete(Pod() as pod, grace_seconds):
                self._stop(pod, grace_seconds)
            case Delete(Node()):
                self.raw_node = None
            case Delete(claim):
                (raw,) = (raw for raw in self.raw_claims if raw["metadata"]["name"] == claim.name)
                raw["metadata"]["deletionTimestamp"] = self.now
        return None

    def _stop(self, pod, grace_seconds):
        self.raw_pods[pod.name]["metadata"]["deletionTimestamp"] = self.now + grace_seconds * SECOND
        self._pods_end[pod.name] = self.now + self.stops_in.get(pod.name, SECOND)


def _merged(target, patch):
    """A JSON merge patch. As in the API server, a map that becomes empty is left out."""
    if not isinstance(patch, dict):
        return patch
    merged = target | {key: _merged(target.get(key) or {}, value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None and value != {}}


def _with_refusals(look, refused):
    if not refused:
        return look
    return look.model_copy(update={"mark": look.mark.with_refusals(refused)})
