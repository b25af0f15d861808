"""In a storm the urgent calls go first and needless ones are left out, but no workload pays for that."""

import pytest

from nodetender.consumer.run import STORM
from nodetender.errors import Failure
from nodetender_local import events
from nodetender_local.kube.client import path_of

IGNORE = {"metadata": {"annotations": {"nodetender.io/ignore": "true"}}}


def warn_all(world, doomed):
    world.send(*(events.spot_warning(instance.id, time=world.now()) for instance, _, _ in doomed))


@pytest.mark.parametrize("replace_first", [True, False])
def test_a_storms_claims_are_deleted_first_and_its_nodes_cordoned_a_second_later(world, replace_first):
    world.configure(policy={"replace_first": replace_first})
    world.stop_clock()
    doomed = [world.karpenter_node() for _ in range(STORM + 1)]
    *ours, (_, spared_claim, spared_node) = doomed
    spared_node = world.cluster.patch(spared_node, IGNORE)

    warn_all(world, doomed)
    assert sorted(world.writes()) == sorted(("DELETE", path_of(claim)) for _, claim, _ in ours)
    world.wait(1)

    assert all(world.state_of(node) == {"cordoned", "marked"} for _, _, node in ours)
    assert world.is_untouched(spared_claim)
    assert world.is_untouched(spared_node)
    world.wait(10)
    for _, _, node in ours:
        assert world.event_reasons(node).count("Cordoned") == 1
        assert "TerminatingOnInterruption" in world.event_reasons(node)
    assert len(world.logged("outcome")) == len(ours)


def test_a_claim_that_cannot_be_deleted_in_a_storm_does_not_cost_its_node_the_cordon(world):
    world.stop_clock()
    doomed = [world.karpenter_node() for _ in range(STORM)]
    answering = world.around_request

    def refuse_deletes(cluster, method, path, send):
        if method == "DELETE":
            raise Failure("the connection broke")
        return send()

    world.around_request = refuse_deletes
    warn_all(world, doomed)
    world.wait(1)
    assert all("cordoned" in world.state_of(node) for _, _, node in doomed)
    world.around_request = answering
    world.wait(10)

    assert all(world.is_going(claim) for _, claim, _ in doomed)


def test_a_node_that_karpenter_removes_before_its_cordon_still_has_an_outcome(world):
    world.stop_clock()
    doomed = [world.karpenter_node() for _ in range(STORM)]

    warn_all(world, doomed)
    for _, claim, node in doomed:
        world.cluster.delete(node)
        world.cluster.patch(claim, {"metadata": {"finalizers": None}})
    world.wait(5)

    assert sorted(line["instance"] for line in world.logged("outcome")) == sorted(
        instance.id for instance, _, _ in doomed
    )


def test_in_a_storm_too_a_pod_is_released_after_the_cordon_and_before_the_claim_goes(world, apps):
    _, claim, node = hosting = apps.karpenter_node()
    [old] = apps.run("web")
    apps.node()

    warn_all(world, [hosting, *(world.karpenter_node() for _ in range(STORM))])

    wanted = [("PATCH", path_of(node)), ("PATCH", path_of(old)), ("DELETE", path_of(claim))]
    assert [write for write in world.writes() if write in wanted] == wanted
    assert apps.state_of(old) == "released"


def test_a_large_deployment_is_not_read_for_pods_that_are_simply_evicted(world, apps):
    instance, _ = apps.node()
    pods = apps.run("web", 4)
    apps.node()

    world.warn(instance)

    assert {apps.state_of(pod) for pod in pods} == {"told to stop"}
    assert not [path for _, _, path in world.requests if "/deployments/" in path]


@pytest.mark.parametrize("sizes_are_listed", [True, False])
def test_a_storm_reads_only_the_replica_sets_whose_pods_may_be_replaced_first(world, apps, sizes_are_listed):
    hosting, _ = apps.node()
    large, small = apps.run("large", 4), apps.run("small", 3)
    asking = apps.run("asking", 4, annotations={"nodetender.io/replace-first": "true"})
    apps.node()

    def fail_the_list(cluster, method, path, send):
        if path.endswith("/replicasets") and not sizes_are_listed:
            raise Failure("the connection broke")
        return send()

    world.around_request = fail_the_list
    others = [world.plain_node()[0] for _ in range(STORM)]
    world.send(*(events.spot_warning(one.id, time=world.now()) for one in (hosting, *others)))
    world.skip(2)
    world.pump()

    assert {apps.state_of(pod) for pod in large} == {"told to stop"}
    assert {apps.state_of(pod) for pod in (*small, *asking)} == {"released"}
    assert any("/replicasets/large-" in path for _, _, path in world.requests) is not sizes_are_listed


@pytest.mark.parametrize(("is_held", "seconds"), [(False, 5), (True, 20)])
def test_a_storms_events_come_after_its_evictions_even_where_those_never_end(world, is_held, seconds):
    world.stop_clock()
    doomed = [(*world.plain_node(), None) for _ in range(STORM)]
    for at, (_, node, _) in enumerate(doomed):
        world.guarded_pod(node, f"db-{at}") if is_held else world.pod(node)

    warn_all(world, doomed)
    world.wait(2)
    posted = [path.rpartition("/")[2] for method, path in world.writes() if method == "POST"]
    assert posted == ["eviction"] * STORM
    world.wait(seconds)

    for _, node, _ in doomed:
        assert {"Cordoned", "SpotInterrupted"} <= set(world.event_reasons(node))


def test_on_karpenters_node_a_large_deployments_pods_are_released_if_a_pdb_holds_them(world, apps):
    instance, _, _ = apps.karpenter_node()
    pods = apps.run("web", 4)
    apps.guard("web")
    apps.node()

    world.warn(instance)

    assert {apps.state_of(pod) for pod in pods} == {"released"}
