"""Notifications, on EventBridge, on SNS and in a chat."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from nodetender.aws.clients import Aws, calling
from nodetender.aws.webhook import Webhook
from nodetender.deployment import NOTIFICATION_SOURCE
from nodetender.errors import Failure
from nodetender.settings import Notifications

_PER_CALL = 10
_MOST_CHARACTERS = 3900  # of a text; ten of them fit one Slack message
_GOOD_RESULTS = ("drained", "gone", "undone", "claim-deleted")
_ATTRIBUTES = ("account", "region", "cluster", "node_pool", "capacity_type", "reason", "result")


@dataclass(frozen=True)
class Notification:
    detail_type: str
    detail: dict[str, Any]  # its `text` is the readable form

    @property
    def is_problem(self) -> bool:
        """Anything but a start, or an end at which no pod was held or deleted."""
        detail = self.detail
        if self.detail_type == "Disruption Finished":
            return detail["result"] not in _GOOD_RESULTS or bool(detail["blocked"] or detail["deleted"])
        return self.detail_type != "Disruption Started"


Batch = Sequence[Notification]


class Notifier:
    def __init__(self, aws: Aws, wanted: Notifications, account: str) -> None:
        self._aws, self._wanted, self._account = aws, wanted, account
        self._channels: list[Callable[[Batch], None]] = []
        if wanted.events:
            self._channels.append(self._put_events)
        if wanted.topic_arn:
            self._channels.append(self._publish)
        if wanted.webhook_secret:
            webhook = Webhook(aws, wanted.webhook_secret)
            # Several in one post, since Slack takes about one a second.
            self._channels.append(lambda batch: webhook.post("\n".join(one.detail["text"] for one in batch)))

    def send(self, notifications: Batch) -> list[Failure]:
        """Gives what went wrong, because a notification must never fail the work that it tells of."""
        told = [self._placed(one) for one in notifications if one.is_problem or self._wanted.only == "all"]
        batches = [told[start : start + _PER_CALL] for start in range(0, len(told), _PER_CALL)]

        def send_by(channel: Callable[[Batch], None]) -> list[Failure]:
            failures = []
            for batch in batches:
                try:
                    channel(batch)
                except Failure as failure:
                    failures.append(failure)
            return failures

        # Side by side, so that a channel that hangs silences no other.
        with ThreadPoolExecutor() as threads:
            return [failure for failures in threads.map(send_by, self._channels) for failure in failures]

    def _placed(self, one: Notification) -> Notification:
        """One channel often serves several accounts, each with a cluster named prod."""
        region = self._aws.region
        text = f"{one.detail['text'][:_MOST_CHARACTERS]} (account {self._account}, {region})"
        return Notification(
            one.detail_type, one.detail | {"account": self._account, "region": region, "text": text}
        )

    def _put_events(self, batch: Batch) -> None:
        entries = [
            {"Source": NOTIFICATION_SOURCE, "DetailType": one.detail_type, "Detail": json.dumps(one.detail)}
            for one in batch
        ]
        with calling("put notifications on the event bus"):
            if refused := self._aws.client("events").put_events(Entries=entries).get("FailedEntryCount"):
                raise Failure(f"EventBridge refused {refused} notifications")

    def _publish(self, batch: Batch) -> None:
        topic = str(self._wanted.topic_arn)
        entries = [
            {
                "Id": str(at),
                "Subject": f"nodetender: {one.detail_type}",
                "Message": one.detail["text"],
                "MessageAttributes": _attributes(one),
            }
            for at, one in enumerate(batch)
        ]
        with calling("publish notifications"):
            sns = self._aws.client("sns", topic.split(":")[3])
            if refused := sns.publish_batch(TopicArn=topic, PublishBatchRequestEntries=entries).get("Failed"):
                raise Failure(f"SNS refused {len(refused)} notifications: {refused[0]['Code']}")


def _attributes(one: Notification) -> dict[str, dict[str, str]]:
    """At most ten, or SNS drops the message for a queue that takes it raw. None may be empty."""
    values = {key: one.detail.get(key) for key in _ATTRIBUTES}
    values |= {"type": one.detail_type, "problem": str(one.is_problem).lower()}
    return {key: {"DataType": "String", "StringValue": value} for key, value in values.items() if value}
