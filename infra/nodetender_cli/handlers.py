"""Other termination handlers that are installed in a cluster."""

from nodetender.core.model.objects import Named
from nodetender.kube.api import Api
from nodetender_cli.replies import METADATA_LIST, items


def other_handlers(api: Api) -> list[tuple[str, Named]]:
    """Each with its kind."""
    return [
        (kind, Named.model_validate(item))
        for kind in ("DaemonSet", "Deployment")
        for item in items(api, f"/apis/apps/v1/{kind.lower()}s", METADATA_LIST)
        if _is_a_handler(item["metadata"]["name"], *item["metadata"].get("labels", {}).values())
    ]


def _is_a_handler(*names: str) -> bool:
    return any("termination-handler" in name or "spot-termination" in name for name in names)
