"""Karpenter and the EBS driver share our rate limits, so a storm must fit inside them."""

from datetime import timedelta
from itertools import cycle, pairwise

import pytest

from nodetender.aws.autoscaling import AutoScaling
from nodetender.aws.ec2 import Ec2
from nodetender.errors import Failure
from nodetender_local.aws.gateway import Refusal


@pytest.mark.parametrize(
    ("call", "burst", "per_second", "code"),
    [
        (lambda aws: Ec2(aws).by_explicit_id("i-00000000"), 100, 20, "RequestLimitExceeded"),
        (lambda aws: AutoScaling(aws).hook_names("workers"), 50, 10, "Throttling"),
    ],
    ids=["EC2", "Auto Scaling"],
)
def test_the_local_aws_allows_a_burst_and_then_a_steady_rate(world, call, burst, per_second, code):
    aws = world.fleet_of(world.stack.sweep).aws
    world.limit_aws()

    with world.clock_standing():
        for allowed in (burst, per_second):
            for _ in range(allowed):
                call(aws)
            with pytest.raises(Failure, match=code):
                call(aws)
            world.skip(1)


def test_a_held_hook_gets_about_three_heartbeats_in_its_timeout_and_its_node_two_patches_a_minute(world):
    instance, node = world.plain_node()
    world.guarded_pod(node, "db")
    world.scale_in(instance, heartbeat_seconds=300)
    world.stop_clock()
    world.wait(10)
    heartbeats = world.record_heartbeats()
    world.requests.clear()

    world.wait(600)

    assert 3 <= len(heartbeats) <= 7  # so 200 such hooks make about two calls a second
    assert len([path for _, path in world.writes() if "/nodes/" in path]) <= 21


def throttle_auto_scaling(call):
    if call.action.startswith("autoscaling:"):
        raise Refusal("Throttling", "Rate exceeded")


@pytest.mark.parametrize(("age_seconds", "drained"), [(0, True), (180, False)])
def test_while_auto_scaling_throttles_only_a_fresh_hook_is_drained_on_its_own_word(
    world, age_seconds, drained
):
    instance, node = world.plain_node()
    pod = world.pod(node)
    world.scale_in(instance)
    world.skip(age_seconds)

    world.aws.interceptors.append(throttle_auto_scaling)
    world.wait(20)
    assert ("cordoned" in world.state_of(node), world.is_going(pod)) == (drained, drained)
    world.aws.interceptors.remove(throttle_auto_scaling)
    world.wait(90)

    assert world.is_going(pod)
    assert world.hook_of(instance).result == "CONTINUE"


def test_a_held_pod_is_deleted_before_aws_ends_the_hook_after_a_hundred_heartbeat_timeouts(world):
    instance, node = world.plain_node()
    pod = world.guarded_pod(node, "db")
    world.scale_in(instance, heartbeat_seconds=30)
    heartbeats = world.record_heartbeats()
    began = world.stop_clock()
    world.wait(100)
    assert all(later - earlier < timedelta(seconds=30) for earlier, later in pairwise([began, *heartbeats]))
    assert world.now() - heartbeats[-1] < timedelta(seconds=30)

    world.skip(2700)
    world.wait(10)
    assert not world.is_going(pod)
    world.wait(160)

    assert world.is_going(pod)  # with its 30 s of grace still ahead


def test_a_terminated_instances_node_is_deleted_though_its_hook_cannot_be_completed(world):
    instance, node = world.plain_node()
    world.scale_in(instance)

    with world.aws.failing("autoscaling:CompleteLifecycleAction", "InternalFailure", 500):
        world.wait(60)
        world.change(instance, "terminated")
        world.wait(30)
        assert world.state_of(node) is None
        world.wait(1500)

    assert not world.stack.dead_letters.peek()


@pytest.mark.parametrize("whose", ["ours", "Karpenter's", "foreign"])
def test_a_termination_costs_two_calls_to_ec2_whichever_containers_get_its_messages(
    world, whose, monkeypatch
):
    for mapping in (world.stack.warnings, world.stack.changes):
        monkeypatch.setattr(mapping, "batch_size", 1)
    containers, invoke = cycle([world.new_container() for _ in range(3)]), world.invoke
    world.invoke = lambda event: invoke(event, next(containers))
    make = {
        "ours": world.plain_node,
        "Karpenter's": world.karpenter_node,
        "foreign": lambda: [world.instance(tagged=False)],
    }
    made = [make[whose]() for _ in range(5)]
    limits = world.limit_aws()

    for state in ("shutting-down", "terminated"):
        for instance, *_ in made:
            world.change(instance, state)
        world.wait(45)
    world.wait(600)

    assert limits.calls["ec2:DescribeInstances"] <= 2 * len(made)
    assert all(world.is_going(objects[0]) for _, *objects in made if objects)
    assert not world.failed
