"""Alarms and the dashboard read what exists, and cover what can go wrong."""

import json
import re

import pytest

from nodetender import metrics
from tests.infra.templates import ACCOUNT, REGION

DEFINED = {metric.name: metric for metric in vars(metrics).values() if isinstance(metric, metrics.Metric)}
OF_AWS = {
    ("AWS/SQS", "ApproximateAgeOfOldestMessage"): "QueueName",
    ("AWS/SQS", "ApproximateNumberOfMessagesVisible"): "QueueName",
    ("AWS/Events", "FailedInvocations"): "RuleName",
    ("AWS/Lambda", "Errors"): "FunctionName",
    ("AWS/Lambda", "Invocations"): "FunctionName",
    ("AWS/Lambda", "Throttles"): "FunctionName",
}


def read_by_alarms(template):
    for alarm in template.all("CloudWatch::Alarm").values():
        parts = [query["MetricStat"]["Metric"] for query in alarm.get("Metrics", []) if "MetricStat" in query]
        for metric in parts or [alarm]:
            dimensions = {dimension["Name"]: dimension["Value"] for dimension in metric["Dimensions"]}
            yield metric["Namespace"], metric["MetricName"], dimensions


def widgets(template):
    return json.loads(template.one("CloudWatch::Dashboard")["DashboardBody"])["widgets"]


def read_by_widgets(template):
    for line in (line for widget in widgets(template) for line in widget["properties"].get("metrics", [])):
        match line:
            case [{"expression": search}]:
                pattern = r"""SEARCH\('\{(.+)\} MetricName="(\w+)" (\w+)="([\w-]+)"', '\w+', 60\)"""
                schema, name, key, value = re.fullmatch(pattern, search).groups()
                namespace, *keys = schema.split(",")
                yield namespace, name, dict.fromkeys(keys) | {key: value}
            case [namespace, name, *pairs, dict()]:
                yield namespace, name, dict(zip(pairs[::2], pairs[1::2], strict=True))
            case _:
                pytest.fail(f"unreadable line: {line}")


def alarmed_on(template, name, dimension):
    return {dimensions[dimension] for _, read, dimensions in read_by_alarms(template) if read == name}


@pytest.mark.parametrize("reader", [read_by_alarms, read_by_widgets])
def test_every_metric_that_is_read_is_defined_with_those_dimensions(full, reader):
    read = list(reader(full))

    assert len(read) > 10
    for namespace, name, dimensions in read:
        if namespace == metrics.NAMESPACE:
            assert set(dimensions) == {metrics.INSTALLATION, *DEFINED[name].dimensions}
            assert dimensions[metrics.INSTALLATION] == full.deployment().name
        else:
            assert list(dimensions) == [OF_AWS[namespace, name]]


def test_every_defined_metric_is_read(full):
    assert set(DEFINED) <= {name for _, name, _ in (*read_by_alarms(full), *read_by_widgets(full))}


def test_each_cluster_rule_and_function_is_watched(full):
    rules = {f"<{name}>" for name, rule in full.all("Events::Rule").items() if "EventPattern" in rule}
    functions = {f"<{name}>" for name in full.all("Lambda::Function")}

    assert alarmed_on(full, "ClusterFailures", "cluster") == {c.name for c in full.settings().clusters}
    assert alarmed_on(full, "FailedInvocations", "RuleName") == rules
    assert alarmed_on(full, "Errors", "FunctionName") == functions
    assert alarmed_on(full, "Throttles", "FunctionName") == functions


def test_a_message_that_keeps_failing_is_an_alarm_long_before_it_is_a_dead_letter(plain):
    # SQS leaves such a message out of ApproximateAgeOfOldestMessage.
    alarm = plain.one("CloudWatch::Alarm", "MessagesFailing")

    assert (alarm["MetricName"], alarm["Threshold"]) == (metrics.FAILED.name, 1)
    assert alarm["Period"] * alarm["DatapointsToAlarm"] <= 180


def test_silence_is_an_alarm_for_the_heartbeat_and_the_sweep_only(plain):
    on_silence = {
        alarm["MetricName"]: (alarm["ComparisonOperator"], alarm["Threshold"])
        for alarm in plain.all("CloudWatch::Alarm").values()
        if alarm["TreatMissingData"] != "notBreaching"
    }

    assert on_silence == dict.fromkeys(["Heartbeats", "Invocations"], ("LessThanThreshold", 1))


def test_every_alarm_says_what_to_do_and_when_it_clears_and_tells_the_topic_of_both(full):
    for alarm in full.all("CloudWatch::Alarm").values():
        assert re.search(r"\. (Run|Check|Search|Raise|Turn) ", alarm["AlarmDescription"])
        assert ". It clears " in alarm["AlarmDescription"]
        assert alarm["AlarmActions"] == alarm["OKActions"] == [f"arn:aws:sns:{REGION}:{ACCOUNT}:pager"]


def test_an_alarm_is_named_for_its_installation_and_its_meaning(plain):
    names = {alarm["AlarmName"] for alarm in plain.all("CloudWatch::Alarm").values()}

    assert {f"{plain.deployment().name}/{name}" for name in ("HeartbeatMissing", "Cluster:prod")} <= names


def test_no_alarm_of_a_first_deploy_looks_at_a_minute_before_the_consumer_ran(plain):
    resources = plain.raw["Resources"]

    for name, alarm in plain.all("CloudWatch::Alarm").items():
        warm_up = alarm["WarmUpConfiguration"]
        period = alarm.get("Period") or alarm["Metrics"][-1]["MetricStat"]["Period"]
        assert warm_up["OnlyStartEvaluatingAfterWarmUpPeriodEnds"]
        assert warm_up["WarmUpPeriodDurationInMinutes"] * 60 > period * alarm["EvaluationPeriods"]
        assert set(plain.all("Lambda::EventSourceMapping")) <= set(resources[name]["DependsOn"])


def test_the_dashboard_shows_every_alarm_and_the_latest_decisions(plain):
    shown = {widget["type"]: widget["properties"] for widget in widgets(plain)}

    assert set(shown["alarm"]["alarms"]) == {
        f"arn:aws:cloudwatch:{REGION}:{ACCOUNT}:alarm:{alarm['AlarmName']}"
        for alarm in plain.all("CloudWatch::Alarm").values()
    }
    assert f"SOURCE '<{plain.id('Logs::LogGroup')}>' | filter message = \"decision\"" in shown["log"]["query"]
