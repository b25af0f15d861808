"""A cluster's objects, written straight to etcd.

A deleted NodeClaim or an evicted pod cannot be undone through the API, and making thousands through it would
take longer than the benchmarks do.
"""

import base64
import re

import urllib3

# Nodes go by their old name in etcd.
_KINDS = ("minions", "karpenter.sh/nodeclaims", "deployments", "replicasets", "pods", "events")
_PER_CALL = 100  # whole objects: etcd takes 1.5 MB in a request, and gives 4 MB

# metadata.creationTimestamp in a stored object's protobuf, and the same for the start of 2025.
_CREATED = re.compile(rb"\x42\x08\x08.{5}\x10\x00", re.DOTALL)
_LONG_AGO = b"\x42\x08\x08\x80\x8b\xd2\xbb\x06\x10\x00"


class Store:
    """`restore` makes the cluster what `wanted` says. That starts as what is there, only older."""

    def __init__(self, etcd, cluster_name):
        self._etcd, self._name = etcd, cluster_name
        self.wanted = {key: _backdated(one["value"]) for key, one in self._read(limit=_PER_CALL)}
        self._revisions = {}

    def copy(self, created, variants):
        """Wants a copy of an object in its place for each variant, which maps old text to new.

        The stored protobuf holds each text's length, so a new text must be as long as the old.
        """
        metadata = created["metadata"]
        key = f"/{self._name}/{created['kind'].lower()}s/{metadata['namespace']}/{metadata['name']}".encode()
        [stored] = self._call("range", {"key": _encode(key)})["kvs"]
        value = _backdated(stored["value"])
        self._call("deleterange", {"key": _encode(key)})
        for variant in variants:
            self.wanted[_replaced(key, variant)] = _replaced(value, variant)

    def restore(self):
        now = {key: one["mod_revision"] for key, one in self._read(keys_only=True, limit=10_000)}
        extra = [{"request_delete_range": {"key": _encode(key)}} for key in now.keys() - self.wanted.keys()]
        for start in range(0, len(extra), _PER_CALL):
            self._call("txn", {"success": extra[start : start + _PER_CALL]})
        changed = [key for key in self.wanted if key not in now or now[key] != self._revisions.get(key)]
        for start in range(0, len(changed), _PER_CALL):
            keys = changed[start : start + _PER_CALL]
            puts = [
                {"request_put": {"key": _encode(key), "value": _encode(self.wanted[key])}} for key in keys
            ]
            self._revisions |= dict.fromkeys(keys, self._call("txn", {"success": puts})["header"]["revision"])

    def _read(self, **options):
        for kind in _KINDS:
            # "0" follows "/", so this range is every key under the kind.
            first, end = (f"/{self._name}/{kind}{last}".encode() for last in "/0")
            while first:
                page = self._call("range", {"key": _encode(first), "range_end": _encode(end), **options})
                yield from ((base64.b64decode(one["key"]), one) for one in page.get("kvs", ()))
                first = page.get("more") and base64.b64decode(page["kvs"][-1]["key"]) + b"\0"

    def _call(self, verb, request):
        reply = urllib3.request("POST", f"{self._etcd}/v3/kv/{verb}", json=request, retries=False, timeout=60)
        if reply.status != 200:
            raise RuntimeError(f"etcd refused a {verb}: {reply.data[:300]}")
        return reply.json()


def _backdated(encoded):
    """The API lets nobody choose an object's age."""
    value = base64.b64decode(encoded)
    if value.startswith(b"{"):  # a custom resource
        return re.sub(rb'(?<="creationTimestamp":")[^"]+', b"2025-01-01T00:00:00Z", value, count=1)
    return _CREATED.sub(_LONG_AGO, value, count=1)


def _replaced(data, variant):
    for old, new in variant.items():
        assert len(old) == len(new), (old, new)
        data = data.replace(old.encode(), new.encode())
    return data


def _encode(data):
    return base64.b64encode(data).decode()
