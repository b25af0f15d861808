"""The simulator, with an instance that changes state, a sweep, and ways to ask what happened."""

from dataclasses import replace

from nodetender.core.events import Scope, parse
from nodetender.core.mode import is_dry_run, is_real
from nodetender.core.model.actions import Delete, Evict, Finished, PodWrite, PostEvent, Started, Write
from nodetender.core.model.kinds import UP, Kind
from nodetender.core.model.objects import EXCLUSION_LABEL, FENCE_TAINT, Condition, KubeletLease, Node
from nodetender.core.model.observed import Instance, Observed
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import Request
from nodetender.core.model.result import Status
from nodetender.core.model.workloads import is_released
from nodetender.core.phase import Phase, phase_of
from nodetender.core.simulate import Simulator
from nodetender.core.simulated_pods import SimulatedPods, patched
from nodetender.sweep.select import Suspect, findings, vouch_for_missing
from tests.unit.builders import HOOK, INSTANCE, LONG_AGO, MINUTE, NOON, REGION, SECOND, a_claim, a_node, hook

SCOPE = Scope(REGION, frozenset({"nodetender"}))


class Pods(SimulatedPods):
    def __init__(self, pods, workloads, pdbs, guarded):
        super().__init__(pods, {f"shop/{one.replica_set.name}": one for one in workloads}, pdbs)
        self.guarded, self.stops_in, self.starts_in = set(guarded), {}, SECOND

    def refusal(self, pod):
        return "PodDisruptionBudget guard" if pod.name in self.guarded else super().refusal(pod)

    def time_to_stop(self, pod, grace_seconds):
        return min(self.stops_in.get(pod.name, SECOND), max(grace_seconds, 1) * SECOND)

    def time_to_start(self, pod):
        return self.starts_in


