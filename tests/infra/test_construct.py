"""The construct in a user's own stack."""

import json

import pytest

from nodetender.errors import SettingsError
from nodetender.settings import Settings
from nodetender_cdk import outputs
from tests.infra.templates import ACCOUNT, REGION, as_list

BLUE, GREEN = "BlueFunctionsConsumer", "GreenFunctionsConsumer"


def test_a_cluster_that_cdk_makes_is_named_at_deploy_time(own_app):
    template = own_app.template
    real = f"<{template.id('EKS::Cluster')}>"

    (cluster,) = template.settings(BLUE).clusters

    assert (cluster.name, cluster.policy.delete_at_deadline) == ("web", False)
    assert template.deployment(BLUE).cluster_names == {"web": real}
    assert [entry["ClusterName"] for entry in template.all("EKS::AccessEntry", "Blue").values()] == [real] * 2
    assert ("eks:DescribeCluster", f"arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{real}") in template.rights(BLUE)
    assert {"Name": "cluster", "Value": real} in template.one("CloudWatch::Alarm", "Clusterweb")["Dimensions"]


def test_names_and_objects_join_the_settings_clusters(own_app):
    template = own_app.template
    real = template.deployment(GREEN).cluster_names

    names = [real.get(cluster.name, cluster.name) for cluster in template.settings(GREEN).clusters]

    assert names == ["near", "far", "<OlderName>", "named"]
    entries = template.all("EKS::AccessEntry", "Green").values()
    assert {entry["ClusterName"] for entry in entries} == {"near", "<OlderName>", "named"}


def test_the_stack_tells_the_commands_what_it_tells_its_functions(own_app):
    template = own_app.template
    published = outputs.installations(
        one | {"OutputValue": one["Value"]} for one in template.resolved["Outputs"].values()
    )

    for function in (BLUE, GREEN):
        deployment = template.deployment(function)
        assert json.loads(published[deployment.name]["RealClusterNames"]) == deployment.cluster_names
        given = outputs.settings_in(template.raw["Metadata"], deployment.name)
        assert Settings.model_validate_json(given) == template.settings(function)


def test_the_rbac_follows_each_clusters_policy(own_app):
    def may_delete_pods(manifests):
        rules = [rule for manifest in manifests for rule in manifest.get("rules", [])]
        return any(rule["resources"] == ["pods"] and "delete" in rule["verbs"] for rule in rules)

    assert not may_delete_pods(own_app.blue.rbac(own_app.made))
    assert may_delete_pods(own_app.green.rbac(own_app.older))
    assert may_delete_pods(own_app.green.rbac("named"))
    with pytest.raises(SettingsError, match="'named' is not listed"):
        own_app.blue.rbac("named")


def test_the_key_encrypts_the_queues_and_the_log_and_admits_their_writers(own_app):
    template = own_app.template
    key = template.arn("KMS::Key")
    services = {
        statement["Principal"]["Service"]: statement["Condition"]
        for statement in template.one("KMS::Key")["KeyPolicy"]["Statement"]
        if "Service" in statement["Principal"]
    }

    assert [queue["KmsMasterKeyId"] for queue in template.all("SQS::Queue", "Blue").values()] == [key] * 3
    assert template.one("Logs::LogGroup", "Blue")["KmsKeyId"] == key
    assert services == {
        "events.amazonaws.com": {"StringEquals": {"aws:SourceAccount": ACCOUNT}},
        f"logs.{REGION}.amazonaws.com": {
            "ArnLike": {"kms:EncryptionContext:aws:logs:arn": f"arn:aws:logs:{REGION}:{ACCOUNT}:log-group:*"}
        },
    }
    for role in ("BlueFunctionsConsumer", "BlueFunctionsSweep"):
        assert {("kms:Decrypt", key), ("kms:GenerateDataKey", key)} <= template.rights(role)


def test_the_boundary_and_the_topic_apply_to_their_installation_only(own_app):
    template = own_app.template
    boundary, topic = f"arn:aws:iam::{ACCOUNT}:policy/boundary", f"<{template.id('SNS::Topic')}>"

    for name, boundaries, topics in (("Blue", {boundary}, {topic}), ("Green", {None}, {None})):
        assert {r.get("PermissionsBoundary") for r in template.all("IAM::Role", name).values()} == boundaries
        alarms = template.all("CloudWatch::Alarm", name).values()
        assert {action for alarm in alarms for action in as_list(alarm.get("AlarmActions"))} == topics


