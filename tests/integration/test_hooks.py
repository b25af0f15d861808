"""Auto Scaling waits until the pods are gone, and no longer."""

import json
from datetime import timedelta

import pytest

from nodetender.errors import Failure
from nodetender_local import builders, events
from tests.integration.world import DRAINING, HOLD


def test_three_hooks_at_once_are_all_cordoned_before_the_first_eviction(world):
    instances, nodes = zip(*(world.plain_node() for _ in range(3)), strict=True)
    pods = [world.pod(node) for node in nodes]

    world.scale_in(*instances)
    world.pump()
    assert [world.state_of(node) for node in nodes] == [{"cordoned", "marked"}] * 3
    assert all(map(world.is_untouched, pods))
    world.wait(35)

    assert all(map(world.is_going, pods))
    assert [world.hook_of(instance).result for instance in instances] == ["CONTINUE"] * 3


def test_one_blocked_pod_holds_the_hook_until_its_timeout_and_is_named(world):
    world.configure(policy={"hook_timeout": "2m"})
    instance, node = world.plain_node()
    free, guarded = [world.pod(node) for _ in range(5)], world.guarded_pod(node, "sixth")

    world.scale_in(instance)
    world.wait(110)
    assert all(map(world.is_going, free))
    assert not world.is_going(guarded)
    assert world.hook_of(instance).heartbeats == 2
    assert not world.hook_of(instance).result
    world.wait(25)

    [outcome] = world.logged("outcome")
    assert (outcome["evicted"], list(outcome["blocked"])) == (5, [f"{world.namespace}/sixth"])
    assert world.hook_of(instance).result == "CONTINUE"


def test_the_hook_continues_only_once_a_slow_pod_is_gone(world):
    instance, node = world.plain_node()
    pod = world.pod(node, finalizers=HOLD, grace_seconds=60)

    world.scale_in(instance)
    world.wait(45)
    assert not world.hook_of(instance).result
    world.cluster.patch(pod, {"metadata": {"finalizers": None}})
    world.wait(6)

    assert world.hook_of(instance).result == "CONTINUE"


def test_a_long_drain_has_heartbeats_throughout_and_ends_when_the_action_does(world):
    instance, node = world.plain_node()
    world.guarded_pod(node, "slow")
    world.scale_in(instance, hooks=("nodetender", "other"))
    action = world.hook_of(instance)

    for _ in range(20):
        before = action.heartbeats
        world.wait(6)
        assert action.heartbeats > before
        world.skip(114)
    assert max(message.approximate_receive_count for message in world.queued()) == 0
    world.aws.autoscaling.complete(action, "CONTINUE")
    world.wait(10)
    world.requests.clear()
    world.wait(600)

    assert not [path for _, path in world.writes() if path.endswith("/eviction")]
    assert world.state_of(node) == DRAINING
    assert not world.stack.dead_letters.peek()
    assert not world.failed


def test_a_hook_on_an_instance_that_never_joined_continues_at_once_unless_we_cannot_tell(world):
    instance = world.instance()
    world.scale_in(instance)

    def unreachable(cluster, method, path, send):
        raise Failure("red: accepts no connection")

    reachable, world.around_request = world.around_request, unreachable
    world.wait(10)
    assert world.hook_of(instance).heartbeats
    assert not world.hook_of(instance).result

    world.around_request = reachable
    world.wait(20)
    assert world.hook_of(instance).result == "CONTINUE"


def test_a_later_hook_does_not_move_a_warnings_deadline(world):
    instance, node = world.plain_node()
    guarded = world.guarded_pod(node, "api-1")
    world.send(events.spot_warning(instance.id, time=world.now() - timedelta(seconds=80)))

    world.scale_in(instance)
    world.wait(12)

    assert world.is_going(guarded)


