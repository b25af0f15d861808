"""A Deployment's pod serves until its replacement is Ready, wherever one more pod is safe."""

import pytest

from nodetender_local import builders, events
from nodetender_local.kube.client import path_of
from tests.equipment.old_rights import go_back_to_the_first_rbac, restore_rights
from tests.equipment.webhooks import NODE_UPDATES, denial, down, webhook
from tests.integration.workloads import DO_NOT_DISRUPT

REPLACE_FIRST = "nodetender.io/replace-first"
RECREATE = {"strategy": {"type": "Recreate", "rollingUpdate": None}}
_BY_NODE = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
APART = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_BY_NODE]}}}
ROLLOUT = {"template": {"metadata": {"labels": {"v": "2"}}}}
NO_SURGE = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}


def a_claim(world):
    """The pod spec that mounts a claim which is bound already."""
    size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    volume = builders.manifest("v1", "PersistentVolume", world.namespace)
    world.cluster.create(
        volume | {"spec": size | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/a"}}}
    )
    bound = {"pv.kubernetes.io/bind-completed": "yes"}
    claim = builders.manifest(
        "v1", "PersistentVolumeClaim", "data", namespace=world.namespace, annotations=bound
    )
    spec = size | {"volumeName": world.namespace, "resources": {"requests": {"storage": "1Gi"}}}
    world.cluster.create(claim | {"spec": spec})
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


@pytest.mark.parametrize(
    "limit", [None, {"maxUnavailable": 0}, {"minAvailable": 1}, {"minAvailable": "100%"}], ids=str
)
def test_a_service_of_one_replica_keeps_an_endpoint_through_a_spot_reclaim(world, apps, limit):
    instance, _ = apps.node()
    [old] = apps.run("web")
    endpoints = apps.serve("web")
    if limit:
        apps.guard("web", **limit)

    world.warn(instance)
    world.wait(20)
    apps.node()
    world.wait(10)
    assert apps.state_of(old) == "released"
    new = apps.start("web")
    world.wait(10)

    assert apps.state_of(old) == "told to stop"
    assert apps.times("DELETE", old) == 0
    assert all(endpoints())
    assert endpoints()[-1] == [new["metadata"]["name"]]
    assert apps.deployment("web")["metadata"]["generation"] == 1


@pytest.mark.parametrize(("grace", "guarded"), [(30, False), (50, False), (30, True)])
def test_with_no_room_the_old_pod_is_told_to_stop_in_time_for_its_grace(world, apps, grace, guarded):
    instance, _ = apps.node()
    [old] = apps.run("web", terminationGracePeriodSeconds=grace)
    if guarded:
        apps.guard("web", minAvailable=1)

    world.warn(instance)
    world.wait(120 - grace - 15)
    assert apps.state_of(old) == "released"
    world.wait(14)

    assert apps.state_of(old) == "told to stop"


@pytest.mark.parametrize(
    "options",
    [
        pytest.param(a_claim, id="a claim"),
        pytest.param(
            lambda world: a_claim(world) | {"annotations": {REPLACE_FIRST: "true"}}, id="a claim, asked"
        ),
        pytest.param(lambda _: {"build": builders.stateful_set}, id="a StatefulSet"),
        pytest.param(lambda _: {"spec": RECREATE}, id="Recreate"),
        pytest.param(
            lambda _: {"spec": RECREATE, "annotations": {REPLACE_FIRST: "true"}}, id="Recreate, asked"
        ),
        pytest.param(lambda _: {"spec": NO_SURGE}, id="no surge"),
        pytest.param(lambda _: {"annotations": {REPLACE_FIRST: "false"}}, id="the annotation"),
        pytest.param(lambda world: world.configure(policy={"replace_first": False}) or {}, id="the policy"),
        pytest.param(lambda _: {"replicas": 4}, id="four replicas"),
    ],
)
def test_a_pod_that_must_not_or_need_not_run_twice_is_evicted_at_once(world, apps, options):
    instance, _ = apps.node()
    pods = apps.run("web", **options(world))
    apps.node()

    world.warn(instance)
    world.wait(5)

    assert {(apps.state_of(pod), apps.times("PATCH", pod)) for pod in pods} == {("told to stop", 0)}


@pytest.mark.parametrize("because", ["it asks to be", "its PDB refuses"])
def test_a_larger_deployment_is_replaced_first_if(world, apps, because):
    instance, _ = apps.node()
    pods = apps.run("web", 4, annotations={REPLACE_FIRST: "true"} if because == "it asks to be" else {})
    if because == "its PDB refuses":
        apps.guard("web", maxUnavailable=0)
    apps.node()

    world.warn(instance)
    for _ in pods:
        world.wait(12)
        apps.start("web")
    world.wait(12)

    assert {(apps.state_of(pod), apps.times("DELETE", pod)) for pod in pods} == {("told to stop", 0)}
    assert all(apps.times("PATCH", pod) for pod in pods)


def test_a_pod_that_is_not_ready_is_not_waited_for(world, apps):
    instance, _ = apps.node()
    apps.run("web")
    apps.change("web", {"replicas": 2})
    [starting] = [pod for pod in apps.pods("web") if pod["metadata"].get("annotations")]

    world.warn(instance)
    world.wait(5)

    assert (apps.state_of(starting), apps.times("PATCH", starting)) == ("told to stop", 0)


@pytest.mark.parametrize(
    "change",
    [NO_SURGE, ROLLOUT],
    ids=["a new strategy", "a rollout"],
)
def test_the_deployment_is_asked_as_it_is_now(world, apps, change):
    instance, _ = apps.node()
    [old] = apps.run("web")
    apps.change("web", change)

    world.warn(instance)
    world.wait(5)

    assert (apps.state_of(old), apps.times("PATCH", old)) == ("told to stop", 0)


def test_with_no_cordon_nothing_is_released(world, apps):
    instance, _ = apps.node()
    [old] = apps.run("web")

    with webhook(world.cluster, down, NODE_UPDATES):
        world.warn(instance)
        world.wait(90)

    assert (apps.state_of(old), apps.times("PATCH", old)) == ("told to stop", 0)


def test_a_release_that_is_refused_falls_back_to_an_eviction(world, apps):
    instance, _ = apps.node()
    [old] = apps.run("web")

    with webhook(world.cluster, lambda _: denial(), ("pods", "UPDATE")):
        world.warn(instance)
        world.wait(15)

    assert (apps.state_of(old), apps.times("DELETE", old)) == ("told to stop", 0)


def test_under_the_first_releases_rbac_a_node_is_drained_as_before(world, apps):
    instance, node = apps.node()
    [old], guarded = apps.run("web"), world.guarded_pod(node, "db")
    go_back_to_the_first_rbac(world.cluster)

    try:
        world.warn(instance)
        world.wait(10)
        assert (apps.state_of(old), apps.state_of(guarded)) == ("told to stop", "owned")
        world.sweep()
        world.wait(80)
    finally:
        restore_rights(world.stack, world.cluster)

    assert apps.state_of(guarded) == "told to stop"
    assert not world.failed
    assert not world.count("ClusterFailures")


@pytest.mark.parametrize("nodes", [1, 2])
def test_each_ready_replacement_frees_one_released_pod(world, apps, nodes):
    instances = [apps.node()[0] for _ in range(nodes)]
    pods = apps.run("web", 2, **(APART if nodes == 2 else {}))

    world.send(*(events.spot_warning(one.id, time=world.now()) for one in instances))
    world.wait(5)
    for _ in range(nodes):
        apps.node()
    apps.start("web")
    world.wait(20)
    assert sorted(map(apps.state_of, pods)) == ["released", "told to stop"]
    apps.start("web")
    world.wait(10)

    assert set(map(apps.state_of, pods)) == {"told to stop"}


def test_a_sibling_that_was_there_before_is_no_replacement(world, apps):
    (instance, _), _ = apps.node(), apps.node()
    [old] = [pod for pod in apps.run("web", 2, **APART) if pod["spec"]["nodeName"] == instance.dns_name]

    world.warn(instance)
    world.wait(30)

    assert apps.state_of(old) == "released"


def test_a_replacement_on_a_doomed_node_frees_nothing(world, apps):
    retiring, _ = apps.node()
    [old] = apps.run("web")
    reclaimed, _ = apps.node()
    endpoints = apps.serve("web")
    apps.retire(retiring)
    world.wait(5)
    new = apps.start("web")

    world.warn(reclaimed)
    world.wait(100)

    assert (apps.state_of(old), apps.state_of(new)) == ("released", "told to stop")
    assert all(endpoints())


def test_maintenance_leaves_a_pod_to_the_rollout_that_is_replacing_it(world, apps):
    instance, _ = apps.node()
    [old] = apps.run("web")
    apps.node()
    apps.change("web", ROLLOUT)

    apps.retire(instance)
    world.wait(30)

    assert apps.state_of(old) == "owned"


def test_a_released_pod_lets_no_other_pod_past_their_pdb(world, apps):
    instance, _ = apps.node()
    _, [db] = apps.run("web"), apps.run("db", build=builders.stateful_set)
    apps.guard("web", "db", maxUnavailable=0)
    apps.refuse_new_pods()

    apps.retire(instance)
    world.wait(60)

    assert apps.state_of(db) == "owned"


def test_a_pod_that_goes_last_is_still_released_at_once(world, apps):
    instance, node = apps.node()
    [critical] = apps.run("dns", priorityClassName="system-cluster-critical")
    world.guarded_pod(node, "db")

    world.warn(instance)
    world.wait(5)

    assert apps.state_of(critical) == "released"


@pytest.mark.parametrize("reason", ["reboot", "rebalance"])
def test_a_released_pod_does_not_pass_for_a_bare_pod_that_may_stay(world, apps, reason):
    world.configure(policy={"rebalance": "drain", "rebalance_min_age": 0, "maintenance_lead_time": "15d"})
    instance, _ = apps.node()
    [old] = apps.run("web")
    apps.node()

    if reason == "reboot":
        apps.retire(instance, code=events.REBOOT)
    else:
        world.skip(3600)
        world.send(events.rebalance(instance.id, time=world.now()))
    world.wait(10)
    apps.start("web")
    world.wait(35)

    assert apps.state_of(old) == "told to stop"


def test_a_node_stays_in_the_load_balancers_while_a_released_pod_serves_there(world, apps):
    instance, node = apps.node()
    [old] = apps.run("web", terminationGracePeriodSeconds=5)

    world.warn(instance)
    world.wait(85)
    assert world.state_of(node) == {"cordoned", "marked"}
    world.wait(11)

    assert (apps.state_of(old), world.state_of(node)) == ("released", {"cordoned", "excluded", "marked"})


def test_a_hook_waits_five_minutes_for_a_replacement(world, apps):
    instance, _ = apps.node()
    [old] = apps.run("web")

    world.scale_in(instance)
    world.wait(15)
    world.skip(265)
    world.wait(10)
    assert apps.state_of(old) == "released"
    world.wait(25)

    assert apps.state_of(old) == "told to stop"


def test_under_a_warning_karpenter_is_held_off_before_its_claim_is_deleted(world, apps):
    instance, claim, _ = apps.karpenter_node()
    [old] = apps.run("web")
    apps.node()

    world.warn(instance)
    world.wait(3)
    writes = world.writes()
    assert writes.index(("PATCH", path_of(old))) < writes.index(("DELETE", path_of(claim)))
    assert world.cluster.get(old)["metadata"]["annotations"][DO_NOT_DISRUPT] == "true"
    taint = {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}
    world.cluster.patch(f"/api/v1/nodes/{old['spec']['nodeName']}", {"spec": {"taints": [taint]}})
    apps.start("web")
    world.wait(10)

    assert apps.state_of(old) == "told to stop"


def test_for_maintenance_a_claim_is_deleted_only_once_the_replacement_is_ready(world, apps):
    instance, claim, _ = apps.karpenter_node()
    [old] = apps.run("web")
    apps.node()

    apps.retire(instance)
    world.wait(40)
    assert (apps.state_of(old), world.is_going(claim)) == ("released", False)
    apps.start("web")
    world.wait(65)

    assert (apps.state_of(old), world.is_going(claim)) == ("told to stop", True)


def test_a_dry_run_releases_nothing(world, apps):
    world.configure(policy={"mode": "dry-run"})
    instance, _ = apps.node()
    [old] = apps.run("web")

    world.warn(instance)
    world.wait(10)

    assert world.is_untouched(old)
