"""`audit` simulates each kind of pod once. That must give what simulating each whole Node would."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from nodetender.core.forecast import forecast
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import NOTICE_PERIOD, Notice
from nodetender.core.model.objects import Condition, Node, Owner
from nodetender.core.model.observed import Instance, Observed
from nodetender.core.model.pods import Pod, PodDisruptionBudget, Selector, Volume
from nodetender.core.model.policy import Policy
from nodetender.core.model.workloads import HASH_LABEL, Deployment, ReplicaSet, Workload
from nodetender_cli.audit.findings import Harm, findings
from nodetender_cli.audit.layout import HEEDED, Layout, NodeClass, place
from nodetender_cli.audit.reclaim import reclaim_each

NOW = datetime(2030, 1, 1, tzinfo=UTC)
ID = "i-0123456789abcdef0"
NODES = ["a", "b", "c", "d"]
ANNOTATIONS = [
    {},
    {},
    {"nodetender.io/replace-first": "false"},
    {"nodetender.io/delete-at-deadline": "false"},
]


class Watched(dict):
    """Labels or annotations that note which keys are asked for."""

    asked = set()  # noqa: RUF012

    def get(self, key, default=None):
        self.asked.add(key)
        return super().get(key, default)

    def __contains__(self, key):
        self.asked.add(key)
        return super().__contains__(key)


def named(name):
    return {
        "name": name,
        "namespace": "shop",
        "uid": name,
        "version": "1",
        "created": NOW - timedelta(days=1),
    }


def a_node(name):
    ready = (Condition(type="Ready", status="True"),)
    return Node(**named(name) | {"namespace": ""}, provider_id=f"aws:///z/{ID}", conditions=ready)


def a_cluster(dice):
    pods, pdbs, workloads = [], [], {}
    for app in map("app{}".format, range(25)):
        kind, replicas = (
            dice.choice(["ReplicaSet", "ReplicaSet", "StatefulSet", "Job"]),
            dice.choice([1, 2, 4]),
        )
        name = f"{app}-x" if kind == "ReplicaSet" else app
        labels = {"app": app} | ({HASH_LABEL: "x"} if kind == "ReplicaSet" else {})
        traits = {
            "owners": (Owner(kind=kind, name=name, uid=name, controller=True),),
            "grace_seconds": dice.choice([30, 30, 90]),
            "volumes": dice.choice([(), (), (Volume(claim={"claimName": "a"}),)]),
            "phase": "Running",
            "conditions": (Condition(type="Ready", status="True"),),
        }
        watched = {"labels": Watched(labels), "annotations": Watched(dice.choice(ANNOTATIONS))}
        for number in range(replicas):
            pod = Pod(**named(f"{name}-{number}"), node_name=dice.choice(NODES), **traits)
            pods.append(pod.model_copy(update=watched))
        if (allowed := dice.choice([None, 0, 1])) is not None:
            figures = {"allowed": allowed, "healthy": replicas, "desired": replicas - allowed}
            pdbs.append(PodDisruptionBudget(**named(app), selector=Selector(labels={"app": app}), **figures))
        if kind == "ReplicaSet":
            strategy = dice.choice(["RollingUpdate", "RollingUpdate", "Recreate"])
            workloads[f"shop/{name}"] = Workload(
                ReplicaSet(**named(name), replicas=replicas, ready=replicas),
                Deployment(**named(app), replicas=replicas, strategy=strategy),
            )
    return pods, pdbs, workloads


def whole_node(name, pods, pdbs, workloads):
    here = tuple(pod for pod in pods if pod.node_name == name)
    instance = Instance(ID, Kind.RUNNING, NOW - timedelta(days=2))
    observed = Observed(instance, a_node(name), pods=here, pdbs=tuple(pdbs), workloads=workloads)
    warning = Notice(kind=Kind.SPOT, time=NOW, deadline=NOW + NOTICE_PERIOD)
    return zip(here, forecast(ID, [warning], observed, Policy(), NOW).fates, strict=True)


def outline(app, fate):
    return app, fate.fate, fate.replaced_first, bool(fate.blocked_by), fate.grace_seconds or 0


@pytest.mark.parametrize("seed", range(5))
def test_each_pod_fares_as_on_its_whole_node(seed):
    pods, pdbs, workloads = a_cluster(random.Random(seed))
    alike = dict.fromkeys(NODES, NodeClass(a_node("a"), Policy()))

    reclaims = dict(reclaim_each(Layout(alike, pods=place(pods, pdbs), workloads=workloads), NOW))

    for name in NODES:
        audited = [
            outline(one.pod.labels["app"], one.fate) for some in reclaims[name].values() for one in some
        ]
        exact = [outline(pod.labels["app"], fate) for pod, fate in whole_node(name, pods, pdbs, workloads)]
        assert sorted(audited) == sorted(exact)


def running(name, nodes, kind="StatefulSet", labels=(), **traits):
    """A Ready pod on each of these Nodes, under the PDB that `harms` makes."""
    traits = {
        "owners": (Owner(kind=kind, name=name, uid=name, controller=True),),
        "labels": {"tier": "db", **dict(labels)},
        "conditions": (Condition(type="Ready", status="True"),),
    } | traits
    return [Pod(**named(f"{name}-{at}"), node_name=node, **traits) for at, node in enumerate(nodes)]


def harms(pods, **pdb):
    pdbs = [PodDisruptionBudget(**named("db"), selector=Selector(labels={"tier": "db"}), **pdb)] * bool(pdb)
    layout = Layout(dict.fromkeys(NODES, NodeClass(a_node("a"), Policy())), pods=place(pods, pdbs))
    return {(one.workload, one.harm): one.cure for one in findings(reclaim_each(layout, NOW))}


@pytest.mark.parametrize(("grace_seconds", "hurt"), [(30, []), (100, [Harm.PAST_PDB, Harm.SHORT_GRACE])])
def test_a_stateful_sets_second_pod_on_a_node_waits_out_the_firsts_grace(grace_seconds, hurt):
    found = harms(running("kafka", "aab", grace_seconds=grace_seconds), allowed=1, healthy=3, expected=3)

    assert [harm for _, harm in found] == hurt
    assert all(cure.startswith("spread") for cure in found.values())


def test_a_lone_pod_goes_dark_although_it_waited_for_another_workload_under_its_pdb():
    found = harms([*running("x", "a"), *running("y", "a")], allowed=1, healthy=2, expected=2)

    assert set(found) == {("shop/x", Harm.DARK), ("shop/y", Harm.DARK)}


def test_a_pdb_that_another_workloads_sick_pod_has_used_up_is_not_to_be_loosened():
    pods = [*running("x", "ab"), *running("y", "c", conditions=())]

    found = harms(pods, allowed=0, healthy=2, desired=2, expected=3)

    assert "also those of other workloads" in found["shop/x", Harm.PAST_PDB]


def test_neither_a_rollouts_canary_nor_a_pod_that_runs_to_an_end_goes_dark():
    canary = running("web-new", "a", "ReplicaSet", {"rollouts-pod-template-hash": "new"})
    stable = running("web-old", "bc", "ReplicaSet", {"rollouts-pod-template-hash": "old"})

    assert harms([*canary, *stable, *running("build", "a", "Workflow", restart_policy="Never")]) == {}


def test_no_verdict_reads_a_label_or_annotation_that_audit_overlooks():
    whole_node("a", *a_cluster(random.Random(0)))

    others = {key for key in Watched.asked if not key.startswith(HEEDED)}

    assert others - {"app"} == {HASH_LABEL, "kubernetes.io/config.mirror"}  # a mirror pod is left out before
