"""Decisions rest on what can be proved, and a record counts only for the disruption that it was made for."""

from datetime import timedelta

import pytest

from nodetender.kube import rbac
from nodetender_local import builders, events
from nodetender_local.waiting import wait_for
from tests.integration.world import FENCED, HOLD, LEASE

CONTROL_PLANE = {"node-role.kubernetes.io/control-plane": ""}


def become_ready(world, node, clock_ahead=timedelta(0)):
    world.cluster.patch_status(node, builders.readiness(True, world.now() + clock_ahead))
    world.kubelet_reports(node, clock_ahead)


def sweep_for(world, minutes, every_ten_seconds=lambda: None):
    for _ in range(minutes):
        world.sweep()
        for _ in range(6):
            every_ten_seconds()
            world.wait(10)


def cordoned(world, nodes):
    return [node for node in nodes if "cordoned" in world.state_of(node)]


def test_a_drained_node_that_once_flapped_stays_cordoned_when_the_sweep_finds_it_stopped(world):
    instance, node = world.plain_node()
    world.send(events.maintenance(instance.id))
    world.wait(600)
    world.not_ready(node)
    world.skip(60)
    become_ready(world, node)
    world.skip(86400)
    world.kubelet_reports(node)

    world.set_state(instance, "stopped")
    sweep_for(world, 2)

    assert world.state_of(node) == FENCED


def test_the_fence_is_lifted_for_a_machine_that_takes_over_after_45_s_and_keeps_reporting(world):
    instance, node = world.plain_node()
    world.kubelet_reports(node)
    world.change(instance, "stopped")
    world.wait(45)
    assert world.state_of(node) == FENCED

    become_ready(world, node)
    sweep_for(world, 2, lambda: world.kubelet_reports(node))
    assert world.state_of(node) <= {"marked"}
    world.change(instance, "terminated")
    sweep_for(world, 1, lambda: world.kubelet_reports(node))

    assert world.state_of(node) <= {"marked"}


def test_a_node_whose_kubelets_clock_is_ahead_is_fenced_at_once_and_stays_fenced(world):
    instance, node = world.plain_node()
    become_ready(world, node, clock_ahead=timedelta(minutes=10))

    world.change(instance, "stopped")
    assert world.state_of(node) == FENCED
    sweep_for(world, 2)

    assert world.state_of(node) == FENCED


@pytest.fixture
def no_right_to_kubelet_leases(world):
    def is_allowed():
        about = {"verb": "get", "group": "coordination.k8s.io", "resource": "leases", "namespace": namespace}
        spec = {"groups": [rbac.CONSUMER_GROUP], "resourceAttributes": about}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return world.cluster.request("POST", reviews, {"spec": spec})["status"]["allowed"]

    namespace = rbac.KUBELET_LEASE_NAMESPACE
    world.cluster.delete(
        f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings/{rbac.KUBELET_ROLE}"
    )
    wait_for(lambda: not is_allowed())
    yield
    world.stack.grant()
    wait_for(is_allowed)


@pytest.mark.usefixtures("no_right_to_kubelet_leases")
def test_with_no_right_to_read_its_lease_a_ready_node_gets_the_benefit_of_the_doubt(world):
    instance, node = world.plain_node(ready=False)
    world.change(instance, "stopped")
    world.wait(45)
    assert world.state_of(node) == FENCED

    become_ready(world, node)
    sweep_for(world, 2)
    assert "fenced" not in world.state_of(node)
    world.not_ready(node)
    sweep_for(world, 1)

    assert world.state_of(node) == FENCED
    assert not world.failed
    assert not world.count("ClusterFailures")


def test_a_warning_dated_a_day_ahead_is_undone_by_a_stop_and_start(world):
    instance, node = world.plain_node()
    world.send(events.spot_warning(instance.id, "stop", time=world.now() + timedelta(days=1)))
    assert "cordoned" in world.state_of(node)

    for state in ("stopped", "running"):
        world.wait(30)
        world.change(instance, state)
    world.wait(10)

    assert world.state_of(node) == set()


def test_an_instance_that_is_stopping_to_hibernate_is_only_cordoned(world):
    instance, node = world.plain_node()
    pod = world.pod(node)

    world.warn(instance, "hibernate")
    world.change(instance, "stopping")
    world.wait(60)

    assert world.state_of(node) == {"cordoned", "marked"}
    assert world.is_untouched(pod)


