"""The real handlers in this process, under their own roles, on a clock that tests can wind forward."""

import io
import json
import logging
import threading
import time
from contextlib import contextmanager, redirect_stdout
from datetime import UTC, datetime, timedelta

import boto3
from botocore.session import Session

from nodetender.aws.clients import Aws
from nodetender.clock import utc_now
from nodetender.consumer import run as consume
from nodetender.consumer.run import Consumer
from nodetender.deployment import Deployment
from nodetender.locate.fleet import Fleet
from nodetender.settings import Settings
from nodetender.sweep.repeats import Repeats
from nodetender.sweep.run import sweep
from nodetender_local import builders, events
from nodetender_local.aws.limits import RateLimits
from nodetender_local.kube.client import has_condition
from nodetender_local.waiting import wait_for

MARK = "nodetender.io/mark"
EXCLUSION = "node.kubernetes.io/exclude-from-external-load-balancers"
FENCE = "node.kubernetes.io/out-of-service"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/nodetender"
CAPA = "/apis/infrastructure.cluster.x-k8s.io/v1beta2"
HOLD = ["example.com/hold"]  # a finalizer
DRAINING = {"cordoned", "excluded", "marked"}  # as `state_of` gives it
FENCED = DRAINING | {"fenced"}


class World:
    def __init__(self, stack):
        self.stack, self.aws, self.ec2 = stack, stack.aws, stack.aws.ec2
        self.cluster = next(iter(stack.clusters.values()))
        self.ahead, self._standing_at, self._winding = timedelta(0), None, threading.Lock()
        # The queues' time passes only when a test lets it, so a slow machine delivers no follow-up early.
        self.queue_time = time.time()
        self._set_queue_clocks(lambda: self.queue_time, self.now)
        self.lines, self.metrics, self.failed, self.requests = [], [], [], []
        self.around_request = lambda cluster, method, path, send: send()
        self.deployment = Deployment.from_environment(stack.consumer.environment)
        self.settings, self._repeats = stack.settings, Repeats()
        # Tests pack hours into seconds, so AWS's limits hold only for those that call `limit_aws`.
        self._interceptors, self.aws.interceptors = self.aws.interceptors, []
        self.namespace = builders.unique("test")
        self.cluster.create(builders.namespace(self.namespace))
        self.consumer = self.new_container()
        self._collector = _Collector(self.lines)
        self.consumer.telemetry.log.addHandler(self._collector)

    def close(self):
        self.aws.interceptors = self._interceptors
        self.consumer.telemetry.log.removeHandler(self._collector)
        self._set_queue_clocks(time.time, utc_now)

    def now(self):
        return self._standing_at or datetime.now(UTC) + self.ahead

    def configure(self, **changes):
        """Settings as users write them. Without `clusters`, keys of a cluster go to the first one."""
        given = json.loads(self.stack.settings.to_json())
        for key, value in changes.items():
            (given if key in Settings.model_fields else given["clusters"][0])[key] = value
        self.settings = Settings.model_validate(given)
        self.consumer = self.new_container()

    def limit_aws(self):
        """AWS's rate limits hold from now on, and their buckets fill by this world's clock."""
        self.aws.interceptors.append(limits := RateLimits(self.now))
        return limits

    def new_container(self):
        return Consumer(self.fleet_of(self.stack.consumer), self.deployment)

    def fleet_of(self, function):
        role = function.role
        session = boto3.Session(
            role.access_key, role.secret_key, role.session_token, self.stack.region, _core()
        )
        # On a busy machine moto can take seconds over one of the sweep's long lists.
        patience = {"read_seconds": 30} if function is self.stack.sweep else {}
        fleet = Fleet(self.settings, Aws(session, attempts=1, **patience), now=self.now)
        for cluster in fleet.clusters.values():
            cluster.api.request = self._watched(cluster.name, cluster.api.request)
        return fleet

    # Given

    def instance(self, cluster=None, *, tagged=True, **options):
        launched = datetime.now(UTC) - timedelta(days=1)
        name = (cluster or self.cluster).name if tagged else None
        return self.ec2.launch(name, **{"launched": launched} | options)

    def plain_node(self, cluster=None, name=None, **options):
        instance = self.instance(cluster)
        return instance, (cluster or self.cluster).create(builders.node(instance, name, **options))

    def karpenter_node(self, **claim_options):
        instance = self.instance()
        claim = builders.node_claim(instance, node_name=instance.dns_name, finalizers=HOLD, **claim_options)
        claim = self.cluster.create(claim)
        return instance, claim, self.cluster.create(builders.karpenter_node(instance, claim))

    def pod(self, node, name=None, *, controller="ReplicaSet", **options):
        if controller:
            # Of a kind that the garbage collector does not know, so that it leaves the pod alone.
            owner = {"apiVersion": "example.com/v1", "kind": controller, "name": "owner", "uid": "0"}
            options["ownerReferences"] = [owner | {"controller": True}]
        return self.cluster.create(builders.pod(node["metadata"]["name"], name, self.namespace, **options))

    def guarded_pod(self, node, name, **options):
        """Its disruption budget, named like it, allows no eviction."""
        pod = self.pod(node, name, labels={"app": name}, **options)
        budget = self.cluster.create(builders.disruption_budget(name, self.namespace))
        wait_for(lambda: self.cluster.get(budget)["status"].get("currentHealthy"), "the budget's status")
        return pod

    def scale_in(self, *instances, **group):
        """Puts the instances in a group with our hook, and has Auto Scaling take them."""
        name = builders.auto_scaling_group(self.aws, *instances, **group)
        for instance in instances:
            self.stack.client("autoscaling").terminate_instance_in_auto_scaling_group(
                InstanceId=instance.id, ShouldDecrementDesiredCapacity=True
            )
        return name

    def set_state(self, instance, state):
        starts = self.ec2.get_instance(instance.id).state == "stopped" and state in ("pending", "running")
        self.ec2.set_state(instance.id, state)
        if starts:
            self.ec2.get_instance(instance.id).launch_time = self.now()

    def not_ready(self, node):
        self.cluster.patch_status(node, builders.readiness(False, self.now()))

    def kubelet_reports(self, node, clock_ahead=timedelta(0)):
        """Renews the Node's Lease, as a kubelet does every ten seconds."""
        name, renewed = (
            node["metadata"]["name"],
            (self.now() + clock_ahead).isoformat(timespec="microseconds"),
        )
        where = {"namespace": "kube-node-lease", "ownerReferences": builders.owner(node)}
        lease = builders.manifest("coordination.k8s.io/v1", "Lease", name, **where)
        self.cluster.apply(lease | {"spec": {"holderIdentity": name, "renewTime": renewed}})

    # When

    def stop_clock(self):
        """From now on only `wait` and `skip` let time pass, so that a test can count the seconds."""
        self._standing_at = self.now()
        # An event's time has whole seconds, so from any other start the count would vary from run to run.
        self.skip(1 - self._standing_at.microsecond / 1e6)
        return self._standing_at

    def send(self, *sent):
        self.stack.put(*sent)
        self.pump()

    def warn(self, instance, *args):
        self.send(events.spot_warning(instance.id, *args, time=self.now()))

    def change(self, instance, state):
        self.set_state(instance, state)
        self.send(events.state_change(instance.id, state, time=self.now()))

    def pump(self):
        """Delivers what is visible now."""

        def invoke(event):
            with self.clock_standing():
                return self.invoke(event)

        for _ in range(1000):
            if not (self.stack.warnings.pump(invoke) or self.stack.changes.pump(invoke)):
                return
        raise AssertionError("the queues never run dry")

    def invoke(self, event, consumer=None):
        with self.collecting_metrics():
            response = (consumer or self.consumer).consume(event["Records"], consume.SETTLING_SECONDS + 20)
        self.failed += [item["itemIdentifier"] for item in response["batchItemFailures"]]
        return response

    def wait(self, seconds):
        """Lets this much time pass, delivering each message when it is due."""
        end = self.now() + timedelta(seconds=seconds)
        # On a busy machine the work itself could use up a short wait.
        least_ahead = self.ahead + timedelta(seconds=min(seconds, 10))
        while True:
            self.pump()
            self._let_pods_stop()
            left = max(end - self.now(), least_ahead - self.ahead).total_seconds()
            due = min((one.visible_at / 1000 - self.queue_time for one in self.queued()), default=left + 1)
            self.skip(max(0, min(due, left)))
            if due > left:
                return

    def skip(self, seconds):
        self.ahead += timedelta(seconds=seconds)
        self.queue_time += seconds + 0.001  # past any rounding
        if standing_at := self._standing_at:  # time passes within a call
            self._standing_at = standing_at + timedelta(seconds=seconds)

    def skip_to(self, time):
        """For calls that are slow side by side."""
        with self._winding:
            self.skip(max(0, (time - self.now()).total_seconds()))

    def sweep(self, deployment=None):
        """Gives how many messages it sent."""
        before = len(self.queued())
        deployment = deployment or Deployment.from_environment(self.stack.sweep.environment)
        with self.collecting_metrics(), self.clock_standing():
            sweep(self.fleet_of(self.stack.sweep), deployment, self.consumer.telemetry, self._repeats, 55)
        return len(self.queued()) - before

    # Then

    def queued(self):
        return [*self.stack.warnings.queue.peek(), *self.stack.changes.queue.peek()]

    def state_of(self, node, cluster=None):
        """None if it is gone."""
        found = (cluster or self.cluster).find(node)
        return ours_on(found) if found else None

    def is_untouched(self, created, cluster=None):
        return (cluster or self.cluster).find(created) == created

    def is_going(self, created, cluster=None):
        found = (cluster or self.cluster).find(created)
        return not found or "deletionTimestamp" in found["metadata"]

    def record_heartbeats(self):
        """Gives a list, to which the time of each heartbeat is added from now on."""
        times, heartbeat = [], "autoscaling:RecordLifecycleActionHeartbeat"
        self.aws.interceptors.append(lambda call: call.action == heartbeat and times.append(self.now()))
        return times

    def hook_of(self, instance):
        [action] = [
            one for one in self.aws.autoscaling.actions_of(instance.id) if one.hook.name == "nodetender"
        ]
        return action

    def slots(self):
        annotations = (self.cluster.find(LEASE) or {}).get("metadata", {}).get("annotations", {})
        return {key.partition("/")[2] for key in annotations if key.startswith("slot.")}

    def logged(self, message):
        return [line for line in self.lines if line["msg"] == message]

    def count(self, name, **dimensions):
        lines = [line for line in self.metrics if name in line and dimensions.items() <= line.items()]
        return sum(sum(line[name]) for line in lines)

    def event_reasons(self, created):
        about = (
            f"/api/v1/namespaces/default/events?fieldSelector=involvedObject.uid={created['metadata']['uid']}"
        )
        return sorted(event["reason"] for event in self.cluster.items(about))

    def writes(self):
        return [(method, path) for _, method, path in self.requests if method != "GET"]

    @contextmanager
    def clock_standing(self):
        """So that a slow machine uses up no delay and meets no time limit. Only `skip` moves it."""
        was_running, self._standing_at = not self._standing_at, self.now()
        try:
            yield
        finally:
            if was_running:
                self._standing_at = None

    def _set_queue_clocks(self, clock, now):
        for queue in (self.stack.warnings.queue, self.stack.changes.queue):
            queue.clock, queue.now = clock, now

    def _watched(self, cluster, request):
        def watched(method, path, *args, **options):
            self.requests.append((cluster, method, path))
            return self.around_request(cluster, method, path, lambda: request(method, path, *args, **options))

        return watched

    def collecting_metrics(self):
        return redirect_stdout(_MetricLines(self.metrics))

    def _let_pods_stop(self):
        """The stand-in kubelet and the API server's cache live in real time."""

        def stopping(pod):
            metadata = pod["metadata"]
            if (
                "deletionTimestamp" not in metadata
                or metadata.get("finalizers")
                or not pod["spec"].get("nodeName")
            ):
                return False
            return has_condition(self.cluster.find(f"/api/v1/nodes/{pod['spec']['nodeName']}") or {}, "Ready")

        def settled():
            pods = self.cluster.items(path)
            cached = self.cluster.items(f"{path}?resourceVersion=0")
            return not any(map(stopping, pods)) and sorted(map(version, pods)) == sorted(map(version, cached))

        def version(pod):
            return pod["metadata"]["resourceVersion"]

        path = f"/api/v1/namespaces/{self.namespace}/pods"
        wait_for(settled, "evicted pods to stop")


