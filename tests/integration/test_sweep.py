"""The sweep recovers what AWS never delivered, and is silent otherwise."""

import json
import threading
from datetime import timedelta

import pytest

from nodetender.core.model.workloads import HASH_LABEL, RELEASED_LABEL
from nodetender.errors import Failure
from nodetender_local import builders
from nodetender_local.aws.gateway import Refusal
from nodetender_local.kube.client import has_condition, path_of
from nodetender_local.loopback import Reply
from nodetender_local.waiting import wait_for
from tests.equipment.proxy import proxied
from tests.equipment.webhooks import NODE_UPDATES, down, webhook

NINE_DAYS = timedelta(days=9)


def forgotten_node(world, silent_for=NINE_DAYS, **instance):
    node = builders.node(builders.Instance(**instance), ready=False, since=world.now() - silent_for)
    return world.cluster.create(node)


def test_a_quiet_cluster_costs_no_message_no_write_and_no_look_up(world):
    world.plain_node()
    world.karpenter_node()
    world.cluster.create(builders.aws_machine(world.plain_node()[0]))
    calls = []
    world.aws.interceptors.append(calls.append)

    sent = world.sweep()

    world.aws.interceptors.remove(calls.append)
    assert sent == 0
    assert not world.writes()
    assert "ec2:DescribeInstances" not in {call.action for call in calls}
    assert world.count("SweepHeldBack") == world.count("ClusterFailures") == 0


def test_a_node_whose_terminated_event_never_came_is_removed(world):
    instance, node = world.plain_node(ready=False)
    world.set_state(instance, "terminated")

    assert world.sweep() == 1
    assert not world.writes()
    world.wait(5)

    assert world.state_of(node) is None


def test_a_node_that_dies_while_its_warning_is_live_is_removed(world):
    instance, node = world.plain_node()
    world.warn(instance)
    world.wait(5)

    world.set_state(instance, "terminated")
    world.sweep()
    world.wait(5)

    assert world.state_of(node) is None


def test_a_lost_stop_is_fenced_once_and_a_lost_start_is_undone(world):
    instance, node = world.plain_node(ready=False)
    world.set_state(instance, "stopped")
    world.sweep()
    world.wait(5)
    assert "fenced" in world.state_of(node)
    assert world.sweep() == 0

    world.set_state(instance, "running")
    world.sweep()
    world.wait(5)

    assert world.state_of(node) == set()


def test_a_new_node_that_ec2_does_not_list_yet_is_kept(world):
    forgotten_node(world, timedelta(seconds=20))

    assert world.sweep() == 0


def test_a_node_that_is_not_ready_on_a_running_instance_is_kept(world):
    world.plain_node(ready=False, since=world.now() - NINE_DAYS)

    assert world.sweep() == 0


def test_a_forgotten_instance_loses_its_node_and_spoils_no_other_look_up(world):
    forgotten = forgotten_node(world)
    instance, stopped = world.plain_node(ready=False)
    world.set_state(instance, "stopped")

    world.sweep()
    world.wait(5)

    assert world.state_of(forgotten) is None
    assert "fenced" in world.state_of(stopped)


def test_a_node_that_recovers_before_the_consumer_looks_is_kept(world):
    node = forgotten_node(world)
    assert world.sweep() == 1

    world.cluster.patch_status(node, builders.readiness(True))
    world.wait(5)

    assert world.state_of(node) == set()


def test_a_node_claim_whose_instance_was_forgotten_is_deleted_after_ten_minutes(world):
    claim = world.cluster.create(builders.node_claim(builders.Instance()))
    assert world.sweep() == 0

    world.skip(601)
    world.sweep()
    world.wait(5)

    assert world.is_going(claim)


def test_a_node_in_another_region_is_untouched(world):
    forgotten_node(world, zone="us-east-2a")

    assert world.sweep() == 0


@pytest.mark.parametrize("denied", [False, True])
def test_when_ec2_knows_none_of_forty_nodes_none_is_deleted_and_the_alarm_is_raised(world, denied):
    for _ in range(40):
        forgotten_node(world)

    with world.aws.failing("ec2:DescribeInstances" if denied else "none", "UnauthorizedOperation", 403):
        assert world.sweep() == 0

    assert world.count("SweepHeldBack") == 40


