"""Accounts for every message: each is decided on, or is unreadable and in the dead-letter queue."""

import time
from collections import Counter
from functools import partial

from nodetender.core.events import Scope, Unreadable, parse
from nodetender.deployment import VISIBILITY_SECONDS


class Ledger:
    def __init__(self, stack):
        self._stack, self._messages = stack, []
        self._queues = [stack.warnings.queue, stack.changes.queue]
        for queue in self._queues:
            queue.add_message = partial(self._enter, queue.add_message)

    def backlog(self):
        left = [message for queue in self._queues for message in queue.peek()]
        return [f"{len(left)} messages are still queued, such as {left[0].body}"] if left else []

    def hurry(self):
        """Follow-ups that are minutes off come now. On settled Nodes they must find nothing to do."""
        for queue in self._queues:
            for message in queue.peek():
                if message.visible_at / 1000 > time.time() + 2 * VISIBILITY_SECONDS:
                    queue.change_visibility(f"{message.id}/0", 0)

    def breaches(self):
        yield from self.backlog()
        _, asked, unreadable, handed_on = self._read()
        dead = {message.body for message in self._stack.dead_letters.peek()}
        yield from (f"dead-lettered: {body}" for body in dead - unreadable)
        yield from (f"unreadable, and not dead-lettered: {body}" for body in unreadable - dead)

        # The sweep would hide a lost message from the end state, but not from the decision log.
        lines = [*self._stack.consumer.log.records(), *self._stack.sweep.log.records()]
        decided = Counter(
            (line.get("instance"), kind)
            for line in lines
            if line.get("message") == "decision"
            for kind in line.get("notices", ())
            if line["outcome"] != "failed" or (line.get("instance"), kind) in handed_on
        )
        yield from (f"acknowledged with no decision: {kind} of {id}" for id, kind in asked - decided)
        crashes = Counter(
            f"{line['exception_name']}: {line.get('error')}" for line in lines if "exception_name" in line
        )
        yield from (f"the handler met a fault of its own {n} times: {text}" for text, n in crashes.items())

    def figures(self):
        kinds = ", ".join(f"{n} {kind}" for kind, n in self._read()[0].most_common())
        receives = [message.approximate_receive_count for message in self._messages]
        again = sum(count > 1 for count in receives)
        return f"{len(receives)} ({kinds}); {again} came again, one {max(receives)} times"

    def _enter(self, add, message):
        self._messages.append(message)
        add(message)

    def _read(self):
        scope = Scope(self._stack.region, self._stack.settings.hook_names)
        kinds, asked, unreadable, handed_on = Counter(), Counter(), set(), set()
        for message in self._messages:
            try:
                parsed = parse(message.body, scope)
            except Unreadable:
                kinds["unreadable"] += 1
                unreadable.add(message.body)
                continue
            kinds[parsed.kind] += 1
            if parsed.event_id:
                asked.update(
                    (request.instance_id, one.kind) for request in parsed.requests for one in request.notices
                )
            # A notice that could not be written to its Node goes on in a follow-up.
            for mark in (request.mark for request in parsed.requests if request.unrecorded):
                handed_on |= {(mark.instance_id, reason.kind) for reason in mark.reasons}
        return kinds, asked, unreadable, handed_on
