"""A released pod is one that its ReplicaSet has let go of, so that a replacement starts while it serves."""

from nodetender.core.model.actions import GiveBack
from nodetender.core.model.pods import Pod

HASH_LABEL = "pod-template-hash"  # by which a Deployment's ReplicaSet selects its pods
RELEASED_LABEL = "nodetender.io/released"  # holds that hash meanwhile
RECORD_ANNOTATION = "nodetender.io/release"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
# The admission policy cannot parse JSON, so only this exact text says that DO_NOT_DISRUPT is ours.
HOLDS_KARPENTER = '"holds_karpenter":true'


def give_back(pod: Pod) -> GiveBack:
    """The ReplicaSet adopts the pod again, and then ends whichever of its pods is the extra one."""
    # A hash that somebody has put back by hand stays as it is.
    labels = {HASH_LABEL: pod.labels.get(HASH_LABEL, pod.labels[RELEASED_LABEL]), RELEASED_LABEL: None}
    annotations = {RECORD_ANNOTATION: None}
    if HOLDS_KARPENTER in pod.annotations.get(RECORD_ANNOTATION, ""):
        annotations[DO_NOT_DISRUPT] = None
    body = {"metadata": {"labels": labels, "annotations": annotations}}
    return GiveBack(pod, body)
