"""Stands in for the kubelets of a cluster's Ready Nodes. On any other Node, nothing moves."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from ipaddress import IPv4Address
from itertools import count

from urllib3.exceptions import HTTPError

from nodetender_local import events
from nodetender_local.kube.client import ApiError, Client, Object, has_condition, path_of

# A pod with this annotation ignores SIGTERM, and so stays for its whole grace period.
SLOW_TO_STOP = "local.nodetender.io/slow-to-stop"
# A pod with this one runs for that many seconds before it is Ready. With any other value, such as "true",
# it is Ready when the annotation is taken off.
SLOW_TO_START = "local.nodetender.io/slow-to-start"

_WORKERS = 8
_FIRST_POD_ADDRESS = IPv4Address("100.64.0.1")
_JOB_FINALIZER = "batch.kubernetes.io/job-tracking"
_KILLED_BY_SIGTERM = 143


def running(*, ready: bool = True) -> Object:
    """The status of a pod that is running."""
    since = events.timestamp(datetime.now(UTC))
    holds = {"PodScheduled": True, "ContainersReady": ready, "Ready": ready}
    conditions = [{"type": kind, "status": str(holds[kind]), "lastTransitionTime": since} for kind in holds]
    return {"phase": "Running", "conditions": conditions}


@dataclass(frozen=True)
class _Step:
    """The next thing that a pod needs from its kubelet."""

    pod: Object
    due: float
    take: Callable[[Object], None]


class Kubelet:
    def __init__(self, api: Client, stopped: threading.Event) -> None:
        self._api = api
        self._stopped = stopped
        self._steps: dict[str, _Step] = {}  # by the pod's UID
        self._started: dict[str, float] = {}  # of slow pods; a status keeps only whole seconds
        self._pod_numbers = count()
        self._changed = threading.Event()

    def start(self) -> None:
        for loop in (self._watch, self._work):
            threading.Thread(target=loop, daemon=True).start()

    def _watch(self) -> None:
        while not self._stopped.wait(0.2):
            self._steps.clear()
            with suppress(HTTPError, ValueError):  # the API server may be restarting
                for change in self._api.watch("/api/v1/pods"):
                    if change.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                        break
                    pod = change["object"]
                    uid = pod["metadata"]["uid"]
                    if change["type"] != "DELETED" and (step := self._next_step(pod)):
                        self._steps[uid] = step
                        self._changed.set()
                    else:
                        self._steps.pop(uid, None)
                        self._started.pop(uid, None)

    def _next_step(self, pod: Object) -> _Step | None:
        metadata, phase = pod["metadata"], pod["status"].get("phase")
        annotations = metadata.get("annotations", {})
        if not pod["spec"].get("nodeName"):
            return None
        if "deletionTimestamp" in metadata:
            end_of_grace = datetime.fromisoformat(metadata["deletionTimestamp"]).timestamp()
            due = end_of_grace if SLOW_TO_STOP in annotations else 0
            # A Job judges a deleted pod only once its phase is final.
            if _JOB_FINALIZER in metadata.get("finalizers", ()) and phase in ("Pending", "Running"):
                return _Step(pod, due, self._fail)
            # With no grace left, only a finalizer holds the pod.
            return _Step(pod, due, self._remove) if metadata.get("deletionGracePeriodSeconds") else None
        if phase == "Pending":
            return _Step(pod, 0, self._run)
        if metadata["uid"] in self._started and phase == "Running" and not has_condition(pod, "Ready"):
            return _Step(pod, self._started[metadata["uid"]] + _seconds_to_start(pod), self._make_ready)
        return None

    def _work(self) -> None:
        # Asking for the few Nodes that matter is far cheaper than watching thousands.
        @cache
        def is_ready(node: str) -> bool:
            return has_condition(self._api.find(f"/api/v1/nodes/{node}") or {}, "Ready")

        with ThreadPoolExecutor(_WORKERS) as workers, suppress(RuntimeError):  # the interpreter is ending
            while not self._stopped.wait(0.05):
                self._changed.clear()
                is_ready.cache_clear()
                now, steps = time.time(), self._steps.copy().values()
                list(workers.map(partial(_take, is_ready), [step for step in steps if step.due <= now]))
                # Within a second, because a Node that becomes Ready changes no pod.
                next_round = min([now + 1, *(step.due for step in steps if step.due > now)])
                self._changed.wait(next_round - time.time())

    def _run(self, pod: Object) -> None:
        is_slow = _seconds_to_start(pod) > 0
        if is_slow:
            self._started[pod["metadata"]["uid"]] = time.time()
        address = str(_FIRST_POD_ADDRESS + next(self._pod_numbers))
        self._report(pod, running(ready=not is_slow) | {"podIP": address, "podIPs": [{"ip": address}]})

    def _make_ready(self, pod: Object) -> None:
        self._report(pod, running())

    def _fail(self, pod: Object) -> None:
        state = {"terminated": {"exitCode": _KILLED_BY_SIGTERM, "reason": "Error"}}
        containers = [{"name": one["name"], "state": state} for one in pod["spec"]["containers"]]
        self._report(pod, running(ready=False) | {"phase": "Failed", "containerStatuses": containers})

    def _remove(self, pod: Object) -> None:
        self._api.delete(pod, gracePeriodSeconds=0, preconditions={"uid": pod["metadata"]["uid"]})

    def _report(self, pod: Object, status: Object) -> None:
        # A strategic merge keeps the conditions of others, such as DisruptionTarget.
        body = {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status}
        self._api.request("PATCH", f"{path_of(pod)}/status", body, "application/strategic-merge-patch+json")


def _take(is_ready: Callable[[str], bool], step: _Step) -> None:
    with suppress(HTTPError, ApiError):  # the watch brings what changed, and we come round again
        if is_ready(step.pod["spec"]["nodeName"]):
            step.take(step.pod)


def _seconds_to_start(pod: Object) -> float:
    try:
        return float(pod["metadata"].get("annotations", {}).get(SLOW_TO_START, 0))
    except ValueError:
        return math.inf
