"""One SQS batch: parse each message, reconcile each instance side by side, and settle each record."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType
from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord

from nodetender import metrics
from nodetender.aws.capacity_blocks import CapacityBlocks
from nodetender.aws.ec2 import Ec2
from nodetender.aws.notifier import Notifier
from nodetender.aws.queues import Queues
from nodetender.clock import wait_until
from nodetender.consumer import report
from nodetender.consumer.batch import Batch
from nodetender.consumer.heartbeat_timeouts import HeartbeatTimeouts
from nodetender.consumer.lanes import Lanes
from nodetender.consumer.reconcile import Reconciler
from nodetender.core.events import CANARY, Parsed, Scope, Unreadable, parse
from nodetender.core.hand_on import longest_back_off_seconds
from nodetender.core.model.requests import FollowUp, Request, Work
from nodetender.core.model.result import Result
from nodetender.deployment import Deployment, back_off_seconds
from nodetender.errors import Failure
from nodetender.locate.fleet import Fleet, LiveCluster
from nodetender.locate.instance_cache import InstanceCache
from nodetender.telemetry import Telemetry

SETTLING_SECONDS = 5  # kept back from the function's time, for sending follow-ups and settling
FLUSH_SECONDS = 0.25  # the longest that a slow instance holds up another's follow-up
FORWARD_SECONDS = 0.25  # the longest that a forward holds up its NodeClaim's delete
STORM = 5  # instances in one batch
# Lambda allows 1,024 threads, and as many sockets. Each busy cluster can leave 176 threads behind.
MOST_IDLE_THREADS = 400

Failures = dict[str, BaseException]  # by message id


class _Pressing(Failure):
    """Its back-off is cut short, because the work is moving or has a deadline."""

    def __init__(self, cause: Failure, within_seconds: int) -> None:
        super().__init__(str(cause), retry_after_seconds=cause.retry_after_seconds)
        self.within_seconds = within_seconds


@dataclass(frozen=True)
class Message:
    id: str
    body: str
    sent: datetime
    source_arn: str
    receipt: str
    receives: int

    @classmethod
    def of(cls, record: dict[str, Any]) -> "Message":
        attributes = record.get("attributes", {})
        return cls(
            id=record["messageId"],
            body=record["body"],
            sent=datetime.fromtimestamp(int(attributes["SentTimestamp"]) / 1000, UTC),
            source_arn=record["eventSourceARN"],
            receipt=record["receiptHandle"],
            receives=int(attributes["ApproximateReceiveCount"]),
        )


class Consumer:
    def __init__(self, fleet: Fleet, deployment: Deployment) -> None:
        self.fleet, self.telemetry, self.now = fleet, Telemetry(deployment.name), fleet.now
        self._queues = Queues(fleet.aws, deployment)
        self._notifier = Notifier(fleet.aws, fleet.settings.notifications, deployment.account)
        self._scope = Scope(fleet.aws.region, fleet.settings.hook_names, fleet.settings.launch_hook_names)
        self._workers = ThreadPoolExecutor(32)
        self._callers = ThreadPoolExecutor(16)  # apart from the workers, which wait for them
        self._lanes = {name: Lanes() for name in fleet.clusters}
        self._heartbeat_timeouts = HeartbeatTimeouts(fleet, self._callers)

    def consume(self, records: list[dict[str, Any]], seconds_left: float) -> PartialItemFailureResponse:
        messages = {record["messageId"]: Message.of(record) for record in records}
        if threading.active_count() > MOST_IDLE_THREADS:
            self._let_go_of_threads_and_connections()
        try:
            failures = self._reconcile_all(
                messages, self.now() + timedelta(seconds=seconds_left - SETTLING_SECONDS)
            )
            backing_off = [
                self._callers.submit(self._back_off, messages[id], why) for id, why in failures.items()
            ]
            wait_until(self.now() + timedelta(seconds=SETTLING_SECONDS / 2), backing_off, self.now)
            self.telemetry.count(metrics.FAILED, value=len(failures))
            self.telemetry.count(metrics.SETTLED, value=len(messages) - len(failures))
        finally:
            self.telemetry.flush()

        def settle(record: SQSRecord) -> None:
            if record.message_id in failures:
                raise Failure(str(failures[record.message_id]))

        processor = BatchProcessor(EventType.SQS, raise_on_entire_batch_failure=False)
        with processor(records, settle):
            processor.process()
        return processor.response()

    def _let_go_of_threads_and_connections(self) -> None:
        for name, lanes in self._lanes.items():
            lanes.renew()
            self.fleet.clusters[name].api.close_idle_connections()

    def _reconcile_all(self, messages: dict[str, Message], stop_at: datetime) -> Failures:
        requests: dict[str, dict[str, Request]] = defaultdict(dict)
        bodies: dict[str, str] = {}
        jobs: dict[Future[Any], list[str]] = {}
        others: list[tuple[Message, Parsed]] = []
        for message in messages.values():
            try:
                parsed = parse(message.body, self._scope, message.sent)
            except Unreadable as unreadable:
                jobs[self._workers.submit(self._dead_letter, message, str(unreadable))] = [message.id]
                continue
            self.telemetry.count(metrics.RECEIVED, parsed.kind)
            bodies[parsed.event_id] = message.body
            if len(parsed.requests) == 1 and parsed.requests[0].cluster in (None, *self.fleet.clusters):
                requests[parsed.requests[0].instance_id][message.id] = parsed.requests[0]
            else:
                others.append((message, parsed))

        instances = InstanceCache(
            Ec2(self.fleet.aws), list(requests), self._callers, self.fleet.ended, self.now
        )
        batch = Batch(
            self.fleet,
            self.telemetry,
            instances,
            partial(self._forward, bodies),
            self.now,
            stop_at,
            self._lanes,
            self._heartbeat_timeouts,
        )
        for message, parsed in others:
            jobs[self._workers.submit(self._other, batch, message, parsed)] = [message.id]
        for of_instance in requests.values():
            since = max(request.since or messages[id].sent for id, request in of_instance.items())
            work = Work(of_instance, is_alone=len(requests) == 1, in_storm=len(requests) >= STORM)
            jobs[self._workers.submit(self._reconcile, batch, work, min(since, self.now()))] = list(
                of_instance
            )

        return self._see_through(batch, jobs, requests)

    def _reconcile(self, batch: Batch, work: Work, since: datetime) -> Failures:
        reconciler = Reconciler(batch, work, since)
        failures = reconciler.run()
        within = (
            1
            if reconciler.made_progress
            else longest_back_off_seconds(work, self.now())
            if failures
            else None
        )
        return {id: _Pressing(why, within) if within else why for id, why in failures.items()}

    def _see_through(
        self, batch: Batch, jobs: dict[Future[Any], list[str]], requests: dict[str, dict[str, Request]]
    ) -> Failures:
        """Sends follow-ups as they come, until every job is done or the time is up."""
        failures: Failures = {}
        running = set(jobs)
        while (running := wait(running, timeout=FLUSH_SECONDS).not_done) and self.now() < batch.stop_at:
            failures |= self._send_follow_ups(batch, requests)
        telling = [self._callers.submit(self._notify, batch)] if batch.notifications else []
        failures |= self._send_follow_ups(batch, requests)
        for job, ids in jobs.items():
            failures |= self._failures_of(job, ids, in_time=job not in running)
        if not wait_until(self.now() + timedelta(seconds=SETTLING_SECONDS / 4), telling, self.now):
            self.telemetry.side_effect_failed(Failure("notifications are slow, and may be late or lost"))
        return failures

    def _send_follow_ups(self, batch: Batch, requests: dict[str, dict[str, Request]]) -> Failures:
        failures: Failures = {}
        follow_ups = [batch.follow_ups.get() for _ in range(batch.follow_ups.qsize())]
        for at, failure in self._queues.send(follow_ups, self.now()).items():
            failures |= dict.fromkeys(requests[follow_ups[at].request.instance_id], failure)
            self.telemetry.log.warning("message failed", extra={"error": str(failure)})
        return failures

    def _failures_of(self, job: Future[Any], ids: list[str], *, in_time: bool) -> Failures:
        error = job.exception() if in_time else Failure("the invocation ran out of time")
        if not error:
            return job.result() or {}
        # Even a fault of our own fails only its own messages.
        trace = None if isinstance(error, Failure) else error
        self.telemetry.log.error(
            "message failed", exc_info=trace, extra={"message_ids": ids, "error": str(error)}
        )
        return dict.fromkeys(ids, error)

    def _other(self, batch: Batch, message: Message, parsed: Parsed) -> None:
        if parsed.kind == CANARY:
            self._canary()
        elif requests := self._in_the_block(parsed):
            self._send_apart(requests, message, urgent=True)
        elif len(parsed.requests) > 1:
            self._send_apart(parsed.requests, message, urgent=False)
        elif parsed.requests:
            work, why = Work({message.id: parsed.requests[0]}), "its cluster has left the settings"
            report.Reporter(batch, work).log(None, Result(why), "nothing")
        else:
            report.log_passed_over(self.telemetry, parsed)

    def _in_the_block(self, parsed: Parsed) -> list[Request]:
        """Empty if the event is not a Capacity Block's warning, or the block has been extended."""
        if not parsed.capacity_block:
            return []
        found = CapacityBlocks(self.fleet.aws).warnings(
            self.now().replace(microsecond=0), parsed.capacity_block
        )
        return [Request.about(id, notices=(notice,)) for id, notice in found.items()]

    def _send_apart(self, requests: Sequence[Request], message: Message, *, urgent: bool) -> None:
        """One event can concern hundreds of instances. Apart, each succeeds or fails by itself."""
        apart = [FollowUp(request, self.now(), urgent).carrying(since=message.sent) for request in requests]
        for failure in self._queues.send(apart, self.now()).values():
            raise failure

    def _canary(self) -> None:
        def probe(cluster: LiveCluster) -> None:
            cluster.lease(fresh=True)
            cluster.api.node_count()

        for cluster, problem in self.fleet.ask(list(self.fleet.clusters.values()), probe):
            self.telemetry.count(metrics.CLUSTER_FAILURES, cluster.name, value=int(bool(problem)))
            line = {"cluster": cluster.name, "error": problem and str(problem)}
            (self.telemetry.log.warning if problem else self.telemetry.log.info)("heartbeat", extra=line)
        self.telemetry.count(metrics.HEARTBEATS)

    def _dead_letter(self, message: Message, cause: str) -> None:
        self.telemetry.count(metrics.RECEIVED, "unreadable")
        self._queues.dead_letter(message.body, cause, message.source_arn)
        self.telemetry.count(metrics.UNREADABLE)
        self.telemetry.log.error("unreadable message", extra={"message_ids": [message.id], "error": cause})

    def _forward(self, bodies: dict[str, str], queue_arn: str, event_id: str) -> bool:
        def send() -> None:
            try:
                self._queues.forward(queue_arn, bodies[event_id])
            except Failure as failure:
                self.telemetry.side_effect_failed(failure)

        if event_id not in bodies:  # a warning that waited in a follow-up no longer has its event
            return False
        wait_until(self.now() + timedelta(seconds=FORWARD_SECONDS), [self._callers.submit(send)], self.now)
        return True

    def _notify(self, batch: Batch) -> None:
        for failure in self._notifier.send(batch.notifications):
            self.telemetry.side_effect_failed(failure)

    def _back_off(self, message: Message, failure: BaseException) -> None:
        asked = failure.retry_after_seconds if isinstance(failure, Failure) else 0
        # If this fails, the queue's own visibility timeout brings the message back.
        with suppress(Failure):
            seconds = max(back_off_seconds(message.receives), asked)
            seconds = min(seconds, failure.within_seconds) if isinstance(failure, _Pressing) else seconds
            self._queues.redeliver_in(seconds, message.source_arn, message.receipt)
