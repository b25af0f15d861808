"""What operators see: Kubernetes Events, the decision log and metrics."""

from datetime import timedelta

from nodetender import __version__, metrics
from nodetender.errors import Failure
from nodetender_local import builders, events
from tests.integration.world import MARK


def test_events_on_the_node_and_the_claim_use_karpenters_reasons_once(world):
    instance, claim, node = world.karpenter_node()
    warning = events.spot_warning(instance.id)

    world.send(warning)
    world.send(warning)
    world.wait(5)

    assert world.event_reasons(claim) == ["SpotInterrupted", "TerminatingOnInterruption"]
    assert world.event_reasons(node) == [
        "Cordoned",
        "Drained",
        "SpotInterrupted",
        "TerminatingOnInterruption",
    ]


def test_a_claim_with_no_node_gets_its_events_too(world):
    instance = world.instance()
    claim = world.cluster.create(builders.node_claim(instance))

    world.warn(instance)
    world.wait(5)

    assert world.event_reasons(claim) == ["SpotInterrupted", "TerminatingOnInterruption"]


def test_a_node_with_the_longest_name_gets_its_events(world):
    instance, node = world.plain_node(name=".".join(["a" * 49] * 5))

    world.change(instance, "stopped")

    assert world.event_reasons(node) == ["Cordoned", "Fenced", "InstanceStopping"]


def test_an_event_that_fails_to_post_fails_nothing(world):
    instance, node = world.plain_node()

    def refuse_events(cluster, method, path, send):
        if path.endswith("/events"):
            raise Failure("red: broke the connection")
        return send()

    world.around_request = refuse_events
    world.change(instance, "terminated")
    world.wait(5)

    assert world.state_of(node) is None
    assert not world.failed
    assert world.count("SideEffectsFailed")


def test_a_decision_is_logged_with_every_documented_key(world):
    instance, node = world.plain_node()
    event = events.state_change(instance.id, "stopping")
    world.set_state(instance, "stopping")

    world.send(event)

    [line] = world.logged("decision")
    name = node["metadata"]["name"]
    assert {key: line[key] for key in ("event_id", "instance", "cluster", "node", "evidence", "outcome")} == {
        "event_id": event["id"],
        "instance": instance.id,
        "cluster": "red",
        "node": name,
        "evidence": "EC2 says stopping",
        "outcome": "done",
    }
    assert (line["rule"], line["actions"]) == ("stopping/plain", [f"cordon, exclude Node {name}"])
    assert world.consumer.telemetry.log.get_current_keys()["version"] == __version__


def test_doing_nothing_is_a_decision_with_a_reason(world):
    instance, _ = world.plain_node()

    world.change(instance, "running")

    [line] = world.logged("decision")
    assert (line["outcome"], line["actions"]) == ("nothing", [])
    assert line["why"]


def test_a_disruption_is_counted_once_by_cluster_reason_pool_and_capacity_type(world):
    instance, _, _ = world.karpenter_node(pool="web")

    world.send(events.spot_warning(instance.id, time=world.now() - timedelta(seconds=4)))
    world.wait(20)
    world.change(instance, "terminated")

    assert world.count("Disruptions") == 1
    assert (
        world.count("Disruptions", cluster="red", reason="spot", node_pool="web", capacity_type="spot") == 1
    )
    assert world.count("TimeToAction") >= 4000
    assert instance.id not in str(world.metrics)


def test_the_heartbeat_reaches_each_cluster_and_names_the_one_that_fails(world):
    def blue_is_down(cluster, method, path, send):
        if cluster == "blue":
            raise Failure("blue: accepts no connection")
        return send()

    world.around_request = blue_is_down
    world.stack.heartbeat_schedule.fire()
    world.pump()

    assert [world.count("ClusterFailures", cluster=name) for name in ("red", "blue")] == [0, 1]
    assert world.count("Heartbeats") == 1
    assert not world.queued()


def emitted(world):
    directives = (line["_aws"]["CloudWatchMetrics"][0] for line in world.metrics)
    return {
        (one["Namespace"], metric["Name"], metric["Unit"], frozenset(one["Dimensions"][0]))
        for one in directives
        for metric in one["Metrics"]
    }


def as_defined(*chosen):
    return {
        (metrics.NAMESPACE, one.name, one.unit, frozenset({metrics.INSTALLATION, *one.dimensions}))
        for one in chosen
    }


def test_every_metric_that_alarms_and_widgets_can_read_is_really_emitted(world):
    world.configure(overrides=[{"match": {"try": "yes"}, "policy": {"mode": "dry-run"}}])
    world.around_request = lambda cluster, method, path, send: _fail() if path.endswith("/events") else send()
    world.stack.warnings.queue.send("unreadable")
    world.stack.heartbeat_schedule.fire()
    for options in ({}, {"labels": {"try": "yes"}}, {"annotations": {MARK: "?"}}):
        world.warn(world.plain_node(**options)[0])
    world.warn(builders.Instance())
    world.wait(7)
    world.sweep()

    defined = [one for one in vars(metrics).values() if isinstance(one, metrics.Metric)]
    defined.remove(metrics.TRACKING_OVERFLOW)  # needs `track_instances`, and is checked with it
    # These are emitted only while there is such trouble, and are checked with it.
    for metric in (
        metrics.UNCOVERED_NODES,
        metrics.LONG_PAUSES,
        metrics.BLOCKED_DRAINS,
        metrics.OVERDUE_REPLACEMENTS,
    ):
        defined.remove(metric)
    assert emitted(world) == as_defined(*defined)
    assert {line["service"] for line in world.metrics} == {world.stack.outputs["InstallationName"]}


def _fail():
    raise Failure("red: broke the connection")
