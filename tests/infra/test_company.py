"""Tags, a boundary, a key, the log's retention, a place, and a diff that a reviewer can read."""

import pytest
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from nodetender.errors import SettingsError
from nodetender.settings.model import MAX_CLUSTERS, MAX_OVERRIDES, Settings
from nodetender_cdk.review import readable_settings
from tests.infra.conftest import COMPANY
from tests.infra.templates import ACCOUNT, REGION


def takes_tags(kind):
    return "Tags" in PROVIDER_SCHEMA_MANAGER.get_resource_schema(REGION, kind).schema["properties"]


def test_every_resource_that_takes_tags_has_them(company):
    resources = company.raw["Resources"]

    tags = {
        name: {tag["Key"]: tag["Value"] for tag in resource["Properties"].get("Tags", ())}
        for name, resource in resources.items()
        if takes_tags(resource["Type"])
    }

    assert len(tags) > 30
    assert [name for name in tags if tags[name] != COMPANY["tags"]] == []


def test_both_roles_have_the_boundary(company):
    boundaries = [role["PermissionsBoundary"] for role in company.all("IAM::Role").values()]

    assert boundaries == [f"arn:aws:iam::{ACCOUNT}:policy/guard/rails"] * 2


def test_the_key_encrypts_the_queues_and_the_log_and_the_roles_may_use_it(company):
    key = COMPANY["encryption_key"]

    assert [queue["KmsMasterKeyId"] for queue in company.all("SQS::Queue").values()] == [key] * 3
    assert company.one("Logs::LogGroup")["KmsKeyId"] == key
    for role in ("Consumer", "Sweep"):
        assert {("kms:Decrypt", key), ("kms:GenerateDataKey", key)} <= company.rights(role)


def test_the_log_is_kept_for_as_long_as_asked(company, own_app):
    assert company.one("Logs::LogGroup")["RetentionInDays"] == 365
    assert "RetentionInDays" not in own_app.template.one("Logs::LogGroup", "Green")


def test_cloudformation_itself_refuses_another_account_or_region(company):
    assertions = [one["Assert"] for rule in company.raw["Rules"].values() for one in rule["Assertions"]]

    assert {"Fn::Equals": [{"Ref": "AWS::AccountId"}, ACCOUNT]} in assertions
    assert {"Fn::Equals": [{"Ref": "AWS::Region"}, REGION]} in assertions


@pytest.mark.parametrize("place", [{"region": "eu-west-1"}, {"account": "444455556666"}])
def test_a_stack_whose_place_is_known_is_refused_at_synth(cdk, place):
    from nodetender_cdk import NodeTender

    stack = cdk.Stack(cdk.App(), "Platform", env=cdk.Environment(account=ACCOUNT, region=REGION))

    with pytest.raises(SettingsError, match="but the stack's is"):
        NodeTender(stack, "Tender", clusters=["prod"], settings=place)


def test_a_boundary_that_is_given_twice_is_refused(cdk):
    from aws_cdk import aws_iam

    from nodetender_cdk import NodeTender

    stack = cdk.Stack(cdk.App(), "Platform")
    theirs = aws_iam.ManagedPolicy.from_managed_policy_name(stack, "Theirs", "theirs")
    settings = {"clusters": ["prod"], "permissions_boundary": "ours"}

    with pytest.raises(SettingsError, match="both an argument and a setting"):
        NodeTender(stack, "Tender", settings=settings, permissions_boundary=theirs)


def test_the_security_groups_id_is_an_output(company, plain):
    group = company.id("EC2::SecurityGroup")

    assert company.resolved["Outputs"]["SecurityGroupId"]["Value"] == f"<{group}.GroupId>"
    assert "SecurityGroupId" not in plain.raw["Outputs"]


def test_removing_a_dry_run_reads_as_turning_to_act(company, plain):
    line = f"{plain.deployment().name} clusters.prod.mode"

    assert (company.raw["Metadata"][line], plain.raw["Metadata"][line]) == ("dry-run", "act")


def test_each_setting_has_a_line_of_its_own():
    override = {"match": {"team": "web"}, "policy": {"rebalance": "drain", "hook_timeout": "5m"}}
    settings = Settings(clusters=[{"name": "prod", "overrides": [override]}], track_instances=True)

    assert readable_settings(settings) == {
        "clusters.prod.mode": "act",
        "clusters.prod.overrides[0].match.team": "web",
        "clusters.prod.overrides[0].policy.hook_timeout": "300s",
        "clusters.prod.overrides[0].policy.rebalance": "drain",
        "track_instances": "true",
    }


def test_settings_that_would_outgrow_the_template_show_only_each_clusters_mode():
    overrides = [{"match": {"a": "b"}, "policy": {}}] * MAX_OVERRIDES
    clusters = [{"name": f"c{number}", "overrides": overrides} for number in range(MAX_CLUSTERS)]

    assert list(readable_settings(Settings(clusters=clusters)).values()) == ["act"] * MAX_CLUSTERS
