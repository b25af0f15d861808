"""The way from an event to the consumer."""

import json

import pytest
from moto.events.models import EventPattern

from nodetender import deployment
from tests.infra.templates import ACCOUNT, REGION, as_list


def queues_that_get(template, event):
    event = {"account": ACCOUNT, "region": REGION} | event
    return [
        target["Arn"]
        for rule in template.all("Events::Rule").values()
        if "EventPattern" in rule and rule["State"] == "ENABLED"
        if EventPattern.load(json.dumps(rule["EventPattern"])).matches_event(event)
        for target in as_list(rule["Targets"])
    ]


@pytest.mark.parametrize("stack", ["plain", "full"])
@pytest.mark.parametrize(
    ("source", "kind", "detail", "queue"),
    [
        ("aws.ec2", "EC2 Spot Instance Interruption Warning", {}, "Warnings"),
        ("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning", {}, "Warnings"),
        ("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", {}, "Warnings"),
        ("aws.ec2", "EC2 Instance State-change Notification", {"instance-id": "i-0a1b2c3d"}, "Changes"),
        ("aws.ec2", "EC2 Instance Rebalance Recommendation", {}, "Changes"),
        (
            "aws.health",
            "AWS Health Event",
            {"service": "EC2", "eventTypeCategory": "scheduledChange"},
            "Changes",
        ),
        ("aws.autoscaling", "EC2 Instance Launch Successful", {"Origin": "WarmPool"}, "Changes"),
        ("aws.autoscaling", "EC2 Instance Launch Successful", {"Origin": "EC2"}, None),
        ("aws.autoscaling", "EC2 Instance-launch Lifecycle Action", {}, "Changes"),
        ("aws.ec2", "Capacity Block Expiration Warning", {}, "Warnings"),
        ("aws.ec2", "Capacity Block Reservation Expiration Warning", {}, "Warnings"),
        ("aws.health", "AWS Health Event", {"service": "EC2", "eventTypeCategory": "issue"}, None),
        ("aws.health", "AWS Health Event", {"service": "RDS", "eventTypeCategory": "scheduledChange"}, None),
        ("an.application", "EC2 Spot Instance Interruption Warning", {}, None),
    ],
)
def test_an_event_reaches_its_queue_once_unless_it_was_forwarded(request, stack, source, kind, detail, queue):
    template = request.getfixturevalue(stack)

    event = {"source": source, "detail-type": kind, "detail": detail}

    reached = queues_that_get(template, event)

    assert reached == ([template.arn("SQS::Queue", queue)] if queue else [])
    assert queues_that_get(template, event | {"account": "444455556666"}) == []
    assert queues_that_get(template, event | {"region": "us-east-2"}) == []


def test_what_cannot_be_delivered_or_handled_becomes_a_dead_letter(full):
    dead_letters = full.arn("SQS::Queue", "DeadLetters")
    targets = [rule["Targets"][0] for rule in full.all("Events::Rule").values() if "EventPattern" in rule]

    assert {target["DeadLetterConfig"]["Arn"] for target in targets} == {dead_letters}
    for queue in ("Warnings", "Changes"):
        assert full.one("SQS::Queue", queue)["RedrivePolicy"] == {
            "deadLetterTargetArn": dead_letters,
            "maxReceiveCount": deployment.MAX_RECEIVES,
        }


def test_the_heartbeat_takes_a_warnings_path_unchanged(plain):
    rule = plain.one("Events::Rule", "Heartbeat")

    (target,) = rule["Targets"]
    assert rule["ScheduleExpression"] == "rate(1 minute)"
    assert target["Arn"] == plain.arn("SQS::Queue", "Warnings")
    assert not {"Input", "InputPath", "InputTransformer"} & set(target)


def test_mappings_settle_records_one_by_one_and_never_hold_a_warning_back(plain):
    warnings, changes = (plain.one("Lambda::EventSourceMapping", name) for name in ("Warnings", "Changes"))

    for mapping, queue in ((warnings, "Warnings"), (changes, "Changes")):
        assert mapping["EventSourceArn"] == plain.arn("SQS::Queue", queue)
        assert mapping["FunctionName"] == f"<{plain.id('Lambda::Function', 'Consumer')}>"
        assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
        assert mapping["BatchSize"] == 10
        assert "MaximumBatchingWindowInSeconds" not in mapping
    assert "ScalingConfig" not in warnings
    assert 2 <= changes["ScalingConfig"]["MaximumConcurrency"] < 10


def test_a_crash_does_not_outlast_a_warning_and_follow_ups_may_loop(plain):
    consumer = plain.one("Lambda::Function", "Consumer")

    assert consumer["RecursiveLoop"] == "Allow"
    for queue in ("Warnings", "Changes"):
        assert consumer["Timeout"] <= plain.one("SQS::Queue", queue)["VisibilityTimeout"] <= 30


def test_a_sweep_ends_before_the_next_and_is_not_retried(plain):
    schedule = plain.one("Events::Rule", "Sweep")

    assert schedule["ScheduleExpression"] == "rate(1 minute)"
    assert schedule["Targets"][0]["Arn"] == plain.arn("Lambda::Function", "Sweep")
    assert plain.one("Lambda::Function", "Sweep")["Timeout"] < 60
    assert plain.one("Lambda::EventInvokeConfig")["MaximumRetryAttempts"] == 0


def test_tracking_starts_by_matching_every_instance(full):
    rules = full.all("Events::Rule", "Tracking")

    first, *others = (rules[name.strip("<>")] for name in full.deployment("Sweep").tracking_rules)

    everything, nothing = (
        deployment.only_from(ACCOUNT, REGION, deployment.state_change_pattern(ids)) for ids in (None, [])
    )
    assert (first["State"], first["EventPattern"]) == ("ENABLED", everything)
    assert [(rule["State"], rule["EventPattern"]) for rule in others] == [("DISABLED", nothing)] * (
        deployment.TRACKING_RULES - 1
    )


def test_turning_tracking_off_replaces_the_rules_that_the_sweep_rewrote(plain, full):
    # CloudFormation would not notice the sweep's pattern in a rule that it kept.
    assert not set(full.all("Events::Rule", "Tracking")) & set(plain.all("Events::Rule"))
    assert plain.deployment("Sweep").tracking_rules == ()


@pytest.mark.parametrize("function", ["Consumer", "Sweep"])
def test_the_functions_are_told_their_queues(plain, function):
    told = plain.deployment(function)

    assert [told.warnings_queue, told.changes_queue, told.dead_letter_queue] == [
        f"<{plain.id('SQS::Queue', name)}>" for name in ("Warnings", "Changes", "DeadLetters")
    ]


def test_an_upgrade_keeps_the_queues_and_the_log(plain):
    # A new logical id would replace the resource, and lose what it holds.
    assert {*plain.all("SQS::Queue"), *plain.all("Logs::LogGroup")} == {
        "TenderQueuesWarnings658E44A3",
        "TenderQueuesChanges2A16EF18",
        "TenderQueuesDeadLettersBD1E35C3",
        "TenderFunctionsLogE65C6C51",
    }


def test_both_functions_write_one_log_that_outlives_the_stack(plain):
    name = plain.id("Logs::LogGroup")

    assert plain.raw["Resources"][name]["DeletionPolicy"] == "Retain"
    assert plain.one("Logs::LogGroup")["RetentionInDays"] == 90
    assert [f["LoggingConfig"] for f in plain.all("Lambda::Function").values()] == [
        {"LogGroup": f"<{name}>"}
    ] * 2
