"""What dry run and pause mean for a write. Every call to a cluster or to AWS asks `is_real` first."""

from nodetender.core.model.actions import CompleteLaunch, Heartbeat, PatchNode, PodWrite, Write
from nodetender.core.model.policy import Mode
from nodetender.core.model.result import Result, RunMode
from nodetender.core.model.workloads import is_released


def run_mode(*modes: Mode, paused: bool) -> RunMode:
    if Mode.DRY_RUN in modes:
        return RunMode.DRY_RUN
    return RunMode.PAUSED if paused else RunMode.ACT


def is_real(write: Write, mode: RunMode) -> bool:
    """Any other is sent with `dryRun=All` if it is for Kubernetes, so that a missing right shows."""
    # A pod is never left without its owner: it is given back or, if that owner is gone, ended.
    if isinstance(write, PodWrite) and is_released(write.pod):
        return True
    if mode is RunMode.PAUSED:
        # A launch hook that is not answered can end a healthy instance.
        return write.undoes or isinstance(write, Heartbeat | CompleteLaunch)
    return mode is RunMode.ACT


def is_dry_run(result: Result) -> bool:
    """Whether the pass leaves the Node as it was, and so has no start or outcome to report."""
    undoes_node = any(isinstance(write, PatchNode) and write.undoes for write in result.writes)
    return result.mode is RunMode.DRY_RUN or (result.mode is RunMode.PAUSED and not undoes_node)
