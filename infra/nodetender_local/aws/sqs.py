"""Standard queues whose cost per message does not grow with the backlog, as moto's does."""

import copy
import heapq
import itertools
import time
import uuid
from collections.abc import Callable
from typing import Any, cast

from moto.sqs import models
from moto.sqs.exceptions import InvalidParameterValue, ReceiptHandleIsInvalid
from moto.sqs.models import Message

from nodetender.clock import utc_now


class Queue(models.Queue):
    visibility_timeout: int
    delay_seconds: int

    def __init__(self, *args: Any, **attributes: Any) -> None:
        super().__init__(*args, **attributes)
        self._held: dict[str, Message] = {}
        self._due: list[tuple[float, int, Message]] = []  # a heap; an entry whose time has moved is dead
        self._order = itertools.count()
        self.clock: Callable[[], float] = time.time  # that delays and visibility timeouts go by
        self.now = utc_now  # that dates the messages

    def send(self, body: str, delay_seconds: int = 0, attributes: dict[str, Any] | None = None) -> Message:
        message = Message(str(uuid.uuid4()), body)
        message.message_attributes = attributes or {}
        message.mark_sent(delay_seconds)
        message.sent_timestamp = int(self.now().timestamp() * 1000)  # type: ignore[assignment]
        self.add_message(message)
        return message

    def peek(self) -> list[Message]:
        """Every message, also the delayed and those in flight. `visible_at` is in epoch milliseconds."""
        with self._messages_lock:
            return list(self._held.values())

    def hurry(self) -> None:
        """Ends every delay and visibility timeout now."""
        with self._messages_lock:
            for message in sorted(self._held.values(), key=lambda message: message.visible_at):
                message.delayed_until = 0
                self._hide(message, 0)

    def purge(self) -> None:
        with self._messages_lock:
            self._held.clear()
            self._due.clear()

    def add_message(self, message: Message) -> None:
        with self._messages_lock:
            self._held[message.id] = message
            self._hide(message, max(0, message.delayed_until / 1000 - time.time()))

    def receive(self, count: int, wait_seconds: float = 0, hide_seconds: int | None = None) -> list[Message]:
        deadline = time.time() + wait_seconds
        with self._messages_lock:
            while not (found := self._take(count)) and (left := deadline - time.time()) > 0:
                next_due = self._due[0][0] / 1000 - self.clock() if self._due else left
                self._messages_lock.wait(min(left, next_due))
            for message in found:
                message.approximate_receive_count += 1
                if not message.approximate_first_receive_timestamp:
                    message.approximate_first_receive_timestamp = int(time.time() * 1000)
                message.receipt_handle = f"{message.id}/{message.approximate_receive_count}"
                self._hide(message, self.visibility_timeout if hide_seconds is None else hide_seconds)
            return found

    def change_visibility(self, receipt_handle: str, seconds: int) -> None:
        with self._messages_lock:
            message = self._held.get(_id_in(receipt_handle))
            if not message:
                raise InvalidParameterValue(
                    f"Value {receipt_handle} for parameter ReceiptHandle is invalid. "
                    "Reason: Message does not exist or is not available for visibility timeout change."
                )
            self._hide(message, seconds)

    def delete_message(self, receipt_handle: str) -> None:
        with self._messages_lock:
            self._held.pop(_id_in(receipt_handle), None)

    @property
    def attributes(self) -> dict[str, Any]:
        self._messages = self.peek()  # what moto counts
        return super().attributes

    @property
    def approximate_number_of_messages_not_visible(self) -> int:
        return sum(not message.visible and not message.delayed for message in self._messages)

    def _take(self, count: int) -> list[Message]:
        found: list[Message] = []
        while self._due and self._due[0][0] <= self.clock() * 1000 and len(found) < count:
            due, _, message = heapq.heappop(self._due)
            if message.id not in self._held or message.visible_at != due or message in found:
                continue
            limit = self.redrive_policy["maxReceiveCount"] if self.redrive_policy else None
            if self.dead_letter_queue and limit and message.approximate_receive_count >= limit:
                self.dead_letter_queue.add_message(self._held.pop(message.id))
            else:
                found.append(message)
        return found

    def _hide(self, message: Message, seconds: float) -> None:
        message.visible_at = (self.clock() + seconds) * 1000
        heapq.heappush(self._due, (message.visible_at, next(self._order), message))
        self._messages_lock.notify_all()


class Backend(models.SQSBackend):
    def create_queue(self, name: str, tags: dict[str, str] | None = None, **attributes: Any) -> Queue:
        if name.endswith(".fifo"):
            raise InvalidParameterValue("The local stack has standard queues only.")
        if name not in self.queues:
            self.queues[name] = Queue(name, self.region_name, self.account_id, **attributes)  # type: ignore[abstract]
        return cast(Queue, super().create_queue(name, tags, **attributes))

    def get_queue(self, queue_name: str) -> Queue:
        return cast(Queue, super().get_queue(queue_name))

    def get_queue_attributes(self, queue_name: str, attribute_names: list[str]) -> dict[str, Any]:
        # moto would count the messages anew for each name.
        everything = super().get_queue_attributes(queue_name, ["All"])
        return {name: value for name, value in everything.items() if {name, "All"} & set(attribute_names)}

    def send_message(
        self,
        queue_name: str,
        message_body: str,
        message_attributes: dict[str, Any] | None = None,
        delay_seconds: int | None = None,
        *_: Any,
        **__: Any,
    ) -> Message:
        queue = self.get_queue(queue_name)
        delay = queue.delay_seconds if delay_seconds is None else int(delay_seconds)
        self._validate_message(queue, message_body, delay)
        if not message_body:
            raise InvalidParameterValue("The request must contain the parameter MessageBody.")
        if not 0 <= delay <= models.MAXIMUM_MESSAGE_DELAY:
            raise InvalidParameterValue(f"Value {delay} for parameter DelaySeconds is invalid.")
        return queue.send(message_body, delay, message_attributes)

    def receive_message(
        self,
        queue_name: str,
        count: int,
        wait_seconds_timeout: int,
        visibility_timeout: int,
        message_attribute_names: list[str] | None = None,
    ) -> list[Message]:
        received = self.get_queue(queue_name).receive(count, wait_seconds_timeout, visibility_timeout)
        copies = [copy.copy(message) for message in received]
        for message in copies:
            models._filter_message_attributes(message, message_attribute_names or [])
        return copies

    def change_message_visibility(
        self, queue_name: str, receipt_handle: str, visibility_timeout: int
    ) -> None:
        self.get_queue(queue_name).change_visibility(receipt_handle, visibility_timeout)

    def change_message_visibility_batch(
        self, queue_name: str, entries: list[dict[str, Any]]
    ) -> tuple[list[str], list[dict[str, str]]]:
        changed, failed = [], []
        for entry in entries:
            try:
                done, refused = super().change_message_visibility_batch(queue_name, [entry])
            except InvalidParameterValue as error:  # it fails its own entry, not the call
                done, refused = [], [{"Id": entry["Id"], "Code": error.code, "Message": error.message}]
            changed += done
            failed += refused
        return changed, failed

    def purge_queue(self, queue_name: str) -> None:
        self.get_queue(queue_name).purge()


def _id_in(receipt_handle: str) -> str:
    message_id, _, receives = receipt_handle.partition("/")
    if not receives:
        raise ReceiptHandleIsInvalid
    return message_id
