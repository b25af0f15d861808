"""The newer signals when events are lost, copied or late, or AWS does not answer."""

from datetime import timedelta

import pytest

from nodetender_local import builders, events

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
CORDONED = {"cordoned", "marked"}


def node_in(world, **options):
    instance = world.instance(**options)
    return instance, world.cluster.create(builders.node(instance))


def sweep(world):
    sent = world.sweep()
    world.wait(10)
    return sent


@pytest.mark.parametrize(("ultraserver", "cleared_minutes"), [(False, 30), (True, 60)])
@pytest.mark.parametrize("is_lost", [False, True])
def test_a_blocks_held_pod_is_deleted_just_before_ec2_clears_it(world, ultraserver, cleared_minutes, is_lost):
    world.stop_clock()
    cleared = world.now() + 20 * MINUTE
    block = world.ec2.reserve_block(cleared + cleared_minutes * MINUTE, ultraserver=ultraserver)
    _, node = node_in(world, block=block)
    pod = world.guarded_pod(node, "trainer")
    assert sweep(world) == 0

    world.skip_to(cleared - 10 * MINUTE)
    if not is_lost:
        world.send(*[events.capacity_block_warning(block.id, block.end, time=world.now())] * 2)
    assert [sweep(world), sweep(world)] == [is_lost, 0]
    world.skip_to(cleared - MINUTE)
    world.wait(15)
    assert not world.is_going(pod)
    world.wait(20)

    assert world.is_going(pod)
    assert world.count("Disruptions", reason="capacity-block") == 1


def test_a_warning_for_a_block_that_was_extended_or_is_unknown_touches_nothing(world):
    block = world.ec2.reserve_block(world.now() + 40 * MINUTE + DAY)
    _, node = node_in(world, block=block)

    world.send(events.capacity_block_warning(block.id), events.capacity_block_warning())

    assert world.is_untouched(node)
    assert not world.queued()


def test_a_blocks_warning_comes_again_while_ec2_fails(world):
    block = world.ec2.reserve_block(world.now() + 40 * MINUTE)
    _, node = node_in(world, block=block)

    with world.aws.failing("ec2:DescribeCapacityReservations", "Unavailable", 503):
        world.send(events.capacity_block_warning(block.id))
    assert world.is_untouched(node)
    world.wait(10)

    assert "cordoned" in world.state_of(node)


def test_an_instances_own_warning_that_gives_no_notice_still_drains(world):
    world.stop_clock()
    instance, node = world.plain_node()
    free, held = world.pod(node), world.guarded_pod(node, "db")

    world.send(events.reservation_warning(instance.id, world.now(), time=world.now()))
    world.wait(2)
    assert world.is_going(free)
    world.wait(15)

    assert world.is_going(held)


@pytest.mark.parametrize("check", ["system", "instance", "attached-ebs"])
def test_a_check_counts_after_two_minutes_and_until_ec2_says_that_it_passes(world, check):
    world.stop_clock()
    instance, node = world.plain_node()
    world.ec2.failed_checks[instance.id][check] = world.now()
    world.skip(100)
    assert sweep(world) == 0

    world.skip(20)
    assert [sweep(world), sweep(world)] == [1, 0]
    world.ec2.failed_checks.clear()
    with world.aws.failing("ec2:DescribeInstanceStatus", "Unavailable", 503):
        sweep(world)
    assert world.state_of(node) == CORDONED

    sweep(world)
    assert (world.state_of(node), world.slots()) == (set(), set())


def test_many_failed_checks_stay_within_the_budget_and_yield_to_maintenance(world):
    *failing, (retiring, retiring_node) = [world.plain_node() for _ in range(4)]
    for instance, _ in failing:
        world.ec2.failed_checks[instance.id]["system"] = world.now() - 5 * MINUTE

    def cordoned():
        return [instance.id for instance, node in failing if "cordoned" in world.state_of(node)]

    sweep(world)
    assert set(cordoned()) == world.slots()
    assert len(cordoned()) == 1

    world.send(events.maintenance(retiring.id))
    assert "cordoned" in world.state_of(retiring_node)
    assert [sweep(world), sweep(world)] == [1, 0]
    assert (cordoned(), world.slots()) == ([], {retiring.id})


def shift(world, status="APPLIED"):
    world.aws.eks[world.cluster.name].autoshifts = [{"awayFrom": "use1-az9", "appliedStatus": status}]


def test_maintenance_waits_out_an_autoshift_of_its_own_cluster_only(world, blue):
    (held, held_node), (free, free_node) = world.plain_node(), world.plain_node(blue)
    shift(world)

    world.send(events.maintenance(held.id), events.maintenance(free.id))
    assert sweep(world) == 0
    assert world.state_of(held_node) == {"marked"}
    assert "cordoned" in world.state_of(free_node, blue)

    shift(world, "NOT_APPLIED")
    world.skip(60)
    sweep(world)
    assert "cordoned" in world.state_of(held_node)


def test_no_answer_about_shifts_means_none_and_a_log_line(world):
    instance, node = world.plain_node()
    shift(world)

    with world.aws.failing("arc-zonal-shift:GetManagedResource", "InternalServerException", 500):
        world.send(events.maintenance(instance.id))

    assert "cordoned" in world.state_of(node)
    assert any("zonal shift" in str(line.get("error")) for line in world.lines)


def launch(world, hook="nodetender-launch", *, cluster="red", to_warm_pool=False):
    tags = {f"kubernetes.io/cluster/{cluster}": "owned"}
    name = builders.auto_scaling_group(world.aws, launch_hooks=(hook,), warm_pool=to_warm_pool, tags=tags)
    autoscaling = world.aws.autoscaling
    id = autoscaling.launch(autoscaling.autoscaling_groups[name], to_warm_pool=to_warm_pool)
    return world.ec2.summary(id), autoscaling.actions_of(id)[0]


def test_a_launch_hook_waits_for_a_ready_node_without_scanning_for_it(world):
    world.configure(launch_hooks=["joined"])
    instance, action = launch(world, "joined")
    world.send(
        events.launch_hook(instance.id, action.hook.auto_scaling_group_name, "joined", token=action.token)
    )
    world.wait(40)
    node = world.cluster.create(builders.node(instance, ready=False))
    world.wait(40)
    assert not action.result

    world.cluster.patch_status(node, builders.readiness(True))
    world.wait(20)

    assert (action.result, action.heartbeats, action.member.lifecycle_state) == ("CONTINUE", 0, "InService")
    assert not world.queued()
    assert not world.writes()
    assert not [path for _, _, path in world.requests if path == "/api/v1/nodes"]


@pytest.mark.parametrize("to_warm_pool", [False, True])
def test_the_sweep_recovers_a_launch_hooks_lost_event(world, to_warm_pool):
    instance, action = launch(world, to_warm_pool=to_warm_pool)
    world.stack.changes.queue.purge()
    if not to_warm_pool:
        assert sweep(world) == 0
        world.cluster.create(builders.node(instance, "a-name-that-cannot-be-guessed"))

    assert [sweep(world), sweep(world)] == [1, 0]
    assert action.result == "CONTINUE"


def test_a_warm_pools_instance_is_let_through_but_other_peoples_hooks_are_left(world):
    (_, ours), (_, foreign) = (
        launch(world, to_warm_pool=True),
        launch(world, cluster="other", to_warm_pool=True),
    )
    instance, unlisted = launch(world, "theirs")
    world.cluster.create(builders.node(instance))

    world.wait(10)
    assert ours.result == "CONTINUE"
    sweep(world)

    assert (foreign.result, unlisted.result) == (None, None)
