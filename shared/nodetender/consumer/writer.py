"""Each kind of write, as its call to Kubernetes or AWS. Whatever happens to it becomes an answer."""

from dataclasses import dataclass, field

from nodetender.aws.autoscaling import AutoScaling
from nodetender.consumer.batch import Batch
from nodetender.core.mode import is_real
from nodetender.core.model.actions import (
    Complete,
    Delete,
    DeletePod,
    Evict,
    Forward,
    Heartbeat,
    Patch,
    PatchPod,
    PodWrite,
    Release,
    SetCondition,
    Terminate,
    Write,
    WriteLease,
)
from nodetender.core.model.objects import Object
from nodetender.core.model.result import DONE, Answer, RunMode, Status
from nodetender.errors import Conflict, Denied, Failure, Refused
from nodetender.locate.fleet import LiveCluster


@dataclass
class Writer:
    batch: Batch
    cluster: LiveCluster
    instance_id: str
    mode: RunMode
    is_urgent: bool
    _patched: dict[str, Object] = field(default_factory=dict)  # by UID, with the version that we made

    def write(self, write: Write) -> Answer:
        lanes, began = self.batch.lanes[self.cluster.name], self.batch.now()
        # This also stops a thread that Lambda froze from acting on what it saw long ago.
        if began > self.batch.stop_at:
            return Answer(Status.SKIPPED, "the invocation ran out of time")
        if not self.is_urgent and lanes.is_resting(write, began):
            return Answer(
                Status.SKIPPED, f"{self.cluster.name}: such writes hang, so none is tried for a while"
            )
        try:
            answer = self._call(write, dry_run=not is_real(write, self.mode))
        except Failure as failure:
            lanes.note(write, began, self.batch.now(), failed=True)
            return Answer(_status(write, failure), str(failure))
        lanes.note(write, began, self.batch.now(), failed=False)
        return answer

    def _call(self, write: Write, *, dry_run: bool) -> Answer:
        api = self.cluster.api
        match write:
            case Patch(target, body):
                latest = self._patched.get(target.uid, target)
                self._patched[target.uid] = api.patch(
                    latest, body, subresource=write.subresource, dry_run=dry_run
                )
            case Delete(target):
                api.delete(target, dry_run=dry_run)
            case Evict(pod):
                if refusal := api.evict(pod, dry_run=dry_run):
                    return Answer(Status.REFUSED, refusal)
            case DeletePod(pod, grace_seconds):
                api.delete(pod, grace_seconds=grace_seconds, dry_run=dry_run)
            case SetCondition(pod, body):
                api.patch(pod, body, subresource="status", strategic=True, dry_run=dry_run)
            case PatchPod(pod, body):
                api.patch(pod, body, dry_run=dry_run)
            case WriteLease(lease):
                api.put_lease(lease, dry_run=dry_run)
            case Forward(event_id):
                return self._forward(event_id, dry_run=dry_run)
            case Heartbeat() | Complete() | Terminate():
                return DONE if dry_run else self._tell_auto_scaling(write)
            case _:
                raise TypeError(f"no call is known for {write!r}")
        return DONE

    def _forward(self, event_id: str, *, dry_run: bool) -> Answer:
        queue = self.cluster.config.karpenter_queue
        sent = queue and (dry_run or self.batch.forward(queue, event_id))
        return DONE if sent else Answer(Status.NOT_NEEDED)

    def _tell_auto_scaling(self, write: Heartbeat | Complete | Terminate) -> Answer:
        autoscaling = AutoScaling(self.batch.fleet.aws)
        if isinstance(write, Terminate):
            autoscaling.replace(self.instance_id)
            return DONE
        if isinstance(write, Complete):
            return DONE if autoscaling.complete(self.instance_id, write.hook) else Answer(Status.HOOK_ENDED)
        return DONE if autoscaling.heartbeat(self.instance_id, write.hook) else Answer(Status.HOOK_ENDED)


def _status(write: Write, failure: Failure) -> Status:
    if not isinstance(write, PodWrite):
        return Status.CONFLICT if isinstance(failure, Conflict) else Status.FAILED
    # A conflict or a shed call is no refusal, and no reason to plan the other pods again.
    if isinstance(failure, Conflict) or failure.retry_after_seconds:
        return Status.SKIPPED
    # A pod whose release is refused is evicted without a replacement. After any other failure it is retried.
    if isinstance(write, Release):
        return Status.REFUSED if isinstance(failure, Denied | Refused) else Status.FAILED
    return Status.FAILED if isinstance(failure, Refused) else Status.REFUSED
