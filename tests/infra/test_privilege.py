"""Least privilege: what the roles may do, and who may send to the queues."""

import ast
import re
from pathlib import Path

import botocore.session
import pytest
from botocore import xform_name

import nodetender
from nodetender.kube import rbac
from nodetender_cdk.prune import SERVICES
from tests.infra.templates import ACCOUNT, REGION, as_list

HERE = f"{REGION}:{ACCOUNT}"
TERMINATE = "autoscaling:TerminateInstanceInAutoScalingGroup"
SECRETS = [f"arn:aws:secretsmanager:{HERE}:secret:{name}" for name in ("k3s-AbCdEf", "edge-??????")]
FOR_LAMBDA_ITSELF = {
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
}


def each(actions, *resources):
    return {(action, resource) for action in actions.split() for resource in resources}


def of_both(template):
    return {
        *each("logs:CreateLogStream logs:PutLogEvents", template.arn("Logs::LogGroup")),
        *each("ec2:DescribeInstances ec2:DescribeInstanceStatus", "*"),
        *each("ec2:DescribeCapacityReservations ec2:DescribeCapacityBlocks", "*"),
        *each("eks:DescribeCluster", f"arn:aws:eks:{HERE}:cluster/prod"),
        *each("arc-zonal-shift:GetManagedResource", "*"),
    }


def conditions(template, role, action):
    return [s.get("Condition") for s in template.statements(role) if action in as_list(s["Action"])]


def test_by_default_the_consumer_has_these_rights_and_no_others(plain):
    working = [plain.arn("SQS::Queue", name) for name in ("Warnings", "Changes")]

    assert plain.rights("Consumer") == {
        *of_both(plain),
        *each("sqs:ReceiveMessage sqs:DeleteMessage sqs:GetQueueAttributes", *working),
        *each("sqs:ChangeMessageVisibility", *working),
        *each("autoscaling:DescribeLifecycleHooks", "*"),
        *each("sqs:SendMessage", *working, plain.arn("SQS::Queue", "DeadLetters")),
        *each("autoscaling:DescribeLifecycleHooks", "*"),
        *each(
            "autoscaling:CompleteLifecycleAction autoscaling:RecordLifecycleActionHeartbeat",
            f"arn:aws:autoscaling:{HERE}:autoScalingGroup:*:autoScalingGroupName/*",
        ),
    }


def test_by_default_the_sweep_only_reads_and_sends_notices(plain):
    assert plain.rights("Sweep") == {
        *of_both(plain),
        *each("autoscaling:DescribeAutoScalingGroups autoscaling:DescribeLifecycleHooks", "*"),
        *each("autoscaling:DescribeWarmPool", "*"),
        *each("sqs:SendMessage", plain.arn("SQS::Queue", "Changes")),
        *each("sqs:GetQueueAttributes", *(plain.arn("SQS::Queue", name) for name in ("Warnings", "Changes"))),
    }


def test_features_add_rights_to_their_own_resources_only(plain, full):
    both = {
        *each("eks:DescribeCluster", f"arn:aws:eks:us-east-2:{ACCOUNT}:cluster/far"),
        *each("sts:AssumeRole", "arn:aws:iam::444455556666:role/tender"),
        *each("secretsmanager:GetSecretValue", *SECRETS),
        *each("kms:Decrypt", "*"),
        *each(" ".join(FOR_LAMBDA_ITSELF), "*"),
    }
    tracking = [f"<{name}.Arn>" for name in full.all("Events::Rule", "Tracking")]

    assert full.rights("Consumer") - plain.rights("Consumer") == {
        *both,
        *each("sqs:SendMessage", f"arn:aws:sqs:{HERE}:karpenter"),
        *each("events:PutEvents", f"arn:aws:events:{HERE}:event-bus/default"),
        *each("sns:Publish", f"arn:aws:sns:{HERE}:news"),
        *each("kms:GenerateDataKey autoscaling:DescribeAutoScalingGroups", "*"),
        *each(TERMINATE, f"arn:aws:autoscaling:{HERE}:autoScalingGroup:*:autoScalingGroupName/*"),
    }
    assert full.rights("Sweep") - plain.rights("Sweep") == {
        *both,
        *each("events:DescribeRule events:PutRule", *tracking),
    }


