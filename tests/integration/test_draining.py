"""Pods leave through the Eviction API, in time, and budgets are honoured for as long as they can be."""

import json
from datetime import timedelta

import pytest

from nodetender.core.model.objects import Node
from nodetender.errors import Failure
from nodetender_local import builders, events
from nodetender_local.waiting import wait_for
from tests.equipment.proxy import proxied, shed
from tests.integration.world import HOLD, MARK

DISRUPTED = {"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}}


def test_in_a_storm_every_node_is_cordoned_before_the_first_eviction(world):
    instances = [builders.Instance() for _ in range(200)]
    nodes = [world.cluster.create(builders.node(instance)) for instance in instances]
    pods = [world.pod(node) for node in nodes[:10] for _ in range(10)]

    world.send(*(events.spot_warning(instance.id) for instance in instances))
    world.skip(1)
    world.pump()

    writes = world.writes()
    first_eviction = next(at for at, (_, path) in enumerate(writes) if path.endswith("/eviction"))
    assert len({path for method, path in writes[:first_eviction] if method == "PATCH"}) == 200
    assert {method for method, _ in writes[:200]} == {"PATCH"}
    assert all(map(world.is_going, pods))


def test_a_guarded_pod_is_retried_and_then_deleted_in_time_for_its_grace(world):
    instance, node = world.plain_node()
    free, guarded = world.pod(node), world.guarded_pod(node, "api-1", finalizers=HOLD)
    deleted_at = []

    def note_deletion(cluster, method, path, send):
        reply = send()
        if method == "DELETE":
            deleted_at.append((world.now(), json.loads(reply.data)["metadata"]["deletionGracePeriodSeconds"]))
        return reply

    world.around_request = note_deletion
    warned = world.now().replace(microsecond=0)
    world.send(events.spot_warning(instance.id, time=warned))
    world.wait(78)
    assert world.is_going(free)
    assert not world.is_going(guarded)
    assert sum(path.endswith("api-1/eviction") for _, path in world.writes()) > 5
    world.wait(50)

    [(when, grace)] = deleted_at
    assert timedelta(seconds=85) <= when - warned < timedelta(seconds=90)
    assert grace == 30
    [outcome] = world.logged("outcome")
    key = f"{world.namespace}/api-1"
    assert (outcome["evicted"], list(outcome["deleted"])) == (1, [key])
    assert outcome["blocked"] == {key: "PodDisruptionBudget api-1"}


def test_policy_can_keep_budgets_to_the_end(world):
    world.configure(policy={"delete_at_deadline": False})
    instance, node = world.plain_node()
    guarded = world.guarded_pod(node, "api-1")

    world.warn(instance)
    world.wait(130)

    assert not world.is_going(guarded)
    assert [outcome["result"] for outcome in world.logged("outcome")] == ["timed-out"]


def test_a_pod_under_two_budgets_holds_up_no_other_and_goes_at_the_deadline(world):
    instance, node = world.plain_node()
    twice = world.guarded_pod(node, "a-twice")
    second = builders.disruption_budget("a-twice", world.namespace)
    second["metadata"]["name"] = "second"
    world.cluster.create(second)
    free = world.pod(node, "z-free")

    world.send(events.spot_warning(instance.id, time=world.now() - timedelta(seconds=70)))
    world.wait(5)
    assert world.is_going(free)
    assert not world.is_going(twice)
    world.wait(20)

    assert world.is_going(twice)
    assert "more than one PodDisruptionBudget" in str(world.logged("outcome")[0]["blocked"])
    assert not world.failed


def test_daemon_mirror_and_finished_pods_stay_and_critical_pods_go_last(world):
    instance, node = world.plain_node()
    finished = world.cluster.patch_status(world.pod(node), {"phase": "Succeeded"})
    mirror = world.pod(node, controller=None, annotations={"kubernetes.io/config.mirror": "hash"})
    staying = [world.pod(node, controller="DaemonSet"), mirror, finished]
    critical = world.pod(node, spec={"priorityClassName": "system-cluster-critical"})
    slow, bare = world.pod(node, finalizers=HOLD), world.pod(node, controller=None)

    world.warn(instance)
    world.wait(10)
    assert world.is_going(slow)
    assert world.is_going(bare)
    assert not world.is_going(critical)
    world.cluster.patch(slow, {"metadata": {"finalizers": None}})
    world.wait(15)

    assert world.is_going(critical)
    assert all(map(world.is_untouched, staying))


def test_a_pod_that_tolerates_the_cordon_and_came_after_it_stays(world):
    instance, node = world.plain_node()
    tolerant = {"tolerations": [{"operator": "Exists"}]}
    world.ahead = timedelta(seconds=-30)
    world.warn(instance)
    later = world.pod(node, spec=tolerant)

    world.wait(10)

    assert world.is_untouched(later)
    assert [outcome["result"] for outcome in world.logged("outcome")] == ["drained"]


def test_a_pod_in_a_namespace_that_is_being_deleted_is_no_error(world):
    instance, node = world.plain_node()
    world.pod(node, finalizers=HOLD)
    world.warn(instance)
    world.cluster.delete(builders.namespace(world.namespace))

    world.wait(10)

    assert not world.failed
    assert not any(line.get("blocked") for line in world.logged("decision"))


def test_ten_duplicates_of_a_warning_leave_one_follow_up(world):
    instance, node = world.plain_node()
    world.guarded_pod(node, "api-1")

    for _ in range(10):
        world.consumer = world.new_container()
        world.warn(instance)
        world.sweep()
        world.wait(2)
        assert len(world.queued()) == 1


def test_a_follow_up_that_sqs_delivers_twice_does_not_fork(world):
    instance, node = world.plain_node()
    world.guarded_pod(node, "api-1")
    world.warn(instance)

    world.stack.warnings.queue.send(world.queued()[0].body, delay_seconds=2)
    world.wait(10)

    assert len(world.queued()) == 1


def test_a_drain_whose_follow_up_was_lost_is_taken_up_by_the_sweep(world):
    instance, node = world.plain_node()
    world.warn(instance)
    pod = world.pod(node)
    world.stack.warnings.queue.purge()

    world.skip(55)
    assert world.sweep() == 1
    world.wait(3)

    assert world.is_going(pod)


def test_a_drain_costs_one_call_a_pod_and_a_constant(world):
    def calls_for(pods):
        instance, node = world.plain_node()
        for _ in range(pods):
            world.pod(node)
        world.consumer = world.new_container()
        world.requests.clear()
        world.warn(instance)
        world.wait(30)
        return len([path for _, _, path in world.requests if "/leases/" not in path])

    assert calls_for(25) - calls_for(5) == 20


def test_karpenter_drains_its_own_node_but_the_deadline_step_still_applies(world):
    instance, claim, node = world.karpenter_node()
    free, guarded = world.pod(node), world.guarded_pod(node, "api-1")

    world.warn(instance)
    assert world.is_going(claim)
    assert world.state_of(node) == {"cordoned", "marked"}
    world.cluster.patch(node, DISRUPTED)
    world.wait(70)
    assert not world.is_going(free)
    world.wait(20)

    assert world.is_going(free)
    assert world.is_going(guarded)
    assert not world.is_going(node)


def test_when_every_worker_is_warned_and_karpenter_never_begins_we_drain_in_its_place(world):
    workers = [world.karpenter_node() for _ in range(3)]
    pods = [world.pod(node) for _, _, node in workers]

    world.send(*(events.spot_warning(instance.id) for instance, _, _ in workers))
    world.wait(2)
    assert not any(map(world.is_going, pods))
    world.wait(10)

    assert all(map(world.is_going, pods))
    assert all("cordoned" in world.state_of(node) for _, _, node in workers)


def test_a_reservation_warning_keeps_to_the_time_that_it_gives(world):
    instance, node = world.plain_node()
    guarded = world.guarded_pod(node, "api-1")
    warned = world.stop_clock()

    world.send(events.reservation_warning(instance.id, warned + timedelta(seconds=60), time=warned))
    world.wait(28)
    assert not world.is_going(guarded)
    world.wait(4)

    assert world.is_going(guarded)


def test_the_start_of_the_mark_says_why_by_whom_and_when_the_instance_dies(world):
    instance, node = world.plain_node()
    warned = world.now()

    world.send(events.spot_warning(instance.id, time=warned))

    shown = world.cluster.get(node)["metadata"]["annotations"][MARK][:135]
    assert "Cordoned by nodetender: Spot interruption warning" in shown
    assert f"dies at {warned + timedelta(minutes=2):%Y-%m-%d %H:%M:%S} UTC" in shown


def test_an_api_server_that_sheds_load_is_given_the_time_it_asks_for(world):
    instance, _ = world.plain_node()

    with proxied(world.stack, "red", lambda request: shed("8")):
        world.warn(instance)

    [message] = world.queued()
    assert round(message.visible_at / 1000 - world.queue_time) >= 8


def test_a_pod_whose_calls_fail_holds_up_neither_the_others_nor_the_hook(world):
    world.configure(policy={"hook_timeout": "1m"})
    instance, node = world.plain_node()
    world.pod(node, "a")
    free, guarded = world.pod(node, "b"), world.guarded_pod(node, "c")

    def fail_for_a(cluster, method, path, send):
        if "/pods/a" in path:
            raise Failure("red: did not answer in time")
        return send()

    world.around_request = fail_for_a
    world.scale_in(instance)
    world.wait(5)
    assert world.is_going(free)
    world.wait(110)

    assert world.is_going(guarded)
    assert world.hook_of(instance).heartbeats
    world.around_request = lambda cluster, method, path, send: send()
    world.wait(15)
    assert world.hook_of(instance).result == "CONTINUE"


def test_failing_heartbeats_do_not_cost_a_warned_nodes_pods_their_deadline(world):
    instance, node = world.plain_node()
    guarded = world.guarded_pod(node, "api-1")
    world.send(events.spot_warning(instance.id, time=world.now() - timedelta(seconds=70)))

    with world.aws.failing("autoscaling:RecordLifecycleActionHeartbeat", "Throttling"):
        world.scale_in(instance)
        world.wait(20)

    assert world.is_going(guarded)


def test_critical_pods_leave_in_time_even_where_budgets_hold_to_the_end(world):
    world.configure(policy={"delete_at_deadline": False})
    instance, node = world.plain_node()
    guarded = world.guarded_pod(node, "api-1")
    critical = world.pod(node, spec={"priorityClassName": "system-cluster-critical"})

    world.send(events.spot_warning(instance.id, time=world.now() - timedelta(seconds=70)))
    world.wait(20)

    assert world.is_going(critical)
    assert not world.is_going(guarded)


def test_a_drain_goes_on_when_every_follow_up_comes_too_late(world):
    instance, node = world.plain_node()
    pod = world.pod(node)
    world.send(events.maintenance(instance.id))
    world.stack.changes.queue.purge()

    world.skip(60)
    world.sweep()
    world.pump()

    assert world.is_going(pod)


@pytest.mark.parametrize(("pods", "uncached_lists"), [(0, 1), (3, 0)])
def test_only_a_node_that_never_showed_a_pod_costs_a_list_past_the_cache(world, pods, uncached_lists):
    instance, node = world.plain_node()
    for _ in range(pods):
        world.pod(node)
    api, asked = world.consumer.fleet.clusters["red"].api, []
    pods_on = api.pods_on
    api.pods_on = lambda node, cached: asked.append(cached) or pods_on(node, cached=cached)

    world.warn(instance)
    world.wait(500)

    assert asked.count(False) == uncached_lists
    assert [outcome["result"] for outcome in world.logged("outcome")] == ["drained"]


def test_only_a_pod_that_passes_the_scheduler_by_is_pinned(world):
    _, node = world.plain_node()
    world.pod(node, "pinned")
    world.cluster.create(builders.deployment("scheduled", 1, world.namespace))
    api = world.consumer.fleet.clusters["red"].api

    def pods():
        found = api.pods_on(Node.model_validate(node), cached=True)
        return {
            pod.name.partition("-")[0]: pod.is_pinned for pod in found if pod.namespace == world.namespace
        }

    wait_for(lambda: len(pods()) == 2, "the scheduler")
    assert pods() == {"pinned": True, "scheduled": False}
    world.cluster.delete(builders.namespace(world.namespace))
