"""AWS's own checkers: cfn-lint for what CloudFormation would refuse, cdk-nag for what a review would."""

import json

import cfnlint.api
import pytest

from tests.infra.templates import REGION

AUTOSCALING = "arn:<AWS::Partition>:autoscaling:<AWS::Region>:<AWS::AccountId>"
ACCEPTED = {
    "AwsSolutions-IAM5[Resource::*]": (
        "EC2's and Auto Scaling's Describe calls and Lambda's network interfaces take no resource. "
        "The KMS rights are held by an encryption context instead."
    ),
    f"AwsSolutions-IAM5[Resource::{AUTOSCALING}:autoScalingGroup:*:autoScalingGroupName/*]": (
        "Groups come and go without a deploy. These rights end or extend a hook's wait. "
        "The one that ends an instance is held by the group's tag."
    ),
    "AwsSolutions-L1": "The bundle's native code and bytecode are built for one Python version.",
}


@pytest.mark.parametrize("stack", ["plain", "full", "company"])
def test_cfn_lint_finds_nothing(request, stack):
    template = request.getfixturevalue(stack)

    found = cfnlint.api.lint(template.path.read_text(), regions=[REGION])

    # CDK gives every function a DependsOn for its role, which W3005 calls redundant.
    assert [str(match) for match in found if match.rule.id != "W3005"] == []


def test_cdk_nag_finds_only_what_is_accepted(cdk, every_setting, tmp_path):
    from cdk_nag import AwsSolutionsChecks

    from nodetender_cdk import NodeTender

    app = cdk.App(outdir=str(tmp_path))
    tender = NodeTender(cdk.Stack(app, "Platform"), "Tender", settings=every_setting)
    cdk.Validations.of(app).add_plugins(AwsSolutionsChecks(app))
    for rule, reason in ACCEPTED.items():
        cdk.Validations.of(tender).acknowledge(cdk.Acknowledgment(id=rule, reason=reason))

    app.synth()

    reports = json.loads((tmp_path / "validation-report.json").read_text())["pluginReports"]
    assert [violation for report in reports for violation in report["violations"]] == []
