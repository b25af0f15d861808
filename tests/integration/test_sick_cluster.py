"""Every pod is told in time, also while webhooks are down or slow and the API server sheds load."""

import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from nodetender.errors import Failure
from nodetender.kube.transport import WRITE_SECONDS
from nodetender_local import builders, events
from nodetender_local.waiting import wait_for
from tests.equipment.proxy import proxied, shed
from tests.equipment.webhooks import EVICTIONS, NODE_UPDATES, POD_DELETES, denial, down, webhook


class Delay:
    """Makes calls take this long on the world's clock. Calls that run side by side share the wait."""

    def __init__(self, world, seconds, evictions):
        self._world, self._length = world, timedelta(seconds=seconds)
        self._arrived, self._evictions, self._all_here = itertools.count(1), evictions, threading.Event()

    def a_call(self):
        self._world.skip_to(self._world.now() + self._length)

    def an_eviction(self):
        ends = self._world.now() + self._length
        if next(self._arrived) >= self._evictions:
            self._all_here.set()
        self._all_here.wait(5)  # for the others, unless they are waiting for this one
        self._world.skip_to(ends)


def seconds_until_told(world, pods, since):
    while not all(map(world.is_going, pods)) and world.now() < since + timedelta(seconds=120):
        world.wait(1)
    return (world.now() - since).total_seconds()


def test_with_a_node_webhook_down_the_claim_goes_at_once_and_every_pod_is_told_in_time(world):
    (plain, plain_node), (spot, claim, spot_node) = world.plain_node(), world.karpenter_node()
    free = [world.pod(node) for node in (plain_node, spot_node)]
    guarded = [world.guarded_pod(plain_node, "db"), world.guarded_pod(spot_node, "cache")]

    with webhook(world.cluster, down, NODE_UPDATES):
        warned = world.stop_clock()
        world.send(*(events.spot_warning(one.id, time=warned) for one in (plain, spot)))
        assert world.is_going(claim)
        world.wait(30)
        assert all(map(world.is_going, free))
        assert not any(map(world.is_going, guarded))
        world.wait(60)

    assert all(map(world.is_going, guarded))
    assert world.state_of(plain_node) == set()


def test_with_no_cordon_a_pod_that_lands_after_the_notice_is_told_only_at_its_last_call(world):
    instance, node = world.plain_node()

    with webhook(world.cluster, down, NODE_UPDATES):
        # The API server dates the pod by the real clock, in whole seconds.
        world.ahead = timedelta(seconds=-5)
        world.stop_clock()
        world.warn(instance)
        latecomer = world.pod(node)
        world.wait(60)
        assert not world.is_going(latecomer)
        world.wait(30)

    assert world.is_going(latecomer)


def test_a_node_webhook_that_fails_after_the_cordon_stops_neither_the_drain_nor_the_heartbeats(world):
    world.configure(policy={"hook_timeout": "5m"})
    instance, node = world.plain_node()
    free, guarded = world.pod(node), world.guarded_pod(node, "db")
    world.scale_in(instance, heartbeat_seconds=120)
    heartbeats = world.record_heartbeats()
    began = world.stop_clock()
    world.pump()
    assert "cordoned" in world.state_of(node)

    with webhook(world.cluster, down, NODE_UPDATES):
        world.wait(10)
        assert world.is_going(free)
        world.wait(290)
        assert world.is_going(guarded)
        assert longest_gap_seconds([began, *heartbeats, world.now()]) < 120
        world.wait(60)

    assert world.hook_of(instance).result == "CONTINUE"


def longest_gap_seconds(times):
    return max((later - earlier).total_seconds() for earlier, later in itertools.pairwise(times))


def test_thirty_pods_are_told_within_30_s_though_a_webhook_takes_5_s_over_each(world):
    instance, node = world.plain_node()
    pods, delay = [world.pod(node) for _ in range(30)], Delay(world, 5, evictions=30)

    with webhook(world.cluster, lambda _: delay.an_eviction() or down(_), EVICTIONS, fail_open=True):
        warned = world.stop_clock()
        world.warn(instance)

        assert seconds_until_told(world, pods, warned) <= 30


