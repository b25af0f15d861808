"""The object's own provider ID is the proof. Names, tags and memory are hints."""

from datetime import timedelta

import pytest

from nodetender_local import builders, events
from nodetender_local.waiting import wait_for
from tests.integration.world import DRAINING, HOLD


def test_a_late_terminated_leaves_the_node_that_now_has_the_address(world):
    old = world.instance(address="10.8.1.5")
    node = world.cluster.create(builders.node(world.instance(address="10.8.1.5")))

    world.change(old, "terminated")
    world.wait(10)

    assert world.is_untouched(node)
    assert not world.queued()


def test_a_remembered_name_that_another_instance_took_is_not_trusted(world):
    old, node = world.plain_node(name="worker")
    world.send(events.rebalance(old.id))
    world.cluster.delete(node)
    _, successor = world.plain_node(name="worker")

    world.warn(old)

    assert world.is_untouched(successor)


def test_a_node_with_any_name_on_an_untagged_instance_is_drained(world):
    instance = world.instance(tagged=False)
    node = world.cluster.create(builders.node(instance, "worker-hazel"))
    pod = world.pod(node)

    world.warn(instance)
    world.wait(5)

    assert world.state_of(node) == DRAINING
    assert world.is_going(pod)


def test_a_node_that_joined_after_the_last_scan_is_found_when_the_next_is_due(world):
    def as_in_a_large_cluster(cluster, method, path, send):
        if (cluster, path) == ("red", "/api/v1/nodes"):
            world.skip(6)
        return send()

    world.around_request = as_in_a_large_cluster
    world.change(world.instance(tagged=False), "stopped")
    instance = world.instance(tagged=False, launched=world.now())
    node = world.cluster.create(builders.node(instance, "latecomer"))

    world.change(instance, "stopping")
    world.wait(30)
    assert world.state_of(node) == set()
    world.wait(35)

    assert world.state_of(node) == DRAINING
    assert not world.failed


def test_only_the_node_with_the_instances_provider_id_goes(world):
    instance, node = world.plain_node()
    others = []
    for provider_id in (
        "metal://r4",
        f"aws:///us-east-1a/{instance.id}/fargate-ip-10-0-0-1",
        f"eks-hybrid:///us-east-1/red/{instance.id}",
        None,
    ):
        other = builders.node(builders.Instance()) | {"spec": {"providerID": provider_id}}
        others.append(world.cluster.create(other))

    world.change(instance, "terminated")
    world.wait(5)
    world.consumer = world.new_container()
    world.change(instance, "terminated")

    assert world.state_of(node) is None
    assert all(map(world.is_untouched, others))
    assert not world.failed


@pytest.mark.parametrize("tag", ["blue", "red", None])
def test_of_two_clusters_with_one_node_name_only_the_instances_own_is_drained(world, red, blue, tag):
    instance = world.ec2.launch(tag, address="10.0.0.9")
    in_blue = blue.create(builders.node(instance))
    in_red = red.create(builders.node(world.instance(address="10.0.0.9")))

    world.warn(instance)

    assert world.state_of(in_blue, blue) == DRAINING
    assert world.is_untouched(in_red)


def test_an_instance_in_no_cluster_is_acknowledged_and_counted_apart(world):
    ours, _ = world.plain_node()
    world.send(events.rebalance(ours.id))
    world.requests.clear()

    world.warn(world.instance(tagged=False))
    world.warn(builders.Instance())

    assert not world.queued()
    assert not world.writes()
    assert (world.count("MessagesForeign"), world.count("MessagesSettled")) == (2, 3)


@pytest.mark.parametrize("by", ["event", "sweep"])
def test_a_node_claim_with_no_node_is_deleted_when_its_instance_stops(world, by):
    instance = world.instance()
    claim = world.cluster.create(builders.node_claim(instance, "pool-x1"))

    world.set_state(instance, "stopped")
    world.sweep() if by == "sweep" else world.send(events.state_change(instance.id, "stopped"))
    world.wait(5)

    assert world.is_going(claim)


def test_every_node_claim_of_the_instance_is_deleted(world):
    instance, first, _ = world.karpenter_node()
    second = world.cluster.create(builders.node_claim(instance))
    _, anothers, _ = world.karpenter_node()

    world.warn(instance)

    assert world.is_going(first)
    assert world.is_going(second)
    assert world.is_untouched(anothers)


def test_a_node_claim_replaced_under_its_name_is_not_deleted(world):
    instance = world.instance()
    claim = world.cluster.create(builders.node_claim(instance, "reused"))
    successors = []

    def replace_first(cluster, method, path, send):
        if method == "DELETE":
            world.cluster.delete(claim)
            successors.append(
                world.cluster.create(builders.node_claim(world.instance(), "reused", finalizers=HOLD))
            )
        return send()

    world.around_request = replace_first
    world.warn(instance)

    assert world.is_untouched(successors[0])
    assert not world.failed


def test_pods_of_a_node_that_took_the_name_mid_look_are_not_evicted(world):
    instance, node = world.plain_node(name="worker")
    world.warn(instance)
    pods = []

    def replace_first(cluster, method, path, send):
        if path.endswith("/pods") and not pods:
            world.cluster.delete(node)
            pods.append(world.pod(world.plain_node(name="worker")[1]))
        return send()

    world.around_request = replace_first
    world.wait(10)

    assert world.is_untouched(pods[0])
    assert world.state_of(node) == set()


