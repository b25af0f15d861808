"""Workloads under the real controllers, in a world whose time passes only when a test lets it.

Kubernetes lives in real time. So between two passes of the consumer the controllers are given as long as they
need, and a pod becomes Ready only when the test says so.
"""

from datetime import timedelta

from nodetender_local import builders, events
from nodetender_local.kube.client import has_condition, path_of, ready_endpoints
from nodetender_local.kube.kubelet import SLOW_TO_START, SLOW_TO_STOP
from nodetender_local.waiting import wait_for
from tests.integration.world import HOLD

HASH, RELEASED, RECORD = "pod-template-hash", "nodetender.io/released", "nodetender.io/release"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DAY = 86400


class Workloads:
    def __init__(self, world):
        self._world, self._cluster, self.namespace = world, world.cluster, world.namespace
        # Our pods go only to our Nodes, so none that is left over lands in another test.
        self._ours = {"test": self.namespace}
        self._settled_versions = []
        self._pump, world.pump = world.pump, self._pump_and_settle
        world.stop_clock()

    def remove(self):
        """A controller that has not yet heard of its object's deletion can make one more of its children."""

        def none_is_left():
            self._delete_all()
            return not (
                self._cluster.items(self._path("apps", "replicasets")) or any(map(_is_active, self.pods()))
            )

        wait_for(none_is_left, "the workloads to go")

    def _delete_all(self):
        for group, kind in [("apps", "deployments"), ("apps", "replicasets"), ("apps", "statefulsets")]:
            self._cluster.delete(self._path(group, kind))
        self._cluster.delete(self._path("batch", "jobs"), propagationPolicy="Background")
        for pod in self.pods():
            if set(HOLD) & set(pod["metadata"].get("finalizers", ())):
                self.let_stop(pod)
        self._cluster.delete(self._path("", "pods"), gracePeriodSeconds=0)

    # Given

    def node(self, **options):
        return self._world.plain_node(labels=self._ours, **options)

    def karpenter_node(self):
        return self._world.karpenter_node(labels=self._ours)

    def run(self, app, replicas=1, *, build=builders.deployment, spec=None, annotations=None, **pod_spec):
        """Gives its pods, once they are Ready. Their replacements wait for `start`."""
        annotations = {SLOW_TO_START: "true"} | (annotations or {})
        manifest = build(app, replicas, self.namespace, annotations=annotations, **self.here(**pod_spec))
        manifest["spec"] |= spec or {}
        created = self._cluster.create(manifest)
        for _ in range(replicas):
            self.start(app)
        wait_for(lambda: self._cluster.get(created)["status"].get("availableReplicas") == replicas, app)
        return wait_for(lambda: len(pods := self.pods(app)) == replicas and pods, f"only {app}'s own pods")

    def job(self, app):
        created = self._cluster.create(builders.job(app, self.namespace, **self.here()))
        [pod] = wait_for(lambda: [pod for pod in self.pods(app) if has_condition(pod, "Ready")], app)
        return created, pod

    def here(self, **pod_spec):
        return pod_spec | {"nodeSelector": self._ours}

    def lingering_pod(self, node, name=None, annotations=None, **options):
        """Once told to stop, it stays until `let_stop`, and shows the grace that it was given."""
        annotations = {SLOW_TO_STOP: "true"} | (annotations or {})
        return self._world.pod(node, name, annotations=annotations, finalizers=HOLD, **options)

    def guard(self, *apps, **limit):
        """One PDB over these apps. By default it lets none of their pods go."""
        manifest = builders.disruption_budget(apps[0], self.namespace)
        selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]}
        self._cluster.create(
            manifest | {"spec": {"selector": selector} | (limit or {"minAvailable": "100%"})}
        )
        self.settle()

    def serve(self, app):
        """Gives a function that gives each list of Ready endpoints that the Service has had since."""
        path = self._path("discovery.k8s.io", "endpointslices")
        self._cluster.create(builders.service(app, self.namespace))
        [first] = wait_for(lambda: list(filter(ready_endpoints, self._cluster.items(path))), "an endpoint")

        def is_current(found):
            ready = [pod for pod in self.pods(app) if _is_serving(pod)]
            return set(ready_endpoints(found)) == {pod["metadata"]["name"] for pod in ready} and found

        def history():
            last, seen = wait_for(lambda: is_current(self._cluster.get(first)), "the endpoints"), [first]
            changes = self._cluster.watch(path, since=_version(first))
            while _version(seen[-1]) != _version(last):
                seen.append(next(changes)["object"])
            changes.close()
            return list(map(ready_endpoints, seen))

        return history

    def refuse_new_pods(self):
        """A quota that is used up. No quota controller runs here, so its status is written for it."""
        pods = {"pods": "1"}
        quota = builders.manifest("v1", "ResourceQuota", "full", namespace=self.namespace)
        self._cluster.create(quota | {"spec": {"hard": pods}, "status": {"hard": pods, "used": pods}})

    # When

    def retire(self, instance, **options):
        """Announces maintenance in two weeks. Gives a function that cancels it."""
        world = self._world
        start = (world.now() + timedelta(days=14)).replace(microsecond=0)
        world.send(events.maintenance(instance.id, start=start, time=world.now(), **options))
        closed = {"start": start, "status": "closed", **options}
        return lambda: world.send(events.maintenance(instance.id, time=world.now(), **closed))

    def later(self, seconds):
        """Jumps most of the way, and lets the sweep and the follow-ups catch up."""
        self._world.skip(seconds - 40)
        self._world.sweep()
        self._world.wait(40)

    def start(self, app):
        """Lets one more pod become Ready, as soon as one runs."""

        def starting():
            running = (pod for pod in self.pods(app) if pod["status"]["phase"] == "Running")
            return next(
                (pod for pod in running if SLOW_TO_START in _annotations(pod) and _is_active(pod)), None
            )

        pod = wait_for(starting, f"a new pod of {app}")
        self._cluster.patch(pod, {"metadata": {"annotations": {SLOW_TO_START: None}}})
        wait_for(lambda: has_condition(self._cluster.get(pod), "Ready"), f"a Ready pod of {app}")
        self.settle()
        return self._cluster.get(pod)

    def let_stop(self, pod):
        self._cluster.delete(pod, gracePeriodSeconds=0)
        self._cluster.patch(pod, {"metadata": {"finalizers": None}})

    def change(self, app, spec):
        changed = self._cluster.patch(f"{self._path('apps', 'deployments')}/{app}", {"spec": spec})
        generation = changed["metadata"]["generation"]
        wait_for(lambda: self._cluster.get(changed)["status"]["observedGeneration"] >= generation, app)
        self.settle()

    def uninstall(self, app):
        self._cluster.delete(self.deployment(app))
        wait_for(lambda: not self._cluster.items(self._path("apps", "replicasets")), "the garbage collector")

    # Then

    def deployment(self, app):
        return self._cluster.get(f"{self._path('apps', 'deployments')}/{app}")

    def pods(self, app=None):
        return self._cluster.items(self._path("", "pods") + (f"?labelSelector=app={app}" if app else ""))

    def state_of(self, pod):
        """`owned` means that its labels, annotations and owner are what they were in `pod`."""
        self.settle()
        found = self._cluster.find(pod)
        if not found or not _is_active(found) or found["metadata"]["uid"] != pod["metadata"]["uid"]:
            return "told to stop"
        if RELEASED in found["metadata"].get("labels", {}):
            return "released"
        keys = ("labels", "annotations", "ownerReferences")
        differs = [key for key in keys if found["metadata"].get(key) != pod["metadata"].get(key)]
        return f"has other {', '.join(differs)}" if differs else "owned"

    def grace_of(self, pod):
        """None until it is told to stop."""
        return self._cluster.get(pod)["metadata"].get("deletionGracePeriodSeconds")

    def times(self, method, target):
        """How often the consumer made this write."""
        return self._world.writes().count((method, path_of(target)))

    def settle(self):
        wait_for(self._is_settled, "the controllers")

    def _pump_and_settle(self):
        self._pump()
        if list(map(_version, self.pods())) != self._settled_versions:
            self.settle()
            self._settled_versions = list(map(_version, self.pods()))

    def _is_settled(self):
        pods = list(filter(_is_active, self.pods()))
        replica_sets = self._cluster.items(self._path("apps", "replicasets"))
        budgets = self._cluster.items(self._path("policy", "poddisruptionbudgets"))
        return (
            not any(map(_is_about_to_start, pods))
            and all(_has_its_pods(one, pods) for one in replica_sets)
            and all(_has_counted(one, pods) for one in budgets)
        )

    def _path(self, group, kind):
        return f"{f'/apis/{group}' if group else '/api'}/v1/namespaces/{self.namespace}/{kind}"


