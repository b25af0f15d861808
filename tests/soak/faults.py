"""What goes wrong meanwhile, in spells."""

import re
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from random import Random

import urllib3

from nodetender.kube import rbac
from nodetender_local import builders
from nodetender_local.loopback import Port
from nodetender_local.waiting import wait_for

GROUPS = [rbac.CONSUMER_GROUP, rbac.SWEEP_GROUP]
_FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"


@dataclass(frozen=True)
class Fault:
    name: str
    holding: Callable  # given a cluster, a context in which it is broken
    sign: str | None  # the words of an error that shows that a function met it, unless it is counted
    seconds: float = 3


class Faults:
    def __init__(self, stack, random, sickness):
        self._stack, self._sickness, self._injected, self._cut_short = stack, sickness, Counter(), []
        # The proxy would turn a refused connection into a broken one.
        self._clusters = [one for one in stack.clusters.values() if one.name != sickness.behind_a_proxy]
        # Those of one lane take turns, and the lanes overlap.
        servers = [
            Fault("restart", _restart, "accepts no connection"),
            Fault("hang", _hang, "did not answer in time", 7),
            Fault("429", self._shed_load, None, 6),
            Fault("500", _fail_writes, "HTTP 500", 5),
        ]
        others = [
            # An API server takes a token that it has accepted on trust for ten seconds.
            Fault("expired tokens", _expire_tokens, "expired", 12),
            Fault("refused tokens", _refuse_tokens, "has no access entry", 12),
            Fault("EC2 throttling", self._throttle, "RequestLimitExceeded"),
            Fault("kill", self._kill, "Runtime exited"),
        ]
        sicknesses = [
            Fault(name, partial(sickness.spell, name), None, 12)
            for name in ("latency", "a share of 429s", "slow webhook", "denying webhook")
        ]
        self._faults = [*servers, *others, *sicknesses]
        self.lanes = [
            partial(self._inject, lane, Random(random.random())) for lane in (servers, others, sicknesses)
        ]
        for function in (stack.consumer, stack.sweep):
            function.invoke = self._noting_errors(function.invoke)

    def breaches(self):
        met = self._met() | {"a Node webhook that is down": self._sickness.met["Node webhook down"]}
        return [f"the run proves too little: nothing met {name}" for name, n in met.items() if not n]

    def figures(self):
        return ", ".join(
            f"{self._injected[name]} x {name} (met {n} times)" for name, n in self._met().items()
        )

    def _inject(self, lane, random, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for fault in random.sample(lane, len(lane)):
                if time.monotonic() < end or not self._injected[fault.name]:
                    with fault.holding(random.choice(self._clusters)):
                        time.sleep(fault.seconds)
                    self._injected[fault.name] += 1
                    time.sleep(random.uniform(0, 4))

    def _met(self):
        stack = self._stack
        logged = [*stack.consumer.log.records(), *stack.sweep.log.records()]
        refusals = [cause for cluster in stack.clusters.values() for cause in cluster.refusals.elements()]
        errors = [*(line.get("error") or "" for line in logged), *refusals, *self._cut_short]
        return {
            fault.name: sum(fault.sign in error for error in errors)
            if fault.sign
            else self._sickness.met[fault.name]
            for fault in self._faults
        }

    def _noting_errors(self, invoke):
        def noting(event):
            try:
                return invoke(event)
            except Exception as error:
                self._cut_short.append(str(error))
                raise

        return noting

    @contextmanager
    def _shed_load(self, cluster):
        """Calls that are shed are made again in place, so only the API server knows of them."""
        before = _calls_shed(cluster)
        with _no_seats(cluster):
            yield
        self._sickness.met["429"] += _calls_shed(cluster) - before

    def _throttle(self, _):
        return self._stack.aws.failing("ec2:DescribeInstances", "RequestLimitExceeded", 503)

    @contextmanager
    def _kill(self, _):
        def busy():
            # The one that has served most is spared, so that its memory can be followed.
            others = sorted(self._stack.consumer.containers, key=lambda container: container.served)[:-1]
            return [one for one in (*others, *self._stack.sweep.containers) if one.is_busy]

        with suppress(TimeoutError):
            for container in wait_for(busy, timeout_seconds=15):
                container.process.kill()
        yield


@contextmanager
def _restart(cluster):
    cluster.stop_api_server()
    yield
    cluster.start_api_server()


@contextmanager
def _hang(cluster):
    cluster.api_server.send_signal(signal.SIGSTOP)
    yield
    cluster.api_server.send_signal(signal.SIGCONT)


@contextmanager
def _expire_tokens(cluster):
    usual, cluster.token_lifetime = cluster.token_lifetime, timedelta(seconds=2)
    yield
    cluster.token_lifetime = usual


@contextmanager
def _refuse_tokens(cluster):
    granted, cluster.access = cluster.access, {}
    yield
    cluster.access = granted


def _calls_shed(cluster):
    with urllib3.PoolManager(ca_cert_data=cluster.ca) as pool:
        headers = {"Authorization": f"Bearer {cluster.admin_token}"}
        metrics = pool.request("GET", f"{cluster.endpoint}/metrics", headers=headers).data.decode()
    return sum(
        map(int, re.findall(r'apiserver_flowcontrol_rejected_requests_total{.*"soak".*} (\d+)', metrics))
    )


@contextmanager
def _no_seats(cluster):
    """API Priority and Fairness, with no seats to spare for our groups and no queue."""
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    everything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}
    rule = {
        "subjects": [{"kind": "Group", "group": {"name": group}} for group in GROUPS],
        "resourceRules": [everything | {"clusterScope": True}],
    }
    schema = {"priorityLevelConfiguration": {"name": "soak"}, "matchingPrecedence": 100, "rules": [rule]}
    level = {"type": "Limited", "limited": limited}
    with (
        _having(
            cluster, builders.manifest(_FLOW_CONTROL, "PriorityLevelConfiguration", "soak") | {"spec": level}
        ),
        _having(cluster, builders.manifest(_FLOW_CONTROL, "FlowSchema", "soak") | {"spec": schema}),
    ):
        yield


@contextmanager
def _fail_writes(cluster):
    """An admission webhook that is down."""
    with closing(Port()) as refusing:
        webhook = {
            "name": "down.soak.example.com",
            "clientConfig": {"url": f"https://{refusing.address}"},
            "rules": [{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"]}],
            "matchConditions": [{"name": "ours", "expression": f"'{GROUPS[0]}' in request.userInfo.groups"}],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        head = builders.manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "soak")
        with _having(cluster, head | {"webhooks": [webhook]}):
            yield


@contextmanager
def _having(cluster, manifest):
    cluster.create(manifest)
    yield
    cluster.delete(manifest)