def test_a_sweep_takes_at_most_five_or_a_tenth_for_gone(world):
    world.plain_node()
    nodes = [forgotten_node(world) for _ in range(8)]

    world.sweep()
    world.wait(5)
    assert sum(world.state_of(node) is None for node in nodes) == 5
    assert world.count("SweepHeldBack") == 3
    world.sweep()
    world.wait(5)

    assert all(world.state_of(node) is None for node in nodes)


def test_look_ups_are_batched_within_ec2s_limits(world):
    instances = [world.plain_node(ready=False)[0] for _ in range(210)]
    world.set_state(max(instances, key=lambda instance: instance.id), "stopped")

    assert world.sweep() == 1
    assert world.count("SweepHeldBack") == 0


def test_one_failing_cluster_and_a_failing_auto_scaling_spoil_nothing_else(world, blue):
    instance, _ = world.plain_node(blue, ready=False)
    world.set_state(instance, "terminated")

    def red_is_down(cluster, method, path, send):
        if cluster == "red":
            raise Failure("red: accepts no connection")
        return send()

    world.around_request = red_is_down
    with world.aws.failing("autoscaling:DescribeAutoScalingGroups", "Throttling"):
        assert world.sweep() == 1

    assert [world.count("ClusterFailures", cluster=name) for name in ("red", "blue")] == [1, 0]
    assert world.count("SweepHeldBack") == 1


def test_an_id_in_an_impaired_zone_spoils_no_other_look_up(world):
    (impaired, _), (dead, _) = world.plain_node(ready=False), world.plain_node(ready=False)
    world.set_state(dead, "terminated")

    def zone_is_down(call):
        if call.action == "ec2:DescribeInstances" and impaired.id in str(call.parameters):
            raise Refusal("InternalError", "An internal error has occurred", 500)

    world.aws.interceptors.append(zone_is_down)
    sent = world.sweep()
    world.aws.interceptors.remove(zone_is_down)

    assert sent == 1
    assert world.count("SweepHeldBack") == 1


def test_every_page_of_nodes_and_machines_is_read_once(world, monkeypatch):
    monkeypatch.setattr("nodetender.kube.api.PAGE", 2)
    for _ in range(5):
        world.plain_node()
        world.cluster.create(builders.aws_machine(world.instance()))

    world.sweep()

    assert world.logged("sweep")[0]["instances"] == 10
    assert world.requests.count(("red", "GET", "/api/v1/nodes")) == 3


def stopped_node(world, name=None):
    instance, node = world.plain_node(name=name, ready=False)
    world.set_state(instance, "stopped")
    return node


def test_when_twenty_of_a_hundred_clusters_hang_the_other_eighty_are_swept(world, monkeypatch):
    monkeypatch.setattr("nodetender.kube.transport.CONNECT_SECONDS", 60)  # one server stands for them all
    stopped_node(world)
    names, red = [f"c{number}" for number in range(100)], world.cluster
    access = {"endpoint": red.endpoint, "ca": red.ca, "cluster_id": red.cluster_id}
    world.configure(clusters=[access | {"name": name} for name in names])
    all_were_asked = threading.Barrier(100)

    def hang_until_all_were_asked(cluster, method, path, send):
        if path != "/api/v1/nodes":
            return send()
        reply = None if cluster in names[:20] else send()
        if reply:
            threading.Thread(target=all_were_asked.wait, args=[120]).start()
            return reply
        all_were_asked.wait(120)
        raise Failure(f"{cluster}: did not answer in time")

    world.around_request = hang_until_all_were_asked
    world.sweep()

    assert not all_were_asked.broken
    assert {json.loads(message.body)["cluster"] for message in world.queued()} == set(names[20:])
    assert world.count("ClusterFailures") == 20


def test_many_dead_karpenter_nodes_cost_the_sweep_no_call_each(world):
    for _ in range(50):
        instance, _, node = world.karpenter_node()
        world.not_ready(node)
        world.set_state(instance, "terminated")

    assert world.sweep() == 50

    assert all(json.loads(message.body)["claims"] for message in world.queued())
    assert len([path for cluster, _, path in world.requests if cluster == "red"]) < 10


