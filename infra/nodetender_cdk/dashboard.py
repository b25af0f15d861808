"""One page: what came in, what was done about it, and whether the path is healthy."""

from collections.abc import Iterable

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from constructs import Construct

from nodetender import metrics
from nodetender_cdk.functions import Functions
from nodetender_cdk.queues import Queues
from nodetender_cdk.signals import MINUTE, Signals

_WIDTH = 24
_ALARMS_PER_WIDGET = 100  # CloudWatch's limit


def dashboard(
    scope: Construct,
    signals: Signals,
    queues: Queues,
    functions: Functions,
    alarm_names: Iterable[str],
) -> cloudwatch.Dashboard:
    one, each = signals.one, signals.each
    working = {"warnings": queues.warnings, "changes": queues.changes}
    # By name, so that the dashboard waits for no alarm. moto, which knows none, can then make the stack.
    alarms = [
        cloudwatch.Alarm.from_alarm_name(scope, f"Shown{name}", signals.alarm_name(name))
        for name in alarm_names
    ]
    status = [
        cloudwatch.AlarmStatusWidget(
            title="Alarms",
            alarms=alarms[start : start + _ALARMS_PER_WIDGET],
            sort_by=cloudwatch.AlarmStatusWidgetSortBy.STATE_UPDATED_TIMESTAMP,
            width=_WIDTH,
        )
        for start in range(0, len(alarms), _ALARMS_PER_WIDGET)
    ]
    arrivals = [
        _graph("Events by kind", each(metrics.RECEIVED)),
        _graph(
            "Messages",
            one(metrics.SETTLED, label="settled"),
            one(metrics.FOREIGN, label="foreign"),
            one(metrics.FAILED, label="failed"),
            one(metrics.UNREADABLE, label="unreadable"),
        ),
        _graph(
            "Time from event to cordon (ms)", *(one(metrics.TIME_TO_ACTION, p, p) for p in ("p50", "p99"))
        ),
    ]
    results = [
        _graph("Disruptions by cluster, reason and node pool", each(metrics.DISRUPTIONS)),
        _graph("Outcomes by cluster and node pool", each(metrics.OUTCOMES)),
        _graph("Dry runs by cluster and reason", each(metrics.DRY_RUNS)),
    ]
    backlog = [
        _graph(
            "Oldest message (s)",
            *(q.metric_approximate_age_of_oldest_message(label=n, period=MINUTE) for n, q in working.items()),
        ),
        _graph(
            "Queue depth",
            *(
                queue.metric_approximate_number_of_messages_visible(label=name, period=MINUTE)
                for name, queue in working.items()
            ),
        ),
        _graph(
            "Dead letters", queues.dead_letters.metric_approximate_number_of_messages_visible(period=MINUTE)
        ),
    ]
    health = [
        _graph("Clusters that failed to answer", each(metrics.CLUSTER_FAILURES, "Maximum")),
        _graph(
            "Heartbeat and sweep",
            one(metrics.HEARTBEATS, label="heartbeats"),
            one(metrics.SWEEP_NOTICES, label="found by the sweep"),
            one(metrics.SWEEP_HELD_BACK, label="held back"),
        ),
        _graph(
            "Faults",
            functions.consumer.metric_errors(label="consumer errors", period=MINUTE),
            functions.sweep.metric_errors(label="sweep errors", period=MINUTE),
            one(metrics.DAMAGED_MARKS, label="damaged annotations"),
            one(metrics.SIDE_EFFECTS_FAILED, label="Events, notifications or forwards lost"),
        ),
    ]
    decisions = cloudwatch.LogQueryWidget(
        title="Latest decisions",
        log_group_names=[functions.log_group.log_group_name],
        query_lines=[
            'filter message = "decision"',
            "fields @timestamp, cluster, node, instance, rule, why, outcome, mode",
            "sort @timestamp desc",
            "limit 100",
        ],
        width=_WIDTH,
        height=9,
    )
    return cloudwatch.Dashboard(
        scope,
        "Dashboard",
        default_interval=Duration.hours(3),
        widgets=[status, arrivals, results, backlog, health, [decisions]],
    )


def _graph(title: str, *lines: cloudwatch.IMetric) -> cloudwatch.GraphWidget:
    axis = cloudwatch.YAxisProps(min=0, show_units=False)
    return cloudwatch.GraphWidget(title=title, left=list(lines), left_y_axis=axis, width=_WIDTH // 3)