def test_a_node_with_no_provider_id_is_reported_and_never_deleted_by_its_name(world):
    instance = world.instance()
    node = builders.node(instance, ready=False, since=world.now() - timedelta(hours=1))
    node = world.cluster.create(node | {"spec": {}})

    world.change(instance, "terminated")
    world.sweep()
    world.wait(10)

    assert world.is_untouched(node)
    [report] = world.logged("Node is not Ready and has no provider ID")
    assert report["node"] == instance.dns_name


def test_a_cluster_without_the_karpenter_or_cluster_api_kinds_is_normal(world, blue):
    instance, node = world.plain_node(blue)

    def as_if_not_installed(cluster, method, path, send):
        if "karpenter.sh" in path or "x-k8s.io" in path:
            return type(api).request(api, method, path.replace("/v1", "/v0", 1))
        return send()

    api = world.consumer.fleet.clusters["blue"].api
    world.around_request = as_if_not_installed
    world.change(instance, "terminated")
    world.wait(5)

    assert world.state_of(node, blue) is None
    assert not world.failed
    assert world.sweep() == 0
    assert world.count("ClusterFailures") == 0


def test_a_hinted_instance_costs_no_list_of_nodes_and_asks_no_other_cluster(world):
    instance, node = world.plain_node()

    world.change(instance, "running")
    world.requests.clear()
    world.warn(world.plain_node()[0])

    assert ("red", "GET", "/api/v1/nodes") not in world.requests
    assert {cluster for cluster, _, _ in world.requests} == {"red"}
    assert world.is_untouched(node)


def test_an_old_instance_that_joined_after_the_last_scan_is_still_drained_on_a_warning(world):
    world.warn(world.instance(tagged=False))
    instance = world.instance(tagged=False)
    node = world.cluster.create(builders.node(instance, "latecomer"))

    world.warn(instance)
    wait_for(lambda: world.wait(1) or world.state_of(node) == DRAINING)

    assert not world.failed


def test_once_scanned_a_cluster_is_not_called_for_old_foreign_instances_changes(world):
    world.change(world.instance(tagged=False), "stopped")
    world.requests.clear()

    world.change(world.instance(tagged=False), "stopped")

    assert not world.requests
    assert world.count("MessagesForeign") == 2


def test_an_instance_that_is_warned_while_it_boots_is_drained_when_it_joins(world):
    instance, never = world.instance(), world.instance()
    world.warn(instance)
    world.warn(never)
    world.wait(15)

    node = world.cluster.create(builders.node(instance, "late"))
    world.wait(11)
    assert world.state_of(node) == DRAINING
    world.wait(100)

    assert not [message for message in world.queued() if never.id in message.body]


def test_of_two_nodes_of_one_instance_the_live_one_is_drained(world):
    instance, stale = world.plain_node(ready=False)
    live = world.cluster.create(builders.node(instance, "renamed"))

    world.warn(instance)
    world.wait(5)

    assert world.state_of(live) == DRAINING
    assert world.is_untouched(stale)


def test_the_name_that_a_follow_up_gives_wins_over_a_remembered_one(world):
    instance, stale = world.plain_node(name="old")
    world.send(events.rebalance(instance.id))
    remembers_the_old_name = world.consumer
    world.not_ready(stale)
    stale, live = world.cluster.get(stale), world.cluster.create(builders.node(instance, "new"))
    pod = world.pod(live)
    world.consumer = world.new_container()
    world.warn(instance)

    world.consumer = remembers_the_old_name
    world.wait(5)

    assert world.is_going(pod)
    assert world.is_untouched(stale)


def test_a_node_that_a_new_machine_took_over_is_unfenced_and_not_deleted(world):
    instance, node = world.plain_node(ready=False, labels={"node-role.kubernetes.io/control-plane": ""})
    world.change(instance, "terminated")
    world.wait(300)
    assert "fenced" in world.state_of(node)
    ended = world.now() - timedelta(seconds=300)

    world.cluster.patch(node, {"metadata": {"labels": {"node-role.kubernetes.io/control-plane": None}}})
    world.cluster.patch_status(node, builders.readiness(True, world.now()))
    world.sweep()
    world.wait(5)
    world.send(events.state_change(instance.id, "terminated", time=ended))
    world.wait(5)

    assert world.state_of(node) == set()


@pytest.mark.parametrize("stale_name", ["a-old", "z-old"])
def test_of_two_nodes_of_one_instance_the_sweep_looks_at_the_live_one(world, stale_name):
    instance, stale = world.plain_node(name=stale_name, ready=False)
    live = world.cluster.create(builders.node(instance, "renamed"))
    world.ec2.schedule(instance.id, "instance-retirement", world.now() + timedelta(days=14))

    world.sweep()
    world.wait(5)

    assert world.state_of(live) == DRAINING
    assert world.is_untouched(stale)


def test_a_node_that_joins_after_its_claim_was_warned_is_drained(world):
    instance = world.instance(launched=world.now())
    claim = world.cluster.create(builders.node_claim(instance, finalizers=["example.com/hold"]))
    world.warn(instance)
    assert world.is_going(claim)

    node = world.cluster.create(builders.karpenter_node(instance, claim))
    pod = world.pod(node)
    world.wait(20)

    assert world.state_of(node) == DRAINING
    assert world.is_going(pod)
