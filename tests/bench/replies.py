"""EC2's and Auto Scaling's XML, with the fields that real answers have, because boto3 parses every one."""

from collections import defaultdict

from nodetender.core.model.observed import GROUP_TAG
from nodetender_local.builders import IMAGE
from nodetender_local.identities import ACCOUNT

VPC = "vpc-0a1b2c3d4e5f60718"
NO_SCHEDULED_EVENTS = "<DescribeInstanceStatusResponse><instanceStatusSet/></DescribeInstanceStatusResponse>"

_LONG_AGO = "2025-01-01T00:00:00.000Z"


def instances(hosts):
    reservations = [
        {"reservationId": f"r-{host.id[2:]}", "ownerId": ACCOUNT, "instancesSet": [_instance(host)]}
        for host in hosts
    ]
    return _xml({"DescribeInstancesResponse": {"reservationSet": reservations}}, "item")


def groups(hosts):
    """One page, which holds a hundred groups."""
    members = defaultdict(list)
    for host in hosts:
        members[host.tags[GROUP_TAG]].append(
            {
                "InstanceId": host.id,
                "InstanceType": "m5.large",
                "AvailabilityZone": host.instance.zone,
                "LifecycleState": "InService",
                "HealthStatus": "Healthy",
                "LaunchTemplate": {
                    "LaunchTemplateId": "lt-0a1b2c3d",
                    "LaunchTemplateName": "eks",
                    "Version": 1,
                },
                "ProtectedFromScaleIn": "false",
            }
        )
    listed = [{"AutoScalingGroupName": name, "Instances": some} for name, some in members.items()]
    name = "DescribeAutoScalingGroups"
    return _xml({f"{name}Response": {f"{name}Result": {"AutoScalingGroups": listed}}}, "member")


def _instance(host):
    address = {"privateIpAddress": host.instance.address, "privateDnsName": host.instance.dns_name}
    network = {"subnetId": "subnet-0a1b2c3d", "vpcId": VPC, "sourceDestCheck": "true", **address}
    network["groupSet"] = [{"groupId": "sg-0a1b2c3d", "groupName": "nodes"}]
    attached = {"status": "attached", "attachTime": _LONG_AGO, "deleteOnTermination": "true"}
    interface = {
        "networkInterfaceId": f"eni-{host.id[2:]}",
        "ownerId": ACCOUNT,
        "status": "in-use",
        "macAddress": "02:00:00:00:00:01",
        "interfaceType": "interface",
        "attachment": {"attachmentId": f"eni-attach-{host.id[2:]}", "deviceIndex": 0, **attached},
        # The VPC CNI gives an m5.large's interfaces ten addresses each.
        "privateIpAddressesSet": [address | {"primary": str(not n).lower()} for n in range(10)],
        **network,
    }
    return {
        "instanceId": host.id,
        "imageId": IMAGE,
        "instanceState": {"code": 16, "name": "running"},
        "instanceType": "m5.large",
        "instanceLifecycle": "spot",
        "launchTime": _LONG_AGO,
        "placement": {"availabilityZone": host.instance.zone, "tenancy": "default"},
        "monitoring": {"state": "disabled"},
        "architecture": "x86_64",
        "rootDeviceType": "ebs",
        "rootDeviceName": "/dev/xvda",
        "blockDeviceMapping": [{"deviceName": "/dev/xvda", "ebs": {"volumeId": "vol-0a1b2c3d", **attached}}],
        "virtualizationType": "hvm",
        "hypervisor": "xen",
        "tagSet": [{"key": key, "value": value} for key, value in host.tags.items()],
        "networkInterfaceSet": [interface, interface],
        "iamInstanceProfile": {"arn": f"arn:aws:iam::{ACCOUNT}:instance-profile/nodes", "id": "AIPAEXAMPLE"},
        "cpuOptions": {"coreCount": 1, "threadsPerCore": 2},
        "hibernationOptions": {"configured": "false"},
        "metadataOptions": {"state": "applied", "httpTokens": "required", "httpPutResponseHopLimit": 2},
        "platformDetails": "Linux/UNIX",
        "usageOperationUpdateTime": _LONG_AGO,
        **network,
    }


def _xml(value, item):
    if isinstance(value, dict):
        return "".join([f"<{name}>{_xml(one, item)}</{name}>" for name, one in value.items()])
    if isinstance(value, list):
        return "".join([f"<{item}>{_xml(one, item)}</{item}>" for one in value])
    return str(value)
