"""The stand-ins for status checks, Capacity Blocks, zonal shifts and launches do as AWS documents."""

from datetime import UTC, datetime, timedelta

import pytest
from botocore.exceptions import ClientError

from nodetender_local import builders
from nodetender_local.identities import allow
from tests.integration.world import tidy

NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)


@pytest.fixture(autouse=True)
def _tidied(stack):
    yield
    tidy(stack)


def states_in(stack, group):
    [found] = stack.client("autoscaling").describe_auto_scaling_groups(AutoScalingGroupNames=[group])[
        "AutoScalingGroups"
    ]
    return {one["InstanceId"]: one["LifecycleState"] for one in found["Instances"]}


def test_each_status_check_has_its_own_filter(stack):
    ec2, instance = stack.client("ec2"), stack.aws.ec2.launch()

    def failing(check):
        filters = [{"Name": f"{check}-status.status", "Values": ["impaired"]}]
        return ec2.describe_instance_status(Filters=filters)["InstanceStatuses"]

    ec2.report_instance_status(
        Instances=[instance.id], Status="impaired", ReasonCodes=["other"], StartTime=NOON
    )
    [status] = failing("instance")
    assert status["InstanceStatus"]["Details"][0]["ImpairedSince"] == NOON
    assert failing("system") == failing("attached-ebs") == []

    ec2.report_instance_status(Instances=[instance.id], Status="ok", ReasonCodes=["other"])
    assert failing("instance") == []


def test_a_capacity_block_is_described_with_its_instances(stack):
    ec2, zone = stack.client("ec2"), f"{stack.region}b"
    block = stack.aws.ec2.reserve_block(datetime.now(UTC) + timedelta(days=1), ultraserver=True)
    inside, _outside = stack.aws.ec2.launch(block=block, zone=zone), stack.aws.ec2.launch()

    [reservation] = ec2.describe_capacity_reservations(CapacityReservationIds=[block.id])[
        "CapacityReservations"
    ]
    [described] = ec2.describe_capacity_blocks(CapacityBlockIds=[reservation["CapacityBlockId"]])[
        "CapacityBlocks"
    ]
    pages = ec2.describe_instances(Filters=[{"Name": "capacity-reservation-id", "Values": [block.id]}])
    [found] = [one for page in pages["Reservations"] for one in page["Instances"]]

    assert (reservation["EndDate"], reservation["State"]) == (block.end, "active")
    assert described["UltraserverType"]
    assert (found["InstanceId"], found["CapacityReservationId"]) == (inside.id, block.id)
    assert found["Placement"]["AvailabilityZoneId"] == stack.aws.ec2.zone_id(zone)


def test_a_zonal_shift_is_listed_for_its_cluster_until_it_is_cancelled(stack):
    arc = stack.client("arc-zonal-shift")
    red, blue = (stack.aws.eks[name].description["arn"] for name in ("red", "blue"))

    shift = arc.start_zonal_shift(
        resourceIdentifier=red, awayFrom="use1-az2", expiresIn="1h", comment="drill"
    )
    [listed] = arc.get_managed_resource(resourceIdentifier=red)["zonalShifts"]
    assert (listed["awayFrom"], listed["appliedStatus"]) == ("use1-az2", "APPLIED")
    assert arc.get_managed_resource(resourceIdentifier=blue)["zonalShifts"] == []

    arc.cancel_zonal_shift(zonalShiftId=shift["zonalShiftId"])
    assert arc.get_managed_resource(resourceIdentifier=red)["zonalShifts"] == []
    with pytest.raises(arc.exceptions.ResourceNotFoundException):
        arc.get_managed_resource(resourceIdentifier=f"{red}-unknown")


def test_a_replacement_is_launched_once_and_waits_for_its_launch_hook(stack):
    client, old = stack.client("autoscaling"), stack.aws.ec2.launch()
    group = builders.auto_scaling_group(stack.aws, old, launch_hooks=("joined",))

    for _ in range(2):
        client.terminate_instance_in_auto_scaling_group(
            InstanceId=old.id, ShouldDecrementDesiredCapacity=False
        )
    [new] = states_in(stack, group).keys() - {old.id}
    assert states_in(stack, group) == {old.id: "Terminating:Wait", new: "Pending:Wait"}

    client.complete_lifecycle_action(
        AutoScalingGroupName=group,
        LifecycleHookName="joined",
        InstanceId=new,
        LifecycleActionResult="CONTINUE",
    )
    assert states_in(stack, group)[new] == "InService"


def test_a_right_that_names_a_tag_holds_only_for_groups_with_it(stack):
    right = allow("autoscaling:TerminateInstanceInAutoScalingGroup")
    right["Condition"] = {"StringEquals": {"aws:ResourceTag/team": "web"}}
    client = stack.aws.client(
        "autoscaling", stack.aws.identities.issue("arn:aws:iam::123456789012:role/r", [right])
    )
    tagged, untagged = stack.aws.ec2.launch(), stack.aws.ec2.launch()
    builders.auto_scaling_group(stack.aws, tagged, hooks=(), tags={"team": "web"})
    builders.auto_scaling_group(stack.aws, untagged, hooks=())

    client.terminate_instance_in_auto_scaling_group(InstanceId=tagged.id, ShouldDecrementDesiredCapacity=True)
    with pytest.raises(ClientError, match="AccessDenied"):
        client.terminate_instance_in_auto_scaling_group(
            InstanceId=untagged.id, ShouldDecrementDesiredCapacity=True
        )
    assert [stack.aws.ec2.get_instance(one.id).state for one in (tagged, untagged)] == [
        "terminated",
        "running",
    ]