@pytest.mark.parametrize("pool_state", ["Stopped", "Running"])
@pytest.mark.parametrize("told_by", ["event", "sweep"])
def test_a_node_that_goes_to_the_warm_pool_is_drained_and_undone_on_its_return(world, pool_state, told_by):
    instance, node = world.plain_node()
    pod, autoscaling = world.pod(node), world.stack.client("autoscaling")
    group = builders.auto_scaling_group(world.aws, instance)
    reuse = {"PoolState": pool_state, "InstanceReusePolicy": {"ReuseOnScaleIn": True}}
    autoscaling.put_warm_pool(AutoScalingGroupName=group, **reuse)

    autoscaling.set_desired_capacity(AutoScalingGroupName=group, DesiredCapacity=0)
    world.wait(3 * 3600)
    world.sweep()
    world.wait(5)
    assert world.is_going(pod)
    assert world.hook_of(instance).result == "CONTINUE"
    assert "cordoned" in world.state_of(node)

    world.wait(200)
    world.set_state(instance, "running")
    autoscaling.set_desired_capacity(AutoScalingGroupName=group, DesiredCapacity=1)
    if told_by == "sweep":
        world.stack.changes.queue.purge()
        world.sweep()
    world.wait(5)

    assert world.state_of(node) == set()


def test_the_hook_waits_for_load_balancers_even_when_drained(world):
    world.configure(policy={"load_balancer_wait": "1m"})
    instance, node = world.plain_node()
    pod = world.pod(node)

    world.scale_in(instance)
    world.wait(50)
    assert world.is_going(pod)
    assert "excluded" in world.state_of(node)
    assert not world.hook_of(instance).result
    world.wait(17)

    assert world.hook_of(instance).result == "CONTINUE"


def test_an_old_copy_of_a_hook_event_does_not_touch_a_node_in_service(world):
    instance, node = world.plain_node()
    group = builders.auto_scaling_group(world.aws, instance)

    world.send(events.terminate_hook(instance.id, group))

    assert world.is_untouched(node)
    assert not world.queued()


def test_only_our_hooks_on_our_instances_are_answered(world):
    world.configure(hooks=["drain"])
    (listed, _), (unlisted, node), foreign = (
        world.plain_node(),
        world.plain_node(),
        world.instance(tagged=False),
    )
    world.scale_in(listed, hooks=("drain",))
    world.scale_in(unlisted, hooks=("backup",))
    world.scale_in(foreign)

    world.wait(10)
    world.sweep()
    world.wait(25)

    results = [world.aws.autoscaling.actions_of(one.id)[0].result for one in (listed, unlisted, foreign)]
    assert results == ["CONTINUE", None, None]
    assert world.is_untouched(node)
    assert world.count("MessagesReceived", kind="hook") == 3


def test_a_hook_is_completed_when_its_node_vanishes(world):
    instance, node = world.plain_node()
    world.guarded_pod(node, "api-1")
    world.scale_in(instance)
    world.wait(10)

    world.cluster.delete(node)
    world.wait(6)

    assert world.hook_of(instance).result == "CONTINUE"
    assert [outcome["result"] for outcome in world.logged("outcome")] == ["gone"]


@pytest.mark.parametrize("joined", [True, False])
def test_the_sweep_takes_up_a_hook_whose_event_was_lost_and_only_once(world, joined):
    instance = world.instance()
    pod = joined and world.guarded_pod(world.cluster.create(builders.node(instance)), "api-1")
    world.scale_in(instance)
    world.stack.warnings.queue.purge()

    assert world.sweep() == 1
    world.wait(10)
    assert world.sweep() == 0
    if pod:
        world.cluster.delete(pod)
        world.wait(25)

    assert world.hook_of(instance).result == "CONTINUE"


def test_the_sweep_takes_up_a_lost_hook_on_the_way_to_a_warm_pool(world):
    instance, node = world.plain_node()
    world.scale_in(instance, warm_pool=True)
    world.stack.warnings.queue.purge()

    world.sweep()
    world.wait(35)

    assert world.hook_of(instance).result == "CONTINUE"
    assert "cordoned" in world.state_of(node)


def test_the_hooks_token_is_never_logged(world):
    instance, _ = world.plain_node()
    world.scale_in(instance)

    world.wait(35)

    assert world.hook_of(instance).result == "CONTINUE"
    assert world.hook_of(instance).token not in json.dumps(world.lines, default=str)
