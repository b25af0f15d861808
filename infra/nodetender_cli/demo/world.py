"""The demo's cluster: how it is built, and how it is read back from the API server, EC2 and the log."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nodetender.core.model.objects import FENCE_TAINT, Node
from nodetender.errors import Failure
from nodetender_cli.log import Line
from nodetender_local import builders, events
from nodetender_local.kube.client import ApiError, Object, has_condition
from nodetender_local.stack import LocalStack

CLUSTER = "demo"
HEALTHY = "healthy"
PATIENCE_SECONDS = 90  # far more than is needed, for a busy machine

_KINDS = {
    "spot": "plain",
    "karpenter": "Karpenter",
    "scaled-in": "Auto Scaling",
    "stopped": "plain",
    "capi": "Cluster API",
    "lost": "plain",
    "retiring": "plain",
    HEALTHY: "plain",
}
# Each app's builder, replicas and first Node.
_APPS = {
    "web": (builders.deployment, 2, "spot"),
    "db": (builders.stateful_set, 1, "spot"),
    "jobs": (builders.stateful_set, 1, "karpenter"),
    "api": (builders.stateful_set, 1, "scaled-in"),
    "queue": (builders.stateful_set, 1, "stopped"),
    "cache": (builders.stateful_set, 1, "retiring"),
}


@dataclass(frozen=True)
class Row:
    node: str
    kind: str
    instance: str
    state: str
    pods: list[str]


class World:
    def __init__(self, stack: LocalStack) -> None:
        self.stack, self._api = stack, stack.clusters[CLUSTER]
        api, ec2 = self._api, stack.aws.ec2
        self._instances = instances = {name: ec2.launch(CLUSTER) for name in _KINDS}
        instances["foreign"] = ec2.launch()

        finalizers = ["karpenter.sh/termination"]
        self.claim = api.create(
            builders.node_claim(instances["karpenter"], "default-1", finalizers=finalizers)
        )
        api.create(builders.karpenter_node(instances["karpenter"], self.claim, "karpenter"))
        self.machine = api.create(builders.aws_machine(instances["capi"], "md-1", cluster=CLUSTER))
        builders.auto_scaling_group(stack.aws, instances["scaled-in"], name="workers")
        for name in _KINDS.keys() - {"karpenter", HEALTHY}:
            api.create(builders.node(instances[name], name))
        for app, (build, replicas, node) in _APPS.items():
            api.create(build(app, replicas, affinity=_only_on(node, HEALTHY)))
        budget = api.create(builders.disruption_budget("db"))
        self.expect("the pods start", lambda: all(self._runs_on(app, _APPS[app][2]) for app in _APPS))
        self.expect("the budget counts db-0", lambda: api.get(budget)["status"]["currentHealthy"])
        # It joins last, so that every pod starts elsewhere and has one place to go.
        self._healthy = api.create(builders.node(instances[HEALTHY], HEALTHY))

    def id(self, name: str) -> str:
        return self._instances[name].id

    def change_state(self, name: str, state: str, *, send_event: bool = True) -> None:
        self.stack.aws.ec2.set_state(self.id(name), state)
        with suppress(ApiError):  # a follow-up may have deleted the Node already
            self._api.patch_status(f"/api/v1/nodes/{name}", builders.readiness(state == "running"))
        if send_event:
            self.stack.put(events.state_change(self.id(name), state))

    def node(self, name: str) -> Node:
        return Node.model_validate(self._api.get(f"/api/v1/nodes/{name}"))

    def metadata(self, created: Object) -> Any:
        return self._api.get(created)["metadata"]

    def ec2_state(self, name: str) -> str:
        return str(self.stack.aws.ec2.get_instance(self.id(name)).state)

    def log(self, name: str) -> list[Line]:
        return [line for line in self.stack.consumer.log.records() if line.get("instance") == self.id(name)]

    def snapshot(self) -> list[Row]:
        nodes = {
            one["metadata"]["name"]: Node.model_validate(one) for one in self._api.items("/api/v1/nodes")
        }
        pods = self._api.items("/api/v1/pods")
        return [
            Row(
                name,
                kind,
                self.ec2_state(name),
                _in_words(nodes.get(name)),
                [pod["metadata"]["name"] for pod in pods if pod["spec"].get("nodeName") == name],
            )
            for name, kind in _KINDS.items()
        ]

    def healthy_is_untouched(self) -> bool:
        return self.node(HEALTHY).version == str(self._healthy["metadata"]["resourceVersion"])

    def expect(self, what: str, holds: Callable[[], object]) -> None:
        give_up = time.monotonic() + PATIENCE_SECONDS
        while not holds():
            # Slowly, since all the scenes poll at once, and no longer than the stack runs.
            if self.stack.control_plane.workspace.closed.wait(0.25) or time.monotonic() > give_up:
                raise Failure(f"expected that {what}")

    def expect_moved(self, *apps: str) -> None:
        what = f"{' and '.join(apps)} move to {HEALTHY}"
        self.expect(what, lambda: all(self._runs_on(app, HEALTHY) for app in apps))

    def expect_deleted(self, name: str) -> None:
        self.expect_logged(name, "delete Node")
        self.expect(f"the Node {name} is gone", lambda: not self._api.find(f"/api/v1/nodes/{name}"))

    def expect_logged(self, name: str, action: str) -> None:
        what = f"the log says {action!r} of {name}"
        self.expect(what, lambda: any(action in " ".join(line.get("actions", ())) for line in self.log(name)))

    def expect_outcome(self, name: str, result: str) -> None:
        self.expect(
            f"{name} is {result}", lambda: any(line.get("result") == result for line in self.log(name))
        )

    def _runs_on(self, app: str, node: str) -> bool:
        pods = self._api.items(f"/api/v1/pods?labelSelector=app={app}")
        there = [pod["spec"].get("nodeName") == node and has_condition(pod, "Ready") for pod in pods]
        return there == [True] * _APPS[app][1]


def _only_on(*nodes: str) -> Object:
    terms = [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}]}]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def _in_words(node: Node | None) -> str:
    if not node:
        return "deleted"
    marks = {"cordoned": node.cordoned, "fenced": node.has_taint(FENCE_TAINT)}
    return ", ".join(
        ["NotReady" if node.not_ready_since else "Ready", *(word for word in marks if marks[word])]
    )