def test_the_security_page_lists_every_right_and_no_other(full):
    page = (Path(__file__).parents[2] / "docs/security.md").read_text()
    rows = re.findall(r"^\|.*", page.partition("## IAM rights")[2].partition("\n## ")[0], re.MULTILINE)

    listed = set(re.findall(r"`([\w-]+:[A-Z]\w+)`", " ".join(rows))) - {"lambda:SourceFunctionArn"}

    assert listed == {action for role in ("Consumer", "Sweep") for action, _ in full.rights(role)}


def test_rights_that_cannot_name_a_resource_are_held_by_a_condition(full):
    topic = {
        "kms:ViaService": "sns.*.amazonaws.com",
        "kms:EncryptionContext:aws:sns:topicArn": [f"arn:aws:sns:{HERE}:news"],
    }
    queue = {
        "kms:ViaService": "sqs.*.amazonaws.com",
        "kms:EncryptionContext:aws:sqs:arn": [f"arn:aws:sqs:{HERE}:karpenter"],
    }
    secrets = {"kms:ViaService": "secretsmanager.*.amazonaws.com", "kms:EncryptionContext:SecretARN": SECRETS}

    assert conditions(full, "Consumer", "kms:Decrypt") == [
        {"StringLike": only} for only in (queue, topic, secrets)
    ]
    assert conditions(full, "Sweep", "kms:Decrypt") == [{"StringLike": secrets}]
    assert conditions(full, "Consumer", "events:PutEvents") == [
        {"ForAllValues:StringEquals": {"events:source": ["nodetender"]}}
    ]


def test_an_instance_can_be_ended_only_with_the_setting_and_in_a_tagged_group(plain, full):
    assert "Terminate" not in str([plain.statements(role) for role in ("Consumer", "Sweep")])
    assert conditions(full, "Sweep", TERMINATE) == []
    assert conditions(full, "Consumer", TERMINATE) == [
        {"StringEquals": {"aws:ResourceTag/nodetender.io/replace": "true"}}
    ]


def test_zonal_shifts_can_be_read_only_for_this_accounts_clusters(plain):
    assert conditions(plain, "Consumer", "arc-zonal-shift:GetManagedResource") == [
        {"StringLike": {"arc-zonal-shift:ResourceIdentifier": f"arn:aws:eks:*:{ACCOUNT}:cluster/*"}}
    ]


@pytest.mark.parametrize("role", ["Consumer", "Sweep"])
def test_the_functions_own_code_cannot_touch_network_interfaces(full, role):
    (denied,) = (statement for statement in full.statements(role) if statement["Effect"] == "Deny")

    assert set(denied["Action"]) == FOR_LAMBDA_ITSELF
    assert denied["Condition"] == {"Null": {"lambda:SourceFunctionArn": "false"}}


def test_there_are_two_roles_for_lambda_alone_with_no_managed_policy(full):
    roles = list(full.all("IAM::Role").values())

    assert [set(role) for role in roles] == [{"AssumeRolePolicyDocument"}] * 2
    assert [s["Principal"] for role in roles for s in role["AssumeRolePolicyDocument"]["Statement"]] == [
        {"Service": "lambda.amazonaws.com"}
    ] * 2


def calls_in_the_code(services):
    """As IAM names them. A batch needs the same right as a single call."""
    named = {
        node.attr if isinstance(node, ast.Attribute) else node.value
        for source in Path(nodetender.__file__).parent.rglob("*.py")
        if re.search(r"\.client\(|client_for\(", source.read_text())
        for node in ast.walk(ast.parse(source.read_text()))
        if isinstance(node, ast.Attribute | ast.Constant)
    }
    return {
        f"{service}:{operation.removesuffix('Batch')}"
        for service in services
        for operation in botocore.session.get_session().get_service_model(service).operation_names
        if xform_name(operation) in named
    }