class World(Simulator):
    """What could be observed, such as `node` and `lease`, can be read and set on the world itself."""

    def __init__(
        self, node=..., *, claims=(), pods=(), workloads=(), pdbs=(), guarded=(), hibernates=False, **policy
    ):
        instance = Instance(INSTANCE, Kind.RUNNING, LONG_AGO, hibernates)
        truth = Observed(
            instance,
            a_node() if node is ... else node,
            tuple(claims),
            node_count=10,
            home_region=REGION,
            kubelet_lease=KubeletLease(),
        )
        super().__init__(INSTANCE, NOON, Policy(**policy), truth, Pods(pods, workloads, pdbs, guarded))
        self.guarded = self.pods.guarded  # pods whose PDB allows nothing
        self.stops_in = self.pods.stops_in  # pods that take more than a second to stop
        self.kubelet_reports_until, self.may_read_kubelet_lease = None, True
        self.trouble = lambda write: None  # gives another answer than a healthy cluster would

    def __getattr__(self, name):
        return getattr(self.truth, name)

    def __setattr__(self, name, value):
        if name in Observed.__dataclass_fields__ and name != "pods":
            name, value = "truth", replace(self.truth, **{name: value})
        super().__setattr__(name, value)

    @classmethod
    def of_karpenter(cls, node=..., **more):
        return cls(node, **{"claims": [a_claim()]} | more)

    def deliver(self, request, message_id=None):
        (as_queued,) = parse(request.to_json(), SCOPE).requests
        return super().deliver(as_queued, message_id)

    def pass_time(self, until):
        super().pass_time(until)
        renewed = self.kubelet_reports_until and min(self.now, self.kubelet_reports_until).isoformat()
        self.kubelet_lease = KubeletLease(renewed=renewed) if self.may_read_kubelet_lease else None

    def answer(self, write, *, real):
        return self.trouble(write) or super().answer(write, real=real)

    # What happens to the instance.

    def add(self, *pods):
        self.pods.here |= {pod.key: pod for pod in pods}

    def becomes(self, state):
        """Changes what EC2 says, and sends no event."""
        started = state in UP and self.instance.state not in UP
        launched = self.now.replace(microsecond=0) if started else self.instance.launched
        self.instance = replace(self.instance, state=Kind(state), launched=launched)

    def node_changes(self, **fields):
        self.node = patched(self.node.model_copy(update=fields), {})

    def node_turns(self, *, ready):
        if self.node and bool(self.node.not_ready_since) is ready:
            self.node_changes(
                conditions=(Condition(type="Ready", status=str(ready or "Unknown"), since=self.now),)
            )

    def scale_in(self, which=HOOK):
        self.waiting_hooks.add(which)
        return self.tell(hook(self.now, which))

    def tell(self, *notices):
        return self.deliver(Request.about(INSTANCE, notices=notices))

    def wait(self, duration, *, sweeping=False):
        """Delivers the follow-ups that fall due."""
        end = self.now + duration
        next_sweep = self.now + MINUTE if sweeping else end + SECOND
        while (due := min([next_sweep, *(at for at, *_ in self.queue)])) <= end:
            if due == next_sweep:
                self.pass_time(due)
                self.sweep()
                next_sweep += MINUTE
            else:
                self.deliver_next()
        self.pass_time(end)

    def sweep(self):
        self.pass_time(self.now)
        observed = replace(self.truth, heartbeat_timeouts={}, shifted_zones=frozenset())
        hooks = tuple(one.model_copy(update={"token": None}) for one in self.waiting_hooks)
        suspects = [Suspect(INSTANCE, observed, self.policy, hooks)]
        missing, _ = vouch_for_missing(suspects, self.node_count, lambda: True, self.now)
        # The sweep lists released pods by their label, and leaves those of a drain to its follow-ups.
        is_draining = self.node and phase_of(self.node.mark) is Phase.DRAINING and not self.lease.paused
        if self.node and self.released and not is_draining:
            self.deliver(Request.about(INSTANCE, swept=True, has_released_pods=True))
        return [
            self.deliver(found.request)
            for found in findings(
                "red",
                suspects,
                self.lease,
                self.now,
                missing=missing,
                shifted_zones=lambda: self.shifted_zones,
            )
        ]

    # What can be seen afterwards.

    @property
    def history(self):
        """Each action that took effect, or that a pod's PDB refused, with its time."""
        return [
            (one.time, action)
            for one in self.passes
            for action, answer in one.applied.answers.items()
            if answer.status in (Status.DONE, Status.REFUSED)
            and (
                is_real(action, one.result.mode) if isinstance(action, Write) else not is_dry_run(one.result)
            )
        ]

    @property
    def shows(self):
        """What an operator would say has been done."""
        node = self.node
        facts = {
            "cordoned": node and node.cordoned,
            "excluded": node and EXCLUSION_LABEL in node.labels,
            "fenced": node and node.has_taint(FENCE_TAINT),
            "evicted": self.times_of(Evict),
            "claim deleted": any(claim.deletion for claim in self.claims),
            "node deleted": any(isinstance(action.target, Node) for action in self.done(Delete)),
        }
        return {fact for fact, holds in facts.items() if holds}

    @property
    def pod_names(self):
        return {pod.name for pod in self.pods.here.values()}

    @property
    def released(self):
        return {pod.name for pod in self.pods.here.values() if is_released(pod) and pod.is_active}

    @property
    def events(self):
        return [posted.event.reason for posted in self.done(PostEvent)]

    @property
    def reports(self):
        return [getattr(report, "result", "started") for report in self.done(Started | Finished)]

    def done(self, kind):
        return [action for _, action in self.history if isinstance(action, kind)]

    def times_of(self, kind, pod=None):
        """In seconds after noon."""
        return [
            (at - NOON).total_seconds()
            for at, action in self.history
            if isinstance(action, kind)
            and (not pod or (isinstance(action, PodWrite) and action.pod.name == pod))
        ]