def ours_on(node):
    """The set of things on a Node that could be ours."""
    spec, metadata = node["spec"], node["metadata"]
    present = {
        "cordoned": spec.get("unschedulable"),
        "excluded": EXCLUSION in metadata.get("labels", {}),
        "fenced": any(taint["key"] == FENCE for taint in spec.get("taints", ())),
        "marked": MARK in metadata.get("annotations", {}),
    }
    return {name for name, is_present in present.items() if is_present}


def tidy(stack):
    """Sweeps and budgets look at a whole cluster, so each test starts with empty ones."""
    collections = ["/apis/karpenter.sh/v1/nodeclaims", f"{CAPA}/awsmachines", f"{CAPA}/awsmachinepools"]
    for cluster in stack.clusters.values():
        for found in (one for path in collections for one in cluster.items(path)):
            if found["metadata"].get("finalizers"):
                cluster.patch(found, {"metadata": {"finalizers": None}})
            if cluster.find(found):
                cluster.delete(found)
        cluster.delete("/api/v1/nodes")
        if cluster.find(LEASE):
            cluster.delete(LEASE)
    with stack.aws.instances_lock:
        for action in stack.aws.autoscaling.actions:
            if not action.result:
                stack.aws.autoscaling.complete(action, "ABANDON")
    stack.aws.ec2.scheduled_events.clear()
    stack.aws.ec2.failed_checks.clear()
    stack.aws.ec2.capacity_blocks.clear()
    for eks in stack.aws.eks.values():
        eks.zonal_shifts, eks.autoshifts = [], []
    for queue in (stack.warnings.queue, stack.changes.queue, stack.dead_letters):
        queue.purge()


_LOADER = boto3.Session()._loader


def _core():
    # Reading the service models anew would take longer than most tests.
    session = Session()
    session.register_component("data_loader", _LOADER)
    return session


class _Collector(logging.Handler):
    def __init__(self, lines):
        super().__init__()
        self._lines = lines

    def emit(self, record):
        self._lines.append(vars(record))


class _MetricLines(io.TextIOBase):
    def __init__(self, lines):
        self._lines = lines

    def write(self, text):
        if text.startswith('{"_aws"'):
            self._lines.append(json.loads(text))
        return len(text)