def test_a_list_that_outlasts_the_sweep_still_gives_what_its_first_pages_showed(world, monkeypatch):
    monkeypatch.setattr("nodetender.kube.api.PAGE", 2)
    nodes = [stopped_node(world, name=name) for name in "abc"]
    unseen = world.karpenter_node()
    world.set_state(unseen[0], "stopped")
    swept = threading.Event()

    def hang_on_the_second_page(cluster, method, path, send):
        if (cluster, path) == ("red", "/api/v1/nodes") and world.requests.count((cluster, method, path)) > 1:
            world.skip(26)
            swept.wait(60)
        return send()

    well, world.around_request = world.around_request, hang_on_the_second_page
    assert world.sweep() == 2
    swept.set()
    world.around_request = well
    world.wait(5)

    assert ["fenced" in world.state_of(node) for node in nodes] == [True, True, False]
    assert world.count("ClusterFailures", cluster="red") == 1


@pytest.mark.parametrize("kind", ["awsmachines", "nodeclaims"])
def test_nodes_are_swept_though_another_kind_cannot_be_listed(world, kind):
    node = stopped_node(world)

    with proxied(world.stack, "red", lambda request: kind in request.path and Reply(500)):
        assert world.sweep() == 1
    world.wait(5)

    assert "fenced" in world.state_of(node)
    assert "HTTP 500" in world.logged("cluster not swept")[0]["error"]


def test_what_is_still_being_retried_is_not_queued_again_and_what_is_new_is(world):
    nodes = [stopped_node(world) for _ in range(3)]

    with webhook(world.cluster, down, NODE_UPDATES):
        assert world.sweep() == 3
        world.wait(60)
        nodes.append(stopped_node(world))
        assert world.sweep() == 1
        world.wait(60)
        assert world.sweep() == 0
        assert len(world.queued()) == 4
    world.wait(60)

    assert all("fenced" in world.state_of(node) for node in nodes)
    assert [line["already_queued"] for line in world.logged("sweep")] == [0, 3, 4]


@pytest.mark.parametrize("since", ["the queue was purged", "a quarter of an hour has passed"])
def test_undone_work_is_queued_again_once_no_message_can_be_counted_on(world, since):
    stopped_node(world)
    world.sweep()

    world.stack.changes.queue.purge() if "purged" in since else world.skip(900)

    assert world.sweep() == 1


def test_a_lost_hook_before_a_root_volume_replacement_is_taken_up(world):
    instance, node = world.plain_node()
    pod = world.pod(node)
    world.scale_in(instance)
    world.hook_of(instance).member.lifecycle_state = "ReplacingRootVolume:Wait"
    world.stack.warnings.queue.purge()

    world.sweep()
    world.wait(60)

    assert world.is_going(pod)
    assert world.hook_of(instance).result == "CONTINUE"


@pytest.mark.parametrize("ready", [True, False])
def test_a_released_pod_that_no_drain_sees_to_is_given_back(world, ready):
    _, node = world.plain_node()
    world.cluster.create(builders.deployment("web", 1, world.namespace))
    pods = f"/api/v1/namespaces/{world.namespace}/pods"
    [pod] = wait_for(lambda: [one for one in world.cluster.items(pods) if has_condition(one, "Ready")])
    hash = pod["metadata"]["labels"][HASH_LABEL]
    world.cluster.patch(pod, {"metadata": {"labels": {HASH_LABEL: None, RELEASED_LABEL: hash}}})
    if not ready:
        world.not_ready(node)
    wait_for(lambda: world.cluster.items(f"/api/v1/pods?labelSelector={RELEASED_LABEL}&resourceVersion=0"))

    assert world.sweep() == 1
    world.wait(5)

    assert not world.cluster.items(f"{pods}?labelSelector={RELEASED_LABEL}")
    assert ("PATCH", path_of(pod)) in world.writes()
    world.cluster.delete(builders.namespace(world.namespace))
