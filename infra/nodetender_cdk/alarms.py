"""The alarms. Each description says what it means, what to do, and when it clears."""

from collections.abc import Sequence
from typing import cast

from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_cloudwatch_actions as actions
from aws_cdk import aws_sns as sns
from constructs import Construct

from nodetender import metrics
from nodetender_cdk.clusters import Clusters
from nodetender_cdk.functions import Functions
from nodetender_cdk.queues import Queues
from nodetender_cdk.rules import Rules
from nodetender_cdk.signals import MINUTE, Signals

_METRICS_PER_ALARM = 10  # CloudWatch's limit
# A new alarm looks back at minutes in which the stack was not there, or half made: no canary had come, and
# a rule may have fired before its queue admitted it.
WARM_UP_MINUTES = 10


class Alarms(Construct):
    def __init__(self, scope: Construct, id: str, signals: Signals, topic: sns.ITopic | None) -> None:
        super().__init__(scope, id)
        self.by_name: dict[str, cloudwatch.Alarm] = {}
        self._signals = signals
        self._topic = topic

    def watch_queues(self, queues: Queues) -> None:
        self._add(
            "DeadLetters",
            queues.dead_letters.metric_approximate_number_of_messages_visible(period=MINUTE),
            "An event was unreadable, undeliverable or failed too often. Run `nodetender doctor`, fix the "
            "cause, then purge the dead-letter queue or redrive it to the changes queue.",
            clears_once="the dead-letter queue is empty",
        )
        self._add(
            "OldWarning",
            queues.warnings.metric_approximate_age_of_oldest_message(period=MINUTE),
            "A warning or hook has waited for longer than a Spot notice lasts, so nodes may die undrained. "
            "Run `nodetender doctor`, and check the consumer's errors and throttles.",
            threshold=150,  # a follow-up may have been delayed by up to two minutes on purpose
            clears_once="the warnings queue has caught up",
        )
        # SQS leaves a message out of that age once it has been received three times.
        self._add(
            "MessagesFailing",
            self._signals.one(metrics.FAILED),
            "Messages keep failing and being retried, so a drain or a hook may be stuck. Search the log "
            'group for "message failed", and run `nodetender doctor`.',
            minutes=3,
        )
        self._add(
            "OldChange",
            queues.changes.metric_approximate_age_of_oldest_message(period=MINUTE),
            "The changes queue is half an hour behind. Check that its event source mapping is enabled. If "
            "other people's instances flood it, set `track_instances: true`.",
            threshold=1800,
            clears_once="the queue has caught up",
        )

    def watch_rules(self, rules: Rules) -> None:
        failed = [
            cloudwatch.Metric(
                namespace="AWS/Events",
                metric_name="FailedInvocations",
                dimensions_map={"RuleName": rule.ref},
                statistic="Sum",
            )
            for rule in (*rules.warnings, *rules.changes)
        ]
        for number, start in enumerate(range(0, len(failed), _METRICS_PER_ALARM), 1):
            self._add(
                f"FailedDeliveries{number}",
                _total(failed[start : start + _METRICS_PER_ALARM]),
                "EventBridge could not put an event in a queue. Check that the queue's policy and KMS key "
                "are as the stack made them. A dead letter's ERROR_MESSAGE attribute gives the cause.",
            )
        if rules.tracking:
            self._add(
                "TrackingOverflow",
                self._signals.one(metrics.TRACKING_OVERFLOW, "Maximum"),
                "The tracking rules cannot hold all instances, so every state change is delivered again. "
                "Nothing is lost. Turn `track_instances` off, or split the clusters over two stacks.",
                minutes=3,
            )

    def watch_functions(self, functions: Functions) -> None:
        both = (functions.consumer, functions.sweep)
        self._add(
            "FunctionErrors",
            _total([function.metric_errors() for function in both]),
            "The consumer or the sweep crashed or timed out. Messages are retried. Search the log group for "
            "ERROR and for timeouts, and run `nodetender doctor`.",
        )
        self._add(
            "FunctionThrottles",
            _total([function.metric_throttles() for function in both]),
            "Lambda had no concurrency left for the consumer or the sweep, which delays warnings. Raise the "
            "account's concurrency quota, or limit the function that uses it up.",
        )
        self._add(
            "HeartbeatMissing",
            self._signals.one(metrics.HEARTBEATS),
            "No canary has passed from its rule through the warnings queue to the consumer, so a real "
            "warning would not either. Run `nodetender doctor`; check that rule and mapping are enabled.",
            on_silence=True,
            clears_once="one gets through",
        )
        self._add(
            "SweepMissing",
            functions.sweep.metric_invocations(period=MINUTE),
            "The sweep is not running, so lost events and long waits are not picked up. Check that its "
            "schedule rule is enabled and that the function is not throttled.",
            on_silence=True,
            clears_once="a sweep has run",
        )
        self._add(
            "SweepHeldBack",
            self._signals.one(metrics.SWEEP_HELD_BACK, "Maximum"),
            "The sweep left Nodes alone for lack of evidence: too many seem gone at once, or AWS did not "
            "answer. Run `nodetender plan`, and delete by hand the Nodes whose instances are really gone.",
            minutes=3,
        )

    def watch_clusters(self, clusters: Clusters) -> None:
        self._add(
            "UncoveredNodes",
            self._signals.one(metrics.UNCOVERED_NODES, "Maximum"),
            "No event can be matched to some Nodes, so they die undrained: their provider ID names no "
            "instance in this account and Region. Run `nodetender doctor` for which they are, and the fix.",
            minutes=3,
            clears_once="each is covered, gone, or left alone on purpose",
        )
        # Urgent work goes on in its follow-ups when a write fails, so its messages never count as failed.
        self._add(
            "WritesFailing",
            self._signals.one(metrics.SIDE_EFFECTS_FAILED),
            "Writes keep failing: an urgent drain's, or heartbeats, Events or notifications. Search the log "
            'group for "side effect failed", and run `nodetender doctor`.',
            minutes=2,
        )
        self._add(
            "LongPause",
            self._signals.one(metrics.LONG_PAUSES, "Maximum"),
            "A cluster has been paused for a day, so its nodes are not drained. Run `nodetender doctor` to "
            "see who paused it and why, then `nodetender resume`.",
            clears_once="the cluster is resumed",
        )
        self._add(
            "DrainBlocked",
            self._signals.one(metrics.BLOCKED_DRAINS, "Maximum"),
            "A drain with no deadline is stuck, and holds a slot that other maintenance may need. Run "
            "`nodetender status` for the pod and its PDB, then make room for the pod, or relax the PDB.",
            minutes=3,
            clears_once="the pod has left, or the drain is called off",
        )
        if clusters.settings.replaces_drained:
            self._add(
                "ReplacementOverdue",
                self._signals.one(metrics.OVERDUE_REPLACEMENTS, "Maximum"),
                "A drained instance was ended 15 minutes ago, and its group is still short of a Ready Node. "
                'Search the log group for "replacement is overdue", and check that group\'s activities.',
                clears_once="the group has a Ready Node for all of its desired capacity",
            )
        for cluster in clusters.settings.clusters:
            name = clusters.real_name(cluster)
            self._add(
                f"Cluster:{cluster.name}",
                self._signals.one(metrics.CLUSTER_FAILURES, "Maximum", cluster=name),
                f"Cluster {name} is unreachable or refuses us, so its nodes are not drained. Run "
                "`nodetender doctor` for the cause, and `nodetender grant` if rights are missing.",
                minutes=3,
                clears_once="the functions get in again",
            )

    def _add(
        self,
        name: str,
        metric: cloudwatch.IMetric,
        description: str,
        *,
        threshold: int = 1,
        minutes: int = 1,
        on_silence: bool = False,
        clears_once: str = "the cause has ended",
    ) -> None:
        """Fires when the metric reaches the threshold in `minutes` of five, or `on_silence` in none."""
        compare, missing = cloudwatch.ComparisonOperator, cloudwatch.TreatMissingData
        self.by_name[name] = alarm = cloudwatch.Alarm(
            self,
            name,
            metric=metric,
            alarm_name=self._signals.alarm_name(name),
            alarm_description=f"{description} It clears within five minutes once {clears_once}.",
            threshold=threshold,
            evaluation_periods=5,
            datapoints_to_alarm=5 if on_silence else minutes,
            comparison_operator=(
                compare.LESS_THAN_THRESHOLD if on_silence else compare.GREATER_THAN_OR_EQUAL_TO_THRESHOLD
            ),
            treat_missing_data=missing.BREACHING if on_silence else missing.NOT_BREACHING,
        )
        resource = cast(cloudwatch.CfnAlarm, alarm.node.default_child)
        resource.warm_up_configuration = cloudwatch.CfnAlarm.WarmUpConfigurationProperty(
            warm_up_period_duration_in_minutes=WARM_UP_MINUTES,
            only_start_evaluating_after_warm_up_period_ends=True,
        )
        if self._topic:
            alarm.add_alarm_action(actions.SnsAction(self._topic))
            alarm.add_ok_action(actions.SnsAction(self._topic))


def _total(parts: Sequence[cloudwatch.IMetric]) -> cloudwatch.MathExpression:
    named = {f"m{number}": part for number, part in enumerate(parts)}
    return cloudwatch.MathExpression(expression=" + ".join(named), using_metrics=named, period=MINUTE)