def test_thirty_pods_are_told_within_a_minute_though_every_call_takes_3_s(world):
    instance, node = world.plain_node()
    pods, delay = [world.pod(node) for _ in range(30)], Delay(world, 3, evictions=30)

    def slow(request):
        if "/eviction" in request.path:
            delay.an_eviction()
        # Nobody waits for an Event, so one that arrives late must not wind the clock under the next pass.
        elif not request.path.endswith("/events"):
            delay.a_call()

    with proxied(world.stack, "red", slow):
        warned = world.stop_clock()
        world.warn(instance)

        assert seconds_until_told(world, pods, warned) <= 60


def test_owners_that_are_slow_to_read_queue_up_for_no_later_pass_and_cost_no_replacement(world, apps):
    instance, _ = apps.node()
    pods = [pod for app in ("a", "b", "c") for pod in apps.run(app)]
    apps.node()
    lanes, warned, answers = world.consumer._lanes["red"], world.now(), threading.Event()
    lanes.reads = ThreadPoolExecutor(2)

    def is_an_owner(path):
        return "/replicasets/" in path

    def slow(cluster, method, path, send):
        if is_an_owner(path) and not answers.is_set():
            world.skip_to(warned + timedelta(seconds=19))  # as long as an invocation waits
            answers.wait(30)
        return send()

    world.around_request = slow
    world.warn(instance)
    answers.set()
    lanes.reads.shutdown()
    assert sum(is_an_owner(path) for _, _, path in world.requests) <= 2
    assert {apps.state_of(pod) for pod in pods} == {"owned"}

    lanes.renew()
    world.wait(10)
    assert {apps.state_of(pod) for pod in pods} == {"released"}


def test_a_container_lets_go_of_a_busy_clusters_threads_before_they_reach_lambdas_limit(world, monkeypatch):
    (busy, node), (later, later_node) = world.plain_node(), world.plain_node()
    for _ in range(5):
        world.pod(node)
    world.warn(busy)
    threads = set(world.consumer._lanes["red"].evictions._threads)
    monkeypatch.setattr("nodetender.consumer.run.MOST_IDLE_THREADS", 0)

    world.warn(later)

    assert threads
    wait_for(lambda: not any(thread.is_alive() for thread in threads), "the idle threads to end")
    assert "cordoned" in world.state_of(later_node)


def test_three_hundred_pods_are_told_within_45_s_though_one_call_in_ten_is_shed(world):
    instances, nodes = zip(*(world.plain_node() for _ in range(10)), strict=True)
    pods, calls = [world.pod(node) for node in nodes for _ in range(30)], itertools.count(1)

    with proxied(world.stack, "red", lambda request: next(calls) % 10 == 0 and shed()):
        warned = world.stop_clock()
        world.send(*(events.spot_warning(instance.id, time=warned) for instance in instances))

        assert seconds_until_told(world, pods, warned) <= 45


def test_a_pod_that_a_webhook_tells_to_retry_later_holds_up_none_of_the_other_nineteen(world):
    instance, node = world.plain_node()
    first, *others = (world.pod(node, f"web-{number:02}") for number in range(20))
    later = denial(429, "Too many requests", details={"retryAfterSeconds": 10})

    with webhook(world.cluster, lambda asked: later if asked["name"] == "web-00" else None, EVICTIONS):
        world.stop_clock()
        world.warn(instance)
        world.wait(2)

    assert all(map(world.is_going, others))
    assert not world.is_going(first)
    assert not world.failed


