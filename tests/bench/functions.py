"""The local stack's functions and pollers, with a probe inside that tells what each invocation did."""

import json
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nodetender_local import builders
from nodetender_local.lambdas.container import FunctionError
from nodetender_local.lambdas.function import Function
from nodetender_local.lambdas.loops import Loops
from tests.bench.figures import Timing, check

PATIENCE_SECONDS = 120  # a warning is void by then

_INSIDE = Path(__file__).with_name("inside")


class Call(NamedTuple):
    """One request to an API server."""

    method: str
    url: str
    status: int
    answered_at: float  # by the monotonic clock, which all processes share

    @property
    def path(self):
        return self.url.partition("?")[0]

    @property
    def kind(self):
        plural, *rest = re.sub(r"^/(api|apis/[^/]+)/[^/]+/(namespaces/[^/]+/)?", "", self.path).split("/")
        verb = "LIST" if self.method == "GET" and not rest else self.method
        return f"{verb} {'/'.join([plural, *rest[1:]])}"


@dataclass(frozen=True)
class Invocation:
    reply: dict | None
    began: float
    seconds: float
    cpu_seconds: float
    calls: list[Call]

    @property
    def failed(self):
        return len((self.reply or {}).get("batchItemFailures", ()))


class Probed(Function):
    """One of the stack's functions, in containers of its own. A context manager."""

    def __init__(self, rig, like, environment):
        properties = rig.template.resources("AWS::Lambda::Function")[like.name]
        super().__init__(
            builders.unique(like.arn), properties, like.code, like.role, rig.cloud, rig.workspace
        )
        self.environment |= {
            "AWS_ENDPOINT_URL": rig.aws.endpoint,
            "BENCH_HANDLER": self.handler,
        } | environment
        self.added_seconds = 0  # to each call to an API server
        self.invocations = []
        self._rig = rig
        self._errors = []
        self._accepted = {}  # (method, path) -> when the API server first took that write

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cool_down()
        self._rig.cloud.log_streams.remove(self.log)
        # A failed message comes again and only costs time, but whoever reads that time should know.
        errors = (json.loads(line).get("error") for line in list(self.log.lines) if '"error":"' in line)
        for error, count in Counter(errors).most_common(3):
            print(f"  the function logged, {count} times: {error}", file=sys.stderr)

    def invoke(self, event):
        try:
            return self._note(super().invoke(event | {"added_seconds": self.added_seconds})).reply
        except FunctionError as error:
            self._errors.append(error)
            raise

    def deliver(self, bodies):
        """One batch, whose follow-ups are dropped."""
        self._rig.send(bodies)
        self._rig.warnings.pump(self.invoke)
        self._rig.purge()
        check(not self.invocations[-1].failed, f"a message failed: {self.last_words}")
        return self.latest()

    def latest(self):
        return Timing(self.invocations[-1].seconds, self._spent(self.invocations[-1:]))

    @contextmanager
    def polled(self):
        """Both queues feed this function. On leaving, what is still queued is dropped."""
        mappings = self._rig.mappings_to(self)
        try:
            with Loops(one.poll for one in mappings for _ in range(one.concurrency)):
                yield
        finally:
            self._rig.purge()

    def warm_up_with(self, bodies, writes, containers=1):
        """Shares these out among so many containers, and waits for the writes."""
        with ExitStack() as held:
            for at in range(containers):
                container = held.enter_context(self._container())

                def invoke(event, container=container):
                    event |= {"added_seconds": 0}
                    return self._note(container.invoke(event, self.arn, self.timeout_seconds)).reply

                self._rig.send(bodies[at::containers])
                self._rig.warnings.pump(invoke)
        with self.polled():
            self.wait_for(writes)

    @contextmanager
    def timed(self, site, bodies):
        """Delivers these, follow-ups included. Gives a function that waits for some writes and times them."""
        site.settle()
        self._rig.send(bodies)
        self._rig.aws.take_counts()
        self.invocations, self._accepted = [], {}
        cpu_before = site.cpu_seconds()

        def until(writes):
            ended = self.wait_for(writes)
            cpu = {"API server CPU s": round(site.cpu_seconds() - cpu_before, 2)}
            so_far = list(self.invocations)
            return Timing(ended - min(one.began for one in so_far), self._spent(so_far, ended) | cpu)

        with self.polled():
            yield until

    def wait_for(self, writes):
        """Gives the time at which the API server had accepted all of these."""
        wanted, give_up = set(writes), time.monotonic() + PATIENCE_SECONDS
        while missing := wanted - self._accepted.copy().keys():
            check(not self._errors, f"an invocation failed: {self._errors}")
            if time.monotonic() > give_up:
                check(False, f"gave up on {len(missing)} writes, such as {min(missing)}. {self.last_words}")
            time.sleep(0.05)
        return max(self._accepted[write] for write in wanted)

    def logged(self, message):
        return [json.loads(line) for line in list(self.log.lines) if f'"message":"{message}"' in line]

    @property
    def last_words(self):
        return "\n".join([line for line in self.log.lines if not re.search('"INFO"|"_aws"', line)][-5:])

    @property
    def peak_megabytes(self):
        return max(map(peak_megabytes, self.pids))

    def _note(self, told):
        invocation = Invocation(**told | {"calls": [Call(*call) for call in told["calls"]]})
        self.invocations.append(invocation)
        for call in invocation.calls:
            if call.method != "GET" and call.status < 300:
                self._accepted.setdefault((call.method, call.path), call.answered_at)
        return invocation

    def _spent(self, invocations, until=float("inf")):
        """Calls to the API servers are cut off at `until`. The rest counts whole invocations."""
        calls = Counter(call.kind for one in invocations for call in one.calls if call.answered_at <= until)
        calls["failed messages"] = sum(one.failed for one in invocations)
        cpu = {"function CPU s": round(sum(one.cpu_seconds for one in invocations), 3)}
        return {**(calls + self._rig.aws.take_counts()), **cpu}

    def _spawn(self, runtime_api):
        environment = self.environment | {
            "AWS_LAMBDA_RUNTIME_API": runtime_api,
            "PYTHONPATH": f"{self.code}:{self._runtime_client}:{_INSIDE}",
        }
        command = [self._python, "-S", "-m", "awslambdaric", "probe.handler"]
        return self._workspace.spawn(command, output=subprocess.PIPE, environment=environment)


def peak_megabytes(pid):
    """The most resident memory that a process has held. 0 once it has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0
