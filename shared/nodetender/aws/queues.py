"""Our three queues, and Karpenter's."""

import math
from collections.abc import Sequence
from datetime import datetime
from functools import partial

from nodetender.aws.clients import Aws, calling
from nodetender.core.model.requests import LONGEST_DELAY, FollowUp
from nodetender.deployment import Deployment
from nodetender.errors import Failure

_PER_CALL = 10


class Queues:
    def __init__(self, aws: Aws, deployment: Deployment) -> None:
        self._aws = aws
        self._deployment = deployment

    def send(self, follow_ups: Sequence[FollowUp], now: datetime) -> dict[int, Failure]:
        """Gives those that were not sent, by their position."""
        failed: dict[int, Failure] = {}
        for urgent, queue in (
            (True, self._deployment.warnings_queue),
            (False, self._deployment.changes_queue),
        ):
            entries = [
                {
                    "Id": str(at),
                    "MessageBody": one.request.to_json(),
                    "DelaySeconds": _delay_seconds(one, now),
                }
                for at, one in enumerate(follow_ups)
                if one.urgent is urgent
            ]
            for start in range(0, len(entries), _PER_CALL):
                batch = entries[start : start + _PER_CALL]
                try:
                    with calling("send follow-ups"):
                        reply = self._aws.client("sqs").send_message_batch(QueueUrl=queue, Entries=batch)
                    for entry in reply.get("Failed", ()):
                        failed[int(entry["Id"])] = Failure(f"could not send a follow-up: {entry['Code']}")
                except Failure as failure:
                    failed |= {int(str(entry["Id"])): failure for entry in batch}
        return failed

    def backlog(self) -> int:
        """About how many messages our two working queues hold, be they due, delayed or in flight."""
        names = [f"ApproximateNumberOfMessages{which}" for which in ("", "Delayed", "NotVisible")]
        with calling("count the queued messages"):
            read = partial(self._aws.client("sqs").get_queue_attributes, AttributeNames=names)
            queues = (self._deployment.warnings_queue, self._deployment.changes_queue)
            return sum(int(count) for url in queues for count in read(QueueUrl=url)["Attributes"].values())

    def dead_letter(self, body: str, cause: str, source_arn: str) -> None:
        attributes = {"ERROR_MESSAGE": ascii(cause)[1:-1], "SOURCE_QUEUE": source_arn or "unknown"}
        with calling("dead-letter a message"):
            self._aws.client("sqs").send_message(
                QueueUrl=self._deployment.dead_letter_queue,
                MessageBody=body or " ",  # SQS takes no empty body
                MessageAttributes={
                    k: {"DataType": "String", "StringValue": v} for k, v in attributes.items()
                },
            )

    def redeliver_in(self, seconds: int, source_arn: str, receipt: str) -> None:
        warnings, changes = self._deployment.warnings_queue, self._deployment.changes_queue
        queue = warnings if warnings.rpartition("/")[2] == source_arn.rpartition(":")[2] else changes
        with calling("set a message's back-off"):
            self._aws.client("sqs").change_message_visibility(
                QueueUrl=queue, ReceiptHandle=receipt, VisibilityTimeout=seconds
            )

    def forward(self, queue_arn: str, body: str) -> None:
        *_, region, account, name = queue_arn.split(":")
        with calling(f"forward a warning to {name}"):
            sqs = self._aws.client("sqs", region)
            sqs.send_message(QueueUrl=f"{sqs.meta.endpoint_url}/{account}/{name}", MessageBody=body)


def _delay_seconds(follow_up: FollowUp, now: datetime) -> int:
    return max(0, math.ceil(min(follow_up.at - now, LONGEST_DELAY).total_seconds()))
