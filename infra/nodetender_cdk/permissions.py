"""Every IAM right of the two functions. A feature that is off adds none."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from aws_cdk import Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs

from nodetender.core.model.groups import REPLACE_TAG
from nodetender.deployment import NOTIFICATION_SOURCE
from nodetender.settings import AuthMethod, Settings
from nodetender_cdk.clusters import Clusters
from nodetender_cdk.queues import Queues

_NETWORK_INTERFACES = [
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
]


def for_consumer(role: iam.Role, settings: Settings, queues: Queues) -> None:
    stack = Stack.of(role)
    working = [queues.warnings.queue_arn, queues.changes.queue_arn]
    _allow(
        role,
        ["sqs:ChangeMessageVisibility", "sqs:DeleteMessage", "sqs:GetQueueAttributes", "sqs:ReceiveMessage"],
        working,
    )
    _allow(role, ["sqs:SendMessage"], [*working, queues.dead_letters.queue_arn])
    # Groups come and go without a deploy, and no condition key names a hook.
    groups = [stack.format_arn(service="autoscaling", resource="autoScalingGroup:*:autoScalingGroupName/*")]
    _allow(
        role, ["autoscaling:CompleteLifecycleAction", "autoscaling:RecordLifecycleActionHeartbeat"], groups
    )
    if settings.replaces_drained:
        opted_in = {"StringEquals": {f"aws:ResourceTag/{REPLACE_TAG}": "true"}}
        _allow(role, ["autoscaling:TerminateInstanceInAutoScalingGroup"], groups, opted_in)
        _allow(role, ["autoscaling:DescribeAutoScalingGroups"], ["*"])
    _allow(role, ["autoscaling:DescribeLifecycleHooks"], ["*"])  # for a hook's heartbeat timeout
    karpenters = [cluster.karpenter_queue for cluster in settings.clusters]
    _allow(role, ["sqs:SendMessage"], karpenters)
    _allow_key_of(role, ["kms:Decrypt", "kms:GenerateDataKey"], "sqs", "aws:sqs:arn", karpenters)
    if settings.notifications.events:
        ours_only = {"ForAllValues:StringEquals": {"events:source": [NOTIFICATION_SOURCE]}}
        default_bus = stack.format_arn(service="events", resource="event-bus/default")
        _allow(role, ["events:PutEvents"], [default_bus], ours_only)
    if topic := settings.notifications.topic_arn:
        _allow(role, ["sns:Publish"], [topic])
        _allow_key_of(role, ["kms:Decrypt", "kms:GenerateDataKey"], "sns", "aws:sns:topicArn", [topic])
    _allow_secrets(role, [settings.notifications.webhook_secret])


def for_sweep(role: iam.Role, queues: Queues, tracking_rules: Sequence[events.CfnRule]) -> None:
    _allow(
        role,
        [
            "autoscaling:DescribeAutoScalingGroups",
            "autoscaling:DescribeLifecycleHooks",
            "autoscaling:DescribeWarmPool",
        ],
        ["*"],
    )
    _allow(role, ["sqs:SendMessage"], [queues.changes.queue_arn])
    _allow(role, ["sqs:GetQueueAttributes"], [queues.warnings.queue_arn, queues.changes.queue_arn])
    _allow(role, ["events:DescribeRule", "events:PutRule"], (rule.attr_arn for rule in tracking_rules))


def for_both(
    role: iam.Role, clusters: Clusters, log_group: logs.LogGroup, key: kms.IKey | None, in_vpc: bool
) -> None:
    _allow(role, ["logs:CreateLogStream", "logs:PutLogEvents"], [log_group.log_group_arn])
    _allow(role, ["ec2:DescribeInstances", "ec2:DescribeInstanceStatus"], ["*"])  # they take no resource
    _allow(role, ["ec2:DescribeCapacityBlocks", "ec2:DescribeCapacityReservations"], ["*"])
    _reach(role, clusters)
    if key:
        services = [f"{service}.{Stack.of(role).region}.amazonaws.com" for service in ("logs", "sqs")]
        through_them = {"StringEquals": {"kms:ViaService": services}}
        _allow(role, ["kms:Decrypt", "kms:GenerateDataKey"], [key.key_arn], through_them)
    if in_vpc:
        # Lambda itself needs these, on every resource. Only calls from a function's code carry this key.
        _allow(role, _NETWORK_INTERFACES, ["*"])
        role.add_to_policy(
            iam.PolicyStatement(
                effect=iam.Effect.DENY,
                actions=_NETWORK_INTERFACES,
                resources=["*"],
                conditions={"Null": {"lambda:SourceFunctionArn": "false"}},
            )
        )


def _reach(role: iam.Role, clusters: Clusters) -> None:
    listed = clusters.settings.clusters
    described = [
        Stack.of(role).format_arn(
            service="eks", region=cluster.region, resource=f"cluster/{clusters.real_name(cluster)}"
        )
        for cluster in listed
        if cluster.auth_method is AuthMethod.EKS and not cluster.role_arn
    ]
    _allow(role, ["eks:DescribeCluster"], described)
    if described:
        # As a resource, IAM takes only load balancers here. A hundred ARNs more would not fit the role.
        any_cluster = Stack.of(role).format_arn(service="eks", region="*", resource="cluster/*")
        only = {"StringLike": {"arc-zonal-shift:ResourceIdentifier": any_cluster}}
        _allow(role, ["arc-zonal-shift:GetManagedResource"], ["*"], only)
    _allow(role, ["sts:AssumeRole"], (cluster.role_arn for cluster in listed))
    _allow_secrets(role, (cluster.kubeconfig_secret for cluster in listed))


def _allow_secrets(role: iam.Role, arns: Iterable[str | None]) -> None:
    # A secret may be named without the six characters that end its ARN, but IAM matches the whole.
    secrets = [arn if re.search(r"-[0-9A-Za-z]{6}$", arn) else f"{arn}-??????" for arn in arns if arn]
    _allow(role, ["secretsmanager:GetSecretValue"], secrets)
    _allow_key_of(role, ["kms:Decrypt"], "secretsmanager", "SecretARN", secrets)


def _allow_key_of(
    role: iam.Role, actions: list[str], service: str, context: str, arns: Iterable[str | None]
) -> None:
    """Whichever key encrypts these resources, but only through their service and only for them."""
    for some in _in_tens(arns):
        only = {"kms:ViaService": f"{service}.*.amazonaws.com", f"kms:EncryptionContext:{context}": some}
        _allow(role, actions, ["*"], {"StringLike": only})


def _allow(
    role: iam.Role,
    actions: list[str],
    resources: Iterable[str | None],
    conditions: dict[str, Any] | None = None,
) -> None:
    for some in _in_tens(resources):
        role.add_to_policy(iam.PolicyStatement(actions=actions, resources=some, conditions=conditions))


def _in_tens(arns: Iterable[str | None]) -> list[list[str]]:
    # A fleet's ARNs outgrow one policy. CDK then spills statements into further ones, but never splits one.
    distinct = [arn for arn in dict.fromkeys(arns) if arn]
    return [distinct[start : start + 10] for start in range(0, len(distinct), 10)]
