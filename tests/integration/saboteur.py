"""Stands between a world's consumer and everything that it calls, and breaks one call."""

import threading
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from botocore.exceptions import ConnectionClosedError

from nodetender.consumer.run import Consumer
from nodetender.errors import Failure
from nodetender.locate.fleet import Fleet

_LEAVES_NO_STATE = ("GET", "Describe", "POST events")  # no decision reads a Kubernetes Event


@dataclass(frozen=True)
class Fault:
    call: str
    skip: int  # how many such calls go well first
    crash: bool = False  # or else only this call fails
    after: bool = False  # the call takes effect, and its answer is lost


class Saboteur:
    def __init__(self, world):
        self._world, self._invoke = world, world.invoke
        world.invoke = self._deliver
        self._lock = threading.Lock()  # calls are made side by side
        # Containers share the AWS clients, which are slow to make and remember nothing.
        self._aws = world.fleet_of(world.stack.consumer).aws
        self._aws.session.events.register("before-call", self._before_aws)
        self._aws.session.events.register("after-call", self._after_aws)

    def arm(self, fault):
        """Begins a run, in a cold container."""
        self._fault, self._passed, self.struck = fault, 0, False
        self.invocations = []  # the calls of each
        self._start_cold()

    def _start_cold(self):
        fleet = Fleet(self._world.settings, self._aws, now=self._world.now)
        for cluster in fleet.clusters.values():
            cluster.api.request = partial(self._around_kubernetes, cluster.api.request)
        self._world.consumer = Consumer(fleet, self._world.deployment)
        self._dead = False

    def _deliver(self, event):
        self.invocations.append([])
        response = self._invoke(event)
        if not self._dead:
            return response
        # None of its later calls got out, and neither does its answer.
        self._start_cold()
        return {"batchItemFailures": [{"itemIdentifier": one["messageId"]} for one in event["Records"]]}

    def _around_kubernetes(self, request, method, path, *args, **options):
        error = Failure("the connection broke")
        loses_answer = self._begin(f"{method} {_resource(path)}", error)
        reply = request(method, path, *args, **options)
        if loses_answer:
            raise error
        return reply

    def _before_aws(self, model, context, **_):
        context["loses_answer"] = self._begin(model.name, ConnectionClosedError(endpoint_url="AWS"))

    def _after_aws(self, context, **_):
        if context["loses_answer"]:
            raise ConnectionClosedError(endpoint_url="AWS")

    def _begin(self, call, error):
        """Raises if the call must not go out. Otherwise says whether its answer is to be lost."""
        with self._lock:
            return self._judge(call, error)

    def _judge(self, call, error):
        if self._dead:
            raise error
        self.invocations[-1].append(call)
        if not self._fault or self.struck or call != self._fault.call:
            return False
        if self._passed < self._fault.skip:
            self._passed += 1
            return False
        self.struck, self._dead = True, self._fault.crash
        if not self._fault.after:
            raise error
        return True


def faults_in(invocations):
    """Every fault that a clean run with these calls could meet, less those that repeat another."""
    made, beginnings = Counter(), set()
    for calls in invocations:
        has_written = False
        for at, call in enumerate(calls):
            fault = Fault(call, made[call])
            made[call] += 1
            if not call.startswith(_LEAVES_NO_STATE):
                yield from (fault, replace(fault, after=True), replace(fault, crash=True, after=True))
                # A crash before a later write, or at a read, leaves what one after the last write does.
                if not has_written:
                    yield replace(fault, crash=True)
                has_written = True
            elif (beginning := tuple(calls[: at + 1])) not in beginnings:  # looks at a drain begin alike
                beginnings.add(beginning)
                yield fault


def _resource(path):
    """Without the names, which differ from run to run: `nodes`, or `pods/eviction`."""
    parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
    return "/".join(parts[2 if parts[0] == "namespaces" else 0 :: 2])