def test_in_a_vpc_the_functions_use_private_subnets_and_one_closed_group(own_app):
    template = own_app.template
    group = template.id("EC2::SecurityGroup", "Blue")

    assert [function["VpcConfig"] for function in template.all("Lambda::Function", "Blue").values()] == [
        {
            "SubnetIds": [f"<{subnet}>" for subnet in template.all("EC2::Subnet", "Private")],
            "SecurityGroupIds": [f"<{group}.GroupId>"],
        }
    ] * 2
    assert "SecurityGroupIngress" not in template.one("EC2::SecurityGroup", "Blue")
    assert "VpcConfig" not in template.one("Lambda::Function", GREEN)


def test_the_settings_network_needs_no_look_up(full):
    assert full.one("Lambda::Function", "Sweep")["VpcConfig"]["SubnetIds"] == [
        "subnet-0a1b2c3d",
        "subnet-1a1b2c3d",
    ]
    assert full.one("EC2::SecurityGroup")["VpcId"] == "vpc-0a1b2c3d"


def test_two_installations_share_no_name(own_app, full):
    chosen_names = {
        "QueueName",
        "FunctionName",
        "RoleName",
        "LogGroupName",
        "DashboardName",
        "Name",
    }
    made = ["SQS::Queue", "Lambda::Function", "IAM::Role", "Logs::LogGroup", "Events::Rule"]

    for kind in (*made, "CloudWatch::Alarm", "CloudWatch::Dashboard"):
        assert not chosen_names & {key for properties in full.all(kind).values() for key in properties}
    alarms = [alarm["AlarmName"] for alarm in own_app.template.all("CloudWatch::Alarm").values()]
    assert len(set(alarms)) == len(alarms)
    assert len({own_app.template.deployment(BLUE).name, own_app.template.deployment(GREEN).name}) == 2


def test_the_commands_find_each_installation_by_the_stacks_outputs(own_app, plain):
    template = own_app.template
    described = [
        {"OutputKey": key, "OutputValue": output["Value"], "Description": output["Description"]}
        for key, output in template.resolved["Outputs"].items()
    ]

    found = outputs.installations([*described, {"OutputKey": "Theirs", "OutputValue": "unrelated"}])

    assert list(found) == [own_app.blue.installation_name, own_app.green.installation_name]
    for values, function in zip(found.values(), (BLUE, GREEN), strict=True):
        assert set(values) - {"SecurityGroupId"} == set(plain.raw["Outputs"])
        assert values["InstallationName"] == template.deployment(function).name
        assert values["WarningsQueueUrl"] == template.deployment(function).warnings_queue


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "clusters: "),
        ({"clusters": "prod"}, "clusters: should be a list"),
        ({"clusters": ["prod", "prod"]}, "clusters: two clusters are named prod"),
        ({"clusters": [f"c{number}" for number in range(101)]}, "clusters: .* at most 100"),
        ({"clusters": ["prod"], "settings": {"polcy": {}}}, "polcy: unknown key"),
        (
            {"settings": {"clusters": [{"name": "a", "role_arn": "*"}]}},
            r"clusters\[0\].role_arn: should look",
        ),
        (
            {"clusters": ["prod"], "security_groups": ["sg-0a1b2c3d"]},
            "vpc_subnets and security_groups need vpc",
        ),
    ],
)
def test_bad_arguments_fail_at_synth_and_name_the_construct(cdk, arguments, message):
    from nodetender_cdk import NodeTender

    with pytest.raises(SettingsError, match=f"^Platform/Tender: {message}"):
        NodeTender(cdk.Stack(cdk.App(), "Platform"), "Tender", **arguments)


def test_a_bare_deploy_time_name_is_refused_with_the_way_to_pass_it(cdk):
    from nodetender_cdk import NodeTender

    with pytest.raises(SettingsError, match="needs a stand-in: pass clusters="):
        NodeTender(cdk.Stack(cdk.App(), "Platform"), "Tender", clusters=[cdk.Fn.import_value("Cluster")])