def _has_its_pods(replica_set, pods):
    def is_owned(pod):
        owners = pod["metadata"].get("ownerReferences", ())
        return any(owner["uid"] == replica_set["metadata"]["uid"] for owner in owners)

    spec = replica_set["spec"]
    selected = [pod for pod in pods if spec["selector"]["matchLabels"].items() <= _labels(pod).items()]
    is_refused = has_condition(replica_set, "ReplicaFailure") and len(selected) < spec["replicas"]
    return selected == list(filter(is_owned, pods)) and (len(selected) == spec["replicas"] or is_refused)


def _has_counted(budget, pods):
    selector, status = budget["spec"]["selector"], budget["status"]
    [apps] = [one["values"] for one in selector.get("matchExpressions", ())] or [
        selector["matchLabels"].values()
    ]
    healthy = [pod for pod in pods if _labels(pod).get("app") in apps and _is_serving(pod)]
    return status.get("observedGeneration") and status["currentHealthy"] == len(healthy)


def _is_about_to_start(pod):
    conditions = pod["status"].get("conditions", ())
    has_no_room = any(one.get("reason") == "Unschedulable" for one in conditions)
    return pod["status"]["phase"] == "Pending" and not has_no_room


def _is_active(pod):
    return "deletionTimestamp" not in pod["metadata"]


def _is_serving(pod):
    return _is_active(pod) and has_condition(pod, "Ready")


def _labels(pod):
    return pod["metadata"].get("labels", {})


def _annotations(pod):
    return pod["metadata"].get("annotations", {})


def _version(found):
    return found["metadata"]["resourceVersion"]
