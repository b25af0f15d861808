"""Every metric, defined once for the code that emits it and the alarms and widgets that read it."""

from dataclasses import dataclass

NAMESPACE = "nodetender"
INSTALLATION = "service"  # the dimension that every metric has, besides its own


@dataclass(frozen=True)
class Metric:
    name: str
    dimensions: tuple[str, ...] = ()
    unit: str = "Count"


RECEIVED = Metric("MessagesReceived", ("kind",))
SETTLED = Metric("MessagesSettled")
FOREIGN = Metric("MessagesForeign")
FAILED = Metric("MessagesFailed")
UNREADABLE = Metric("MessagesUnreadable")
TIME_TO_ACTION = Metric("TimeToAction", unit="Milliseconds")  # from an event to its cordon or delete
DISRUPTIONS = Metric("Disruptions", ("cluster", "reason", "node_pool", "capacity_type"))
DRY_RUNS = Metric("DryRuns", ("cluster", "reason"))
OUTCOMES = Metric("Outcomes", ("cluster", "node_pool", "outcome"))
DAMAGED_MARKS = Metric("DamagedMarks")
SIDE_EFFECTS_FAILED = Metric("SideEffectsFailed")  # calls whose failure fails no message
HEARTBEATS = Metric("Heartbeats")
CLUSTER_FAILURES = Metric("ClusterFailures", ("cluster",))  # 0 or 1 from each canary and each sweep
SWEEP_NOTICES = Metric("SweepNotices")
SWEEP_HELD_BACK = Metric("SweepHeldBack")  # Nodes and AWS look-ups that a sweep could not vouch for
TRACKING_OVERFLOW = Metric("TrackingOverflow")
# These are sent only while there are any, since a metric costs only in the hours in which it has data.
UNCOVERED_NODES = Metric("UncoveredNodes")
LONG_PAUSES = Metric("LongPauses")
BLOCKED_DRAINS = Metric("BlockedDrains")
OVERDUE_REPLACEMENTS = Metric("OverdueReplacements")
