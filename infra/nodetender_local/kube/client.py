"""A raw JSON client for one API server, independent of the product's own."""

import copy
import json
import ssl
from collections.abc import Iterator
from typing import Any, Self

import urllib3

Object = dict[str, Any]


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """Where a method takes a `target`, give it an object or a path such as `/api/v1/nodes/a`."""

    def __init__(self, endpoint: str, ca: str, token: str) -> None:
        self._pool = urllib3.connection_from_url(
            endpoint, ssl_context=ssl.create_default_context(cadata=ca), maxsize=32, retries=False, timeout=60
        )
        self._headers = {"Authorization": f"Bearer {token}"}

    def impersonating(self, user: str, group: str) -> Self:
        other = copy.copy(self)
        other._headers = self._headers | {"Impersonate-User": user, "Impersonate-Group": group}
        return other

    def create(self, manifest: Object) -> Object:
        """Creates the object, status included."""
        created = self.request("POST", path_of(manifest).rpartition("/")[0], manifest)
        if "status" in manifest and manifest["kind"] != "Node":  # only a Node is created with its status
            return self.patch_status(created, manifest["status"])
        return created

    def apply(self, manifest: Object) -> Object:
        path = f"{path_of(manifest)}?fieldManager=nodetender&force=true"
        return self.request("PATCH", path, manifest, "application/apply-patch+yaml")

    def get(self, target: Object | str) -> Object:
        return self.request("GET", path_of(target))

    def find(self, target: Object | str) -> Object | None:
        """The object as it is now, or None if it is gone."""
        try:
            return self.get(target)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def items(self, path: str) -> list[Object]:
        listed = self.get(path)
        kind = {"apiVersion": listed["apiVersion"], "kind": listed["kind"].removesuffix("List")}
        return [kind | item for item in listed["items"]]

    def patch(self, target: Object | str, changes: Object) -> Object:
        return self.request("PATCH", path_of(target), changes, "application/merge-patch+json")

    def patch_status(self, target: Object | str, status: Object) -> Object:
        return self.patch(f"{path_of(target)}/status", {"status": status})

    def delete(self, target: Object | str, **options: Any) -> Object:
        return self.request("DELETE", path_of(target), options)

    def watch(self, path: str, since: str = "0") -> Iterator[Object]:
        """Every change until the connection ends: since a version, or else after every object as ADDED."""
        # Without a version the watch waits for the cache to catch up, which on etcd 3.4 it may never do.
        target = f"{path}?watch=true&resourceVersion={since}"
        stream = self._pool.urlopen("GET", target, headers=self._headers, preload_content=False, timeout=None)
        with stream:
            yield from map(json.loads, stream)

    def request(
        self, method: str, path: str, body: Object | None = None, content_type: str = "application/json"
    ) -> Object:
        headers = self._headers | {"Content-Type": content_type}
        reply = self._pool.urlopen(method, path, json.dumps(body) if body else None, headers)
        if reply.status >= 400:
            raise ApiError(reply.status, f"{method} {path}: {reply.data.decode(errors='replace')}")
        is_json = reply.headers.get("Content-Type") == "application/json"
        return reply.json() if is_json else {}


def path_of(target: Object | str) -> str:
    if isinstance(target, str):
        return target
    version, kind, metadata = target["apiVersion"], target["kind"].lower(), target["metadata"]
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    namespace = f"/namespaces/{metadata['namespace']}" if metadata.get("namespace") else ""
    plural = {"s": f"{kind}es", "y": f"{kind[:-1]}ies"}.get(kind[-1], f"{kind}s")
    return f"{root}{namespace}/{plural}/{metadata['name']}"


def has_condition(item: Object, kind: str) -> bool:
    conditions = item.get("status", {}).get("conditions") or []
    return any(condition["type"] == kind and condition["status"] == "True" for condition in conditions)


def ready_endpoints(endpoint_slice: Object) -> list[str]:
    """The names of the pods that it sends traffic to."""
    endpoints = endpoint_slice.get("endpoints") or []
    return [one["targetRef"]["name"] for one in endpoints if one["conditions"].get("ready")]