def test_a_warning_after_a_finished_rebalance_drain_has_a_drain_and_an_outcome_of_its_own(world):
    world.configure(policy={"rebalance": "drain", "rebalance_min_age": 0})
    instance, node = world.plain_node()
    world.pod(node)
    held = world.guarded_pod(node, "db", controller=None)  # which a rebalance leaves where it is
    world.send(events.rebalance(instance.id, time=world.now()))
    world.wait(60)

    world.stop_clock()
    world.warn(instance)
    world.wait(60)
    assert not world.is_going(held)
    world.wait(70)

    outcomes = [(one["reason"], one["evicted"], list(one["deleted"])) for one in world.logged("outcome")]
    assert outcomes == [("rebalance", 1, []), ("spot", 0, [f"{world.namespace}/db"])]


def test_a_pod_that_is_bound_just_after_an_empty_node_was_cordoned_is_evicted(world):
    instance, node = world.plain_node()
    world.stop_clock()
    world.warn(instance)
    world.wait(2)

    pod = world.pod(node)
    world.wait(30)

    assert world.is_going(pod)
    assert [(one["result"], one["evicted"]) for one in world.logged("outcome")] == [("drained", 1)]


def test_rebalance_cordons_keep_to_the_budget_and_spare_the_control_plane(world):
    world.configure(policy={"rebalance": "cordon", "rebalance_min_age": 0, "budget": 2})
    made = [world.plain_node(labels=CONTROL_PLANE), *(world.plain_node() for _ in range(5))]

    for instance, _ in made:
        world.send(events.rebalance(instance.id, time=world.now()))
    sweep_for(world, 1)

    assert len(cordoned(world, [node for _, node in made])) == 2
    assert world.is_untouched(made[0][1])


def test_a_fenced_node_that_is_annotated_to_be_ignored_is_undone_and_then_left_alone(world):
    instance, node = world.plain_node(ready=False)
    world.change(instance, "stopped")
    world.wait(10)

    world.cluster.patch(node, {"metadata": {"annotations": {"nodetender.io/ignore": "true"}}})
    sweep_for(world, 1)
    assert world.state_of(node) == set()
    undone = world.cluster.get(node)
    world.change(instance, "terminated")
    sweep_for(world, 1)

    assert world.is_untouched(undone)


def test_a_node_that_karpenter_consolidated_is_neither_written_to_nor_counted(world):
    instance = world.instance()
    claim = world.cluster.create(builders.node_claim(instance, node_name=instance.dns_name, finalizers=HOLD))
    node = builders.karpenter_node(instance, claim, finalizers=["karpenter.sh/termination"])
    node["spec"]["taints"] = [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]
    world.cluster.create(node)
    for going in (claim, node):
        world.cluster.delete(going)

    try:
        for state in ("shutting-down", "terminated"):
            world.change(instance, state)
            world.wait(10)
        sweep_for(world, 1)
    finally:
        world.cluster.patch(node, {"metadata": {"finalizers": None}})

    assert not world.writes()
    assert not world.count("Disruptions")
    assert not world.logged("started") + world.logged("outcome")  # which go with the notifications


@pytest.mark.parametrize("asked_by", ["the sweep", "an event"])
def test_deleting_the_lease_does_not_let_a_second_drain_begin(world, asked_by):
    world.configure(policy={"budget": 1})
    # The one that waits comes first in the sweep's order.
    (waiting, second), (draining, first) = sorted(
        (world.plain_node() for _ in range(2)), key=lambda one: one[0].id
    )
    world.guarded_pod(first, "db")
    retirements = [events.maintenance(instance.id) for instance in (draining, waiting)]
    for retirement in retirements:
        world.send(retirement)
    world.wait(10)

    world.cluster.delete(LEASE)
    if asked_by == "an event":
        world.send(retirements[1])
    sweep_for(world, 2)

    assert cordoned(world, [first, second]) == [first]
    assert world.slots() == {draining.id}


def test_maintenances_that_the_budget_gives_way_to_do_not_fill_the_lease(world):
    world.configure(policy={"budget": 1})
    instances, nodes = zip(*(world.plain_node() for _ in range(6)), strict=True)

    world.send(events.maintenance(*(one.id for one in instances), start=world.now() + timedelta(minutes=10)))
    sweep_for(world, 1)

    assert len(cordoned(world, nodes)) == 6
    assert len(world.slots()) <= 1  # so it always has room for a pause
