"""A failure or a crash at any outgoing call leaves the same end state as a clean run.

Each flow yields what it finds at its checkpoints, and is run afresh for each fault. No sweep runs.
"""

from datetime import timedelta

import pytest

from nodetender_local import builders, events
from nodetender_local.waiting import wait_for
from tests.integration.saboteur import Saboteur, faults_in
from tests.integration.world import DRAINING, FENCED

RECOVERY = 45  # seconds: a crashed invocation's messages come back after 30
GUARDED = {"app": "guarded"}


def spot_drain(world):
    instance, node = world.plain_node()
    free, guarded = quick_pod(world, node), world.pod(node, labels=GUARDED)
    world.send(events.spot_warning(instance.id, time=world.now() - timedelta(seconds=82)))
    world.wait(RECOVERY)
    yield world.state_of(node), world.is_going(free), world.is_going(guarded)


def karpenter_warning(world):
    instance, claim, node = world.karpenter_node()
    world.warn(instance)
    world.wait(RECOVERY)
    yield world.state_of(node), world.is_going(claim)


def hook(world):
    instance, node = world.plain_node()
    pod = quick_pod(world, node)
    world.scale_in(instance, hooks=("nodetender", "other"))  # the other one keeps the instance running
    world.wait(RECOVERY)
    yield world.state_of(node), world.is_going(pod), world.hook_of(instance).result


def hook_with_no_node(world):
    instance = world.instance()
    world.scale_in(instance)
    world.wait(RECOVERY)
    yield world.hook_of(instance).result


def stop_and_start(world, pause=RECOVERY):
    instance, node = world.plain_node()
    world.change(instance, "stopped")
    world.wait(pause)
    if pause == RECOVERY:
        yield world.state_of(node)
    world.change(instance, "running")
    world.wait(RECOVERY)
    yield world.state_of(node)


def start_overtakes_stop(world):
    return stop_and_start(world, pause=0)


def termination(world):
    instance, node = world.plain_node()
    world.change(instance, "terminated")
    world.wait(RECOVERY)
    yield world.state_of(node)


def cancelled_retirement(world, pause=RECOVERY):
    instance, node = world.plain_node()
    start = (world.now() + timedelta(days=14)).replace(microsecond=0)
    scheduled = world.ec2.schedule(instance.id, "instance-retirement", start)
    world.send(events.maintenance(instance.id, start=start, time=world.now()))
    world.wait(pause)
    if pause == RECOVERY:
        yield world.state_of(node), world.slots() == {instance.id}
    world.ec2.end(scheduled, "Canceled")
    world.send(events.maintenance(instance.id, start=start, status="closed", time=world.now()))
    world.wait(RECOVERY)
    yield world.state_of(node), world.slots()


def cancellation_overtakes_retirement(world):
    return cancelled_retirement(world, pause=0)


def machine_label(world):
    instance = world.instance()
    machine = world.cluster.create(builders.aws_machine(instance))
    world.change(instance, "stopped")
    world.wait(RECOVERY)
    yield world.cluster.get(machine)["metadata"]["labels"].get("ec2-instance-state")


def pool_update(world):
    (old, _), (new, _) = world.plain_node(), world.plain_node()
    group = builders.auto_scaling_group(world.aws, old, new)
    pool = world.cluster.create(builders.aws_machine_pool(group, old, cluster=world.cluster.name))
    world.change(new, "running")
    world.wait(RECOVERY)
    pool = world.cluster.get(pool)
    versions = {one["instanceID"]: one.get("version") for one in pool["status"]["instances"]}
    yield [versions.get(one.id) for one in (old, new)], list(pool["metadata"].get("annotations", ()))


ENDS = {
    spot_drain: [(DRAINING, True, True)],
    karpenter_warning: [(DRAINING, True)],
    hook: [(DRAINING, True, "CONTINUE")],
    hook_with_no_node: ["CONTINUE"],
    stop_and_start: [FENCED, set()],
    start_overtakes_stop: [set()],
    termination: [None],
    cancelled_retirement: [(DRAINING, True), (set(), set())],
    cancellation_overtakes_retirement: [(set(), set())],
    machine_label: ["stopped"],
    pool_update: [([builders.KUBELET_VERSION] * 2, ["nodetender.io/instances"])],
}


@pytest.mark.parametrize("flow", ENDS, ids=lambda flow: flow.__name__)
def test_a_fault_at_any_call_leaves_the_end_state_of_a_clean_run(world, flow):
    world.configure(clusters=[world.cluster.name], policy={"load_balancer_wait": "5s"})
    budget = world.cluster.create(builders.disruption_budget("guarded", world.namespace, min_available=999))
    wait_for(lambda: world.cluster.get(budget)["status"].get("observedGeneration"), "the budget's status")
    saboteur = Saboteur(world)

    def run(fault):
        begin_afresh(world)
        saboteur.arm(fault)
        end = list(flow(world))
        # How many looks a drain takes can vary, but the first call of each kind is always made.
        assert not fault or fault.skip or saboteur.struck, f"{fault} never happened"
        return end

    assert run(None) == ENDS[flow]
    ends = {fault: run(fault) for fault in list(faults_in(saboteur.invocations))}

    assert {fault: end for fault, end in ends.items() if end != ENDS[flow]} == {}
    assert not world.stack.dead_letters.peek()


def quick_pod(world, node):
    """An eviction removes it at once, so that no run waits for the kubelet."""
    return world.pod(node, grace_seconds=0)


def begin_afresh(world):
    world.ahead = timedelta(0)
    for mapping in (world.stack.warnings, world.stack.changes):
        mapping.queue.purge()
