"""Maintenance and rebalancing go by policy, by date, and within the cluster's budget."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import pytest

from nodetender_local import builders, events
from tests.integration.workloads import DAY
from tests.integration.world import DRAINING


def sweep_and_wait(world):
    world.sweep()
    world.wait(5)


def test_by_default_a_rebalance_recommendation_is_only_an_event(world):
    instance, node = world.plain_node()

    world.send(events.rebalance(instance.id))

    assert world.is_untouched(node)
    assert world.event_reasons(node) == ["SpotRebalanceRecommendation"]


def test_a_rebalance_cordon_is_lifted_when_its_hold_runs_out(world):
    world.configure(policy={"rebalance": "cordon", "rebalance_hold": "10m", "rebalance_min_age": 0})
    instance, node = world.plain_node()
    pod = world.pod(node)

    world.send(events.rebalance(instance.id))
    world.wait(590)
    assert world.state_of(node) == {"cordoned", "marked"}
    world.wait(15)

    assert world.state_of(node) == set()
    assert world.is_untouched(pod)


def test_only_the_pool_set_to_drain_is_rebalanced_within_the_budget_and_young_nodes_are_spared(world):
    world.configure(overrides=[{"match": {"karpenter.sh/nodepool": "web"}, "policy": {"rebalance": "drain"}}])
    web, other_web, db = (world.karpenter_node(pool=pool) for pool in ("web", "web", "db"))
    world.send(events.rebalance(web[0].id, time=world.now()))
    assert world.is_untouched(web[1])

    world.skip(3600)
    for instance, _, _ in (web, other_web, db):
        world.send(events.rebalance(instance.id, time=world.now()))
    world.wait(5)

    assert [world.is_going(claim) for _, claim, _ in (web, other_web, db)] == [True, False, False]
    assert world.is_untouched(db[2])
    assert world.slots() == {web[0].id}


def test_a_do_not_disrupt_claim_is_announced_now_and_deleted_at_the_lead_time(world):
    instance, claim, node = world.karpenter_node(annotations={"karpenter.sh/do-not-disrupt": "true"})

    world.send(events.maintenance(instance.id, code="AWS_EC2_INSTANCE_STOP_SCHEDULED"))
    world.wait(13 * DAY)
    assert world.state_of(node) == {"marked"}
    assert world.event_reasons(claim) == ["InstanceUnhealthy"]
    assert world.sweep() == 0
    assert world.is_untouched(claim)
    world.wait(DAY - 3590)
    sweep_and_wait(world)

    assert world.is_going(claim)


def test_one_retirement_of_two_instances_drains_both_within_the_budget(world):
    pairs = dict(world.plain_node() for _ in range(2))
    world.send(events.maintenance(*(instance.id for instance in pairs)))
    world.wait(5)
    [first] = [instance for instance, node in pairs.items() if world.state_of(node) == DRAINING]
    assert world.sweep() == 0

    world.change(first, "terminated")
    world.wait(5)
    sweep_and_wait(world)

    assert sorted(map(world.state_of, pairs.values()), key=bool) == [None, DRAINING]


def test_a_reboot_in_ten_days_is_drained_shortly_before_and_undone_after(world):
    instance, node = world.plain_node()
    replaceable, bare = world.pod(node), world.pod(node, controller=None)
    start = world.now() + timedelta(days=10)

    world.send(
        events.maintenance(instance.id, code=events.REBOOT, start=start, end=start + timedelta(hours=2))
    )
    world.wait(10 * DAY - 3700)
    sweep_and_wait(world)
    assert world.state_of(node) == {"marked"}
    world.wait(200)
    assert world.state_of(node) == DRAINING
    assert world.is_going(replaceable)
    world.wait(3 * 3600)
    sweep_and_wait(world)

    assert world.state_of(node) == set()
    assert world.is_untouched(bare)
    assert not world.slots()


@pytest.mark.parametrize(
    "changes",
    [
        {"status": "closed"},
        {"detail": {"service": "RDS"}},
        {"code": "AWS_EC2_SOMETHING_NEW_SCHEDULED"},
        {"detail": {"eventRegion": "us-west-2", "backupEvent": "true"}},
    ],
)
def test_a_health_event_that_is_not_our_maintenance_disrupts_nothing(world, changes):
    instance, node = world.plain_node()

    world.send(events.maintenance(instance.id, **changes))

    assert world.is_untouched(node)
    assert not world.queued()


def test_cancelled_maintenance_is_undone_and_its_follow_up_does_not_bring_it_back(world):
    instance, node = world.plain_node()
    world.guarded_pod(node, "api-1")
    world.send(events.maintenance(instance.id, time=world.now()))
    world.wait(10)
    assert world.state_of(node) == {"cordoned", "marked"}

    world.send(events.maintenance(instance.id, status="closed", time=world.now()))
    world.wait(60)

    assert world.state_of(node) == set()
    assert not world.slots()


def test_a_reboot_that_is_put_off_is_undone_until_its_new_date(world):
    instance, node = world.plain_node()
    reboot = partial(events.maintenance, instance.id, code=events.REBOOT)
    world.send(reboot(start=world.now() + timedelta(minutes=30), time=world.now()))
    world.wait(10)
    assert world.state_of(node) == DRAINING

    world.send(reboot(start=world.now() + timedelta(days=3), time=world.now()))

    assert world.state_of(node) == {"marked"}
    assert not world.slots()


def test_the_sweep_learns_of_maintenance_from_ec2_and_of_its_cancellation(world):
    instance, node = world.plain_node()
    start = (world.now() + timedelta(days=14)).replace(microsecond=0)
    scheduled = world.ec2.schedule(instance.id, "instance-retirement", start)
    sweep_and_wait(world)
    assert world.state_of(node) == DRAINING
    assert world.sweep() == 0

    world.ec2.end(scheduled, "Canceled")
    sweep_and_wait(world)
    world.send(events.maintenance(instance.id, start=start))  # a late copy from AWS Health

    assert world.state_of(node) == set()
    assert world.sweep() == 0


def test_the_budget_gives_way_when_maintenance_is_about_to_start(world):
    (later, _), (soon, node) = world.plain_node(), world.plain_node()
    world.send(events.maintenance(later.id))

    world.send(events.maintenance(soon.id, start=world.now() + timedelta(minutes=20)))
    assert world.state_of(node) == {"marked"}
    world.wait(310)

    assert world.state_of(node) == DRAINING


def test_a_control_plane_node_gets_no_voluntary_drain(world):
    instance, node = world.plain_node(labels={"node-role.kubernetes.io/control-plane": ""})

    world.send(events.maintenance(instance.id, start=world.now() + timedelta(minutes=5)))
    world.wait(600)

    assert "cordoned" not in world.state_of(node)


def test_of_forty_retirements_at_once_four_drain_and_the_rest_follow_as_those_go(world):
    nodes = dict(world.plain_node() for _ in range(40))
    world.stack.put(*(events.maintenance(instance.id) for instance in nodes))
    containers = [partial(world.invoke, consumer=world.new_container()) for _ in range(4)]

    with world.collecting_metrics(), ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(world.stack.changes.pump, containers)) == 40
    world.wait(10)

    drained = 0
    while nodes:
        draining = [instance for instance, node in nodes.items() if world.state_of(node) == DRAINING]
        assert len(draining) == (4 if len(nodes) >= 4 else len(nodes))
        assert world.slots() == {instance.id for instance in draining}
        for instance in draining:
            world.cluster.delete(nodes.pop(instance))
            world.cluster.create(builders.node(builders.Instance()))
        drained += len(draining)
        sweep_and_wait(world)

    assert drained == 40
    assert not world.slots()


@pytest.mark.parametrize("update_arrives", [True, False])
def test_a_reboot_that_is_moved_in_ec2_is_not_drained_on_its_old_date(world, update_arrives):
    instance, node = world.plain_node()
    old, new = ((world.now() + timedelta(days=days)).replace(microsecond=0) for days in (1, 5))
    scheduled = world.ec2.schedule(instance.id, "system-reboot", old)
    sweep_and_wait(world)
    world.send(events.maintenance(instance.id, code=events.REBOOT, start=old, time=world.now()))

    world.skip(60)
    scheduled["NotBefore"] = new
    if update_arrives:
        world.send(events.maintenance(instance.id, code=events.REBOOT, start=new, time=world.now()))
    sweep_and_wait(world)
    world.skip(DAY - 1800)
    assert world.sweep() == 0
    assert world.state_of(node) == {"marked"}
    world.skip(4 * DAY)
    sweep_and_wait(world)

    assert world.state_of(node) == DRAINING


def test_a_node_in_a_dry_run_keeps_no_other_from_its_slot(world):
    world.configure(overrides=[{"match": {"try": "yes"}, "policy": {"mode": "dry-run"}}])
    (tried, _), (acting, node) = world.plain_node(labels={"try": "yes"}), world.plain_node()
    for days, instance in ((5, tried), (9, acting)):
        world.ec2.schedule(instance.id, "instance-retirement", world.now() + timedelta(days=days))

    sweep_and_wait(world)

    assert world.state_of(node) == DRAINING


def test_a_warning_that_came_to_nothing_does_not_let_a_retirement_past_the_budget(world):
    (first, _), (second, node) = world.plain_node(), world.plain_node()
    world.send(events.maintenance(first.id))
    world.send(events.maintenance(second.id))

    world.warn(second)
    world.wait(430)

    assert world.slots() == {first.id}
    assert world.state_of(node) == {"marked"}