def test_the_roles_allow_exactly_the_calls_that_the_code_makes_and_the_bundle_has_their_services(full):
    allowed = {action for role in ("Consumer", "Sweep") for action, _ in full.rights(role)}
    on_our_behalf = FOR_LAMBDA_ITSELF | {"sqs:ReceiveMessage", "sqs:DeleteMessage"}

    called = {action for action in allowed - on_our_behalf if not action.startswith(("kms:", "logs:"))}

    assert calls_in_the_code(SERVICES) | {"sts:AssumeRole"} == called  # botocore makes that call for us


def test_access_entries_give_a_group_and_no_access_policy(plain):
    assert list(plain.all("EKS::AccessEntry").values()) == [
        {
            "ClusterName": "prod",
            "PrincipalArn": plain.arn("IAM::Role", role),
            "KubernetesGroups": [group],
            "Type": "STANDARD",
        }
        for role, group in (("Consumer", rbac.CONSUMER_GROUP), ("Sweep", rbac.SWEEP_GROUP))
    ]


def test_access_entries_are_made_only_in_this_account_and_region(full):
    template = full.raw
    made_if = {
        entry["Properties"]["ClusterName"]: template["Conditions"].get(entry.get("Condition"))
        for entry in template["Resources"].values()
        if entry["Type"] == "AWS::EKS::AccessEntry"
    }

    assert made_if == {"prod": None, "far": {"Fn::Equals": [{"Ref": "AWS::Region"}, "us-east-2"]}}


@pytest.mark.parametrize("stack", ["plain", "full"])
@pytest.mark.parametrize("queue", ["Warnings", "Changes", "DeadLetters"])
def test_only_our_rules_and_roles_and_a_redrive_can_send(request, stack, queue):
    template = request.getfixturevalue(stack)
    arn = template.arn("SQS::Queue", queue)
    rules = {
        f"<{name}.Arn>"
        for name, rule in template.all("Events::Rule").items()
        for target in rule["Targets"]
        if arn in (target["Arn"], target.get("DeadLetterConfig", {}).get("Arn"))
    }
    roles = [
        template.arn("IAM::Role", role)
        for role in ("Consumer", "Sweep")
        if ("sqs:SendMessage", arn) in template.rights(role)
    ]
    spilling = [
        f"<{name}.Arn>"
        for name, one in template.all("SQS::Queue").items()
        if one.get("RedrivePolicy", {}).get("deadLetterTargetArn") == arn
    ]

    tls, allow, deny = template.one("SQS::QueuePolicy", queue)["PolicyDocument"]["Statement"]

    assert (tls["Effect"], tls["Action"]) == ("Deny", "sqs:*")
    assert tls["Condition"] == {"Bool": {"aws:SecureTransport": "false"}}
    assert (allow["Principal"], allow["Action"]) == ({"Service": "events.amazonaws.com"}, "sqs:SendMessage")
    assert set(allow["Condition"]["ArnEquals"]["aws:SourceArn"]) == rules
    assert (deny["Effect"], deny["Principal"], deny["Action"]) == ("Deny", {"AWS": "*"}, "sqs:SendMessage")
    assert deny["Condition"] == {
        "Bool": {"aws:PrincipalIsAWSService": "false"},
        "ArnNotEquals": {"aws:PrincipalArn": roles},
        "StringNotEqualsIfExists": {"aws:CalledViaLast": "sqs.amazonaws.com"},
    } | ({"ArnNotLike": {"aws:SourceArn": spilling}} if spilling else {})


@pytest.mark.parametrize("queue", ["Warnings", "Changes"])
def test_no_other_queue_can_spill_into_a_working_queue(plain, queue):
    assert plain.one("SQS::Queue", queue)["RedriveAllowPolicy"] == {"redrivePermission": "denyAll"}


def test_queues_are_encrypted_by_default(plain):
    assert [queue["SqsManagedSseEnabled"] for queue in plain.all("SQS::Queue").values()] == [True] * 3
