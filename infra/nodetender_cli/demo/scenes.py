"""The demo's scenes. Each plays AWS's part for one instance, then waits for what should follow."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from nodetender.core.model.mark import ANNOTATION
from nodetender.core.model.objects import FENCE_TAINT
from nodetender.core.steps.cluster_api import STATE_LABEL
from nodetender_cli.demo.world import World
from nodetender_local import events


@dataclass(frozen=True)
class Scene:
    node: str
    title: str
    play: Callable[[World, str], None]


def _spot(world: World, node: str) -> None:
    # Backdated, so that the deadline's step comes within the demo.
    sent = datetime.now(UTC) - timedelta(seconds=76)
    world.stack.put(events.spot_warning(world.id(node), time=sent))
    world.expect_moved("web", "db")
    world.expect(f"{node} is cordoned", lambda: world.node(node).cordoned)
    world.expect_outcome(node, "drained")
    world.expect(
        "db-0 was held by its budget until the deadline",
        lambda: any(line.get("deleted") == ["default/db-0"] for line in world.log(node)),
    )


def _karpenter(world: World, node: str) -> None:
    world.stack.put(events.spot_warning(world.id(node)))
    world.expect("the NodeClaim is being deleted", lambda: "deletionTimestamp" in world.metadata(world.claim))
    world.expect_moved("jobs")
    world.expect_outcome(node, "drained")


def _scale_in(world: World, node: str) -> None:
    world.stack.client("autoscaling").terminate_instance_in_auto_scaling_group(
        InstanceId=world.id(node), ShouldDecrementDesiredCapacity=True
    )
    world.expect_moved("api")
    world.expect("the hook lets the instance end", lambda: world.ec2_state(node) == "terminated")
    world.expect_outcome(node, "drained")
    world.change_state(node, "terminated")
    world.expect_deleted(node)


def _stop_and_start(world: World, node: str) -> None:
    world.change_state(node, "stopped")
    world.expect(f"{node} is fenced", lambda: world.node(node).has_taint(FENCE_TAINT))
    world.expect_moved("queue")
    world.change_state(node, "running")
    world.expect(f"{node} is unmarked", lambda: ANNOTATION not in world.node(node).annotations)
    world.expect(
        f"{node} is as it was", lambda: not world.node(node).cordoned and not world.node(node).taints
    )
    world.expect_logged(node, "unfence")


def _terminated(world: World, node: str) -> None:
    world.change_state(node, "terminated")
    world.expect(
        "the AWSMachine is labelled",
        lambda: world.metadata(world.machine)["labels"].get(STATE_LABEL) == "terminated",
    )
    world.expect_logged(node, "AWSMachine")
    world.expect_deleted(node)


def _lost_event(world: World, node: str) -> None:
    # A sweep would find these too, and so hide a fault in their events' path.
    world.expect("the events come first", lambda: all(map(world.log, ("scaled-in", "stopped", "capi"))))
    world.change_state(node, "terminated", send_event=False)
    world.stack.sweep_schedule.fire()
    world.expect_deleted(node)


def _retirement(world: World, node: str) -> None:
    world.stack.put(events.maintenance(world.id(node)))
    world.expect_moved("cache")
    world.expect_outcome(node, "drained")


def _foreign(world: World, name: str) -> None:
    world.stack.put(events.spot_warning(world.id(name)))
    world.expect("it is called foreign", lambda: any(one["outcome"] == "foreign" for one in world.log(name)))


SCENES = (
    Scene("spot", "A Spot warning, 76 s of its 120 already gone. A PDB guards db-0.", _spot),
    Scene(
        "karpenter",
        "A Spot warning. Karpenter itself is down, so after 10 s nodetender stands in.",
        _karpenter,
    ),
    Scene(
        "scaled-in",
        "Auto Scaling scales in. Its hook waits for the drain, and here 5 s for load balancers.",
        _scale_in,
    ),
    Scene("stopped", "Somebody presses Stop, and later Start. The fence frees queue-0.", _stop_and_start),
    Scene("capi", "A Cluster API machine is terminated.", _terminated),
    Scene("lost", "An instance is terminated and its event is lost. The sweep finds it.", _lost_event),
    Scene("retiring", "AWS Health announces a retirement, two weeks ahead.", _retirement),
    Scene("foreign", "A Spot warning for somebody else's instance.", _foreign),
)
