"""Dry run, ignore and paused."""

import pytest

from nodetender_local import builders, events
from tests.integration.world import DRAINING, LEASE


def set_paused(world, paused):
    lease = builders.manifest("coordination.k8s.io/v1", "Lease", "nodetender", namespace="kube-system")
    world.cluster.find(LEASE) or world.cluster.create(lease)
    world.cluster.patch(
        LEASE, {"metadata": {"annotations": {"nodetender.io/paused": "now" if paused else None}}}
    )
    world.consumer = world.new_container()


def test_a_dry_run_decides_logs_and_counts_but_changes_nothing(world):
    world.configure(policy={"mode": "dry-run"})
    (hooked, plain), (warned, claim, node), (retiring, third) = (
        world.plain_node(),
        world.karpenter_node(),
        world.plain_node(),
    )
    stopped = world.instance()
    machine = world.cluster.create(builders.aws_machine(stopped))

    world.scale_in(hooked)
    world.warn(warned)
    world.send(events.maintenance(retiring.id))
    world.change(stopped, "stopped")

    assert all(map(world.is_untouched, (plain, claim, node, third, machine)))
    assert (world.hook_of(hooked).heartbeats, world.hook_of(hooked).result) == (0, None)
    assert not any([world.queued(), world.slots(), world.event_reasons(node)])
    assert {"PATCH", "DELETE", "PUT", "POST"} == {method for method, _ in world.writes()}
    assert [line["outcome"] for line in world.logged("decision")].count("dry-run") == 4
    assert (world.count("DryRuns"), world.count("Disruptions")) == (3, 0)


def test_the_first_override_that_matches_decides_the_mode(world):
    overrides = [
        {"match": {"team": "legacy"}, "policy": {"mode": "ignore"}},
        {"match": {"kubernetes.io/os": "linux"}, "policy": {"mode": "act"}},
    ]
    world.configure(policy={"mode": "dry-run"}, overrides=overrides)
    (legacy, ignored), (instance, node) = world.plain_node(labels={"team": "legacy"}), world.plain_node()

    world.warn(legacy)
    world.warn(instance)

    assert world.is_untouched(ignored)
    assert world.state_of(node) == DRAINING


@pytest.mark.parametrize(
    "metadata",
    [
        {"annotations": {"nodetender.io/ignore": "true"}},
        {"labels": {"eks.amazonaws.com/compute-type": "auto"}},
    ],
)
def test_a_node_that_is_left_alone_is_so_in_death_too(world, metadata):
    instance, node = world.plain_node(ready=False, **metadata)

    world.warn(instance)
    world.change(instance, "terminated")

    assert world.sweep() == 0
    assert world.is_untouched(node)


def test_a_paused_cluster_keeps_hooks_alive_and_is_drained_on_resume(world):
    instance, node = world.plain_node()
    pod = world.pod(node)
    set_paused(world, True)

    world.scale_in(instance)
    for _ in range(3):
        world.wait(20)
        world.sweep()
    world.wait(1)
    assert world.is_untouched(node)
    assert world.hook_of(instance).heartbeats >= 3
    assert len(world.queued()) == 1

    set_paused(world, False)
    world.wait(45)
    assert world.is_going(pod)
    assert world.hook_of(instance).result == "CONTINUE"


def test_a_pause_stops_a_drain_under_way_but_not_an_undo(world):
    (warned, draining), (stopped, fenced) = world.plain_node(), world.plain_node()
    world.change(stopped, "stopped")
    world.warn(warned)
    pod = world.pod(draining)
    world.skip(6)  # for which the Lease is remembered

    set_paused(world, True)
    world.wait(130)
    world.change(stopped, "running")

    assert world.is_untouched(pod)
    assert world.state_of(fenced) == set()
    assert not world.queued()


@pytest.mark.parametrize("elsewhere", ["dry-run", "ignore"])
def test_what_a_pool_that_acts_has_begun_is_finished_when_its_nodes_are_gone(world, elsewhere):
    canary = {"pool": "canary"}
    world.configure(policy={"mode": elsewhere}, overrides=[{"match": canary, "policy": {"mode": "act"}}])
    (retiring, first), (hooked, second) = world.plain_node(labels=canary), world.plain_node(labels=canary)
    world.guarded_pod(second, "db")
    world.send(events.maintenance(retiring.id))
    world.scale_in(hooked)
    world.wait(10)
    assert (world.slots(), world.hook_of(hooked).result) == ({retiring.id}, None)

    world.cluster.delete(first)
    world.cluster.delete(second)
    world.sweep()
    world.wait(10)

    assert (world.slots(), world.hook_of(hooked).result) == (set(), "CONTINUE")
    assert world.sweep() == 0


def test_a_paused_workload_cluster_holds_back_its_machines_in_another(world, blue):
    instance, node = world.plain_node()
    machine = blue.create(builders.aws_machine(instance))
    set_paused(world, True)

    world.not_ready(node)
    world.change(instance, "stopped")
    assert world.is_untouched(machine, blue)

    set_paused(world, False)
    world.sweep()
    world.wait(5)
    assert blue.get(machine)["metadata"]["labels"]["ec2-instance-state"] == "stopped"


def test_a_pause_keeps_one_follow_up_for_a_warned_instance_with_no_node(world):
    set_paused(world, True)

    world.warn(world.instance())
    world.wait(20)

    assert len(world.queued()) == 1


def test_a_state_change_in_doubt_starts_no_heartbeats_of_its_own_while_paused(world):
    instance, node = world.plain_node()
    world.guarded_pod(node, "db")
    world.scale_in(instance)
    world.wait(5)
    set_paused(world, True)

    world.send(events.state_change(instance.id, "stopping", time=world.now()))

    assert len([message for message in world.queued() if '"hook"' in message.body]) == 1


@pytest.mark.parametrize("held_by", ["annotation", "pause"])
def test_the_sweep_does_not_keep_asking_about_a_machine_whose_node_holds_it_back(world, blue, held_by):
    annotations = {"nodetender.io/ignore": "true"} if held_by == "annotation" else {}
    instance, _ = world.plain_node(ready=False, annotations=annotations)
    blue.create(builders.aws_machine(instance))
    set_paused(world, held_by == "pause")

    world.set_state(instance, "stopped")

    assert world.sweep() == 0