def test_pods_that_a_webhook_lets_nobody_remove_are_reported_as_refused_and_not_as_deleted(world):
    instance, node = world.plain_node()
    pods = [world.pod(node) for _ in range(5)]

    with webhook(world.cluster, lambda _: denial(message="backup running"), EVICTIONS, POD_DELETES):
        world.warn(instance)
        world.wait(200)

    [outcome] = world.logged("outcome")
    assert (outcome["result"], outcome["evicted"], list(outcome["deleted"])) == ("timed-out", 0, [])
    assert outcome["blocked"].keys() == {f"{world.namespace}/{pod['metadata']['name']}" for pod in pods}
    assert all("backup running" in cause for cause in outcome["blocked"].values())
    assert "5 deleted" not in outcome["text"]


def test_a_hook_gets_its_heartbeats_while_the_cluster_is_unreachable_for_twenty_minutes(world):
    instance, node = world.plain_node()
    pod = world.pod(node)
    world.scale_in(instance, heartbeat_seconds=300)
    heartbeats = world.record_heartbeats()

    with proxied(world.stack, "red", lambda request: proxy.hang(0)) as proxy:
        began = world.stop_clock()
        world.wait(20 * 60)
        assert longest_gap_seconds([began, *heartbeats, world.now()]) < 300
        assert not world.hook_of(instance).result
        proxy.trouble = lambda request: None
        world.wait(120)

    assert world.is_going(pod)
    assert world.hook_of(instance).result == "CONTINUE"
    assert not world.stack.dead_letters.peek()


def test_while_reds_writes_hang_blue_is_fenced_within_5_s_and_the_queue_does_not_grow(world, blue):
    in_red = [world.plain_node(ready=False) for _ in range(20)]
    in_blue, blue_node = world.plain_node(blue)
    for instance, _ in in_red:
        world.set_state(instance, "stopped")
    written_to_blue = []

    def reds_writes_hang(cluster, method, path, send):
        if method != "GET" and cluster == "red":
            times_out = world.now() + timedelta(seconds=WRITE_SECONDS)
            time.sleep(0.2)  # for the rest of its batch to begin
            world.skip_to(times_out)
            raise Failure("red: did not answer in time")
        if method != "GET":
            written_to_blue.append(world.now())
        return send()

    well, world.around_request = world.around_request, reds_writes_hang
    world.stop_clock()
    queued = []
    for _ in range(3):
        world.sweep()
        queued.append(len(world.queued()))
        world.wait(60)
    # This world has one container of the five. It tries red again now and then, and has just done so.
    world.skip(90)
    world.pump()
    world.skip(20)  # so that all of red's messages are due, and ahead of blue's
    stopped = world.now()
    world.change(in_blue, "stopped")

    assert "fenced" in world.state_of(blue_node, blue)
    assert written_to_blue[0] - stopped <= timedelta(seconds=5)
    assert max(queued) == queued[0] == 20
    world.around_request = well
    world.wait(120)
    assert all("fenced" in world.state_of(node) for _, node in in_red)


def test_a_node_that_is_deleted_and_registers_again_during_a_warning_is_cordoned_and_drained(world):
    for seconds_away in (0, 15):
        instance, node = world.plain_node()
        world.guarded_pod(node, f"db-{seconds_away}")
        world.warn(instance)
        world.wait(3)

        world.cluster.delete(node)
        world.wait(seconds_away)
        node = world.cluster.create(builders.node(instance))
        pod = world.pod(node)
        world.wait(20)

        assert "cordoned" in world.state_of(node)
        assert world.is_going(pod)


def test_a_webhooks_control_characters_reach_no_log_follow_up_or_notification(world):
    instance, node = world.plain_node()
    world.pod(node)

    with webhook(world.cluster, lambda _: denial(message="no\x1b[2J\x00\uffffway"), EVICTIONS, POD_DELETES):
        world.warn(instance)
        world.wait(10)
        follow_ups = [json.loads(message.body) for message in world.queued()]
        world.wait(190)

    [outcome] = world.logged("outcome")  # which has the keys of the notification
    assert "no [2J  way" in str(outcome["blocked"])
    written = json.dumps([follow_ups, world.lines], default=str)
    assert not [escape for escape in (r"\u001b", r"\u0000", r"\uffff") if escape in written]
