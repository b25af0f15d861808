"""Notices and Kubernetes objects with valid defaults, so that a test spells out only what matters to it."""

from datetime import UTC, datetime, timedelta

from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import Hook, Notice
from nodetender.core.model.objects import Condition, Node, NodeClaim, Owner
from nodetender.core.model.pods import Pod, PodDisruptionBudget, Selector
from nodetender.core.model.workloads import HASH_LABEL, Deployment, ReplicaSet, Workload

NOON = datetime(2030, 1, 15, 12, tzinfo=UTC)
SECOND, MINUTE, HOUR, DAY = (timedelta(seconds=count) for count in (1, 60, 3600, 86400))
LONG_AGO = NOON - 30 * DAY
REGION = "eu-west-1"
INSTANCE = "i-0123456789abcdef0"
HOOK = Hook(group="workers", name="nodetender", token="token-1")


def an_id(number):
    return f"i-{number:017x}"


def warning(kind="spot", at=NOON):
    return Notice(kind=kind, time=at, deadline=at + 2 * MINUTE, event_id=f"{kind}-event")


def state_change(state, at=NOON):
    return Notice(kind=state, time=at, event_id=f"{state}-event")


def rebalance(at=NOON):
    return Notice(kind=Kind.REBALANCE, time=at)


def maintenance(kind="retirement", due=NOON + 14 * DAY, at=NOON, id="event-1", **more):
    return Notice(kind=kind, time=at, deadline=due, maintenance_id=id, **more)


def failed_check(since):
    return Notice(kind=Kind.IMPAIRED, time=since, about="system")


def hook(at=NOON, which=HOOK):
    return Notice(kind=Kind.HOOK, time=at, hook=which)


def an_object(name, created=LONG_AGO, **metadata):
    identity = {"name": name, "uid": f"uid-{name}", "resourceVersion": "1"}
    return {"metadata": identity | {"creationTimestamp": created} | metadata, "spec": {}, "status": {}}


def a_node(instance=INSTANCE, *, zone=f"{REGION}a", silent_since=None, spec=(), volumes=(), **metadata):
    ready = {"type": "Ready", "status": "Unknown" if silent_since else "True"}
    return Node.model_validate(
        an_object(f"node-{instance}", **metadata)
        | {
            "spec": {"providerID": f"aws:///{zone}/{instance}", **dict(spec)},
            "status": {
                "conditions": [ready | {"lastTransitionTime": silent_since}],
                "volumesAttached": volumes,
            },
        }
    )


def a_claim(name="claim", *, group="karpenter.k8s.aws", **metadata):
    return NodeClaim.model_validate(
        an_object(name, **metadata)
        | {
            "spec": {"nodeClassRef": {"group": group}},
            "status": {"providerID": f"aws:///{REGION}a/{INSTANCE}"},
        }
    )


def a_pod(name, *, owner="ReplicaSet", grace=30, phase="Running", spec=(), **metadata):
    owners = [{"kind": owner, "name": "owner", "controller": True}] if owner else []
    return Pod.model_validate(
        an_object(name, namespace="shop", ownerReferences=owners, **metadata)
        | {
            "spec": {"terminationGracePeriodSeconds": grace, **dict(spec)},
            "status": {"phase": phase},
        }
    )


def a_deployment(name, replicas=1, *, here=1, strategy=None, **pod_options):
    """Its workload, and those of its Ready pods that are on the Node."""
    labels = {"app": name, HASH_LABEL: "abc"}
    replica_set = an_object(f"{name}-abc", namespace="shop") | {
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}},
        "status": {"readyReplicas": replicas},
    }
    deployment = an_object(name, namespace="shop") | {
        "spec": {"replicas": replicas, "strategy": strategy or {}}
    }
    owned = {
        "owners": (Owner(kind="ReplicaSet", name=f"{name}-abc", uid=f"uid-{name}-abc", controller=True),),
        "conditions": (Condition(type="Ready", status="True"),),
    }
    pods = [a_pod(f"{name}-{n}", labels=labels, **pod_options).model_copy(update=owned) for n in range(here)]
    return {
        "workloads": [
            Workload(ReplicaSet.model_validate(replica_set), Deployment.model_validate(deployment))
        ],
        "pods": pods,
    }


def a_pdb(app):
    return PodDisruptionBudget(name=app, namespace="shop", selector=Selector(labels={"app": app}), allowed=0)
