"""The largest installation fits AWS's limits, which otherwise show only in a failed deploy."""

import json
import re

import pytest

from nodetender.settings.model import MAX_CLUSTERS
from tests.infra.templates import ACCOUNT, REGION

LONGEST_ARN = f"arn:aws:events:{REGION}:{ACCOUNT}:rule/{'x' * 64}"


def size(value, reference=LONGEST_ARN):
    return len(re.sub(r"<[\w.]+>", reference, json.dumps(value, separators=(",", ":"))))


def test_the_template_fits_cloudformation(fleet):
    assert len(fleet.all("EKS::AccessEntry")) == 2 * MAX_CLUSTERS
    assert len(fleet.raw["Resources"]) <= 500
    assert fleet.path.stat().st_size <= 1_000_000


def test_queue_policies_fit_sqs(fleet):
    for policy in fleet.all("SQS::QueuePolicy").values():
        statements = policy["PolicyDocument"]["Statement"]
        assert size(policy["PolicyDocument"]) <= 8192
        assert len(statements) <= 20
        assert sum(len(statement["Condition"]) for statement in statements) <= 10


@pytest.mark.parametrize("role", ["Consumer", "Sweep"])
def test_a_roles_policies_fit_iam_and_leave_no_cluster_out(fleet, role):
    inline = [size(document) for kind, document in fleet.policies(role) if kind == "IAM::Policy"]
    managed = [size(document) for kind, document in fleet.policies(role) if kind == "IAM::ManagedPolicy"]

    assert sum(inline) <= 10_240
    assert len(managed) <= 10
    assert max(managed) <= 6144
    assert sum(action == "eks:DescribeCluster" for action, _ in fleet.rights(role)) == MAX_CLUSTERS


def test_the_functions_wait_for_every_policy(fleet):
    waited_for = {
        name
        for function in fleet.all("Lambda::Function")
        for name in fleet.raw["Resources"][function]["DependsOn"]
    }

    assert {*fleet.all("IAM::Policy"), *fleet.all("IAM::ManagedPolicy")} <= waited_for


def test_the_environment_fits_lambda(fleet):
    assert size(fleet.one("Lambda::Function", "Sweep")["Environment"]["Variables"]) <= 4096


def test_alarms_and_widgets_fit_cloudwatch(fleet):
    widgets = json.loads(fleet.one("CloudWatch::Dashboard")["DashboardBody"])["widgets"]

    assert max(len(widget["properties"].get("alarms", [])) for widget in widgets) <= 100
    for alarm in fleet.all("CloudWatch::Alarm").values():
        assert sum("MetricStat" in query for query in alarm.get("Metrics", [])) <= 10
        assert len(alarm["AlarmName"]) <= 255
        assert len(alarm["AlarmDescription"]) <= 1024
