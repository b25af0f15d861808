"""A cache before the local stack's AWS, which counts the calls.

moto takes twice as long to describe an instance as the consumer takes to cordon it, and on AWS that work is
not done on our processors. No instance changes during a benchmark, so moto describes each only once.
"""

import json
from collections import Counter
from urllib.parse import parse_qsl
from xml.dom import minidom

from nodetender_local import events
from nodetender_local.aws import gateway
from nodetender_local.loopback import Reply, Server

_IDS_PER_CALL = 150


class CachedAws:
    def __init__(self, cloud):
        self._cloud = cloud
        self._calls = []
        self._reservations = {}  # as XML, by instance id
        self._lists = {}  # by the request's body
        server = Server(self._answer)
        self.endpoint, self.close = server.url, server.close

    def warnings(self, hosts):
        """A Spot warning for each, whose instance is in the cache from now on."""
        missing = [host.id for host in hosts if host.id not in self._reservations]
        for start in range(0, len(missing), _IDS_PER_CALL):
            self._describe(missing[start : start + _IDS_PER_CALL])
        return [json.dumps(events.spot_warning(host.id)) for host in hosts]

    def take_counts(self):
        """The calls since the last time, by action."""
        calls, self._calls = self._calls, []
        return Counter(calls)

    def forget(self):
        self._reservations.clear()
        self._lists.clear()

    def _describe(self, ids):
        def keep(response_dict, **_):
            [listed] = minidom.parseString(response_dict["body"]).getElementsByTagName("reservationSet")
            for reservation in listed.childNodes:
                id = reservation.getElementsByTagName("instanceId")[0].firstChild.data
                self._reservations[id] = reservation.toxml()

        ec2 = self._cloud.client("ec2")
        ec2.meta.events.register("before-parse.ec2", keep)
        try:
            ec2.describe_instances(Filters=[{"Name": "instance-id", "Values": ids}])
        finally:
            ec2.meta.events.unregister("before-parse.ec2", keep)

    def _answer(self, request):
        target = request.headers.get("x-amz-target", "")
        given = {} if target else dict(parse_qsl(request.body.decode()))
        action = given.get("Action") or target.rpartition(".")[2] or request.path.split("/")[1]
        self._calls.append(action)
        if action == "DescribeInstances" and given.get("Filter.1.Name") == "instance-id":
            found = [self._reservations.get(id) for key, id in given.items() if ".Value." in key]
            if all(found):
                body = (
                    f"<{action}Response><reservationSet>{''.join(found)}</reservationSet></{action}Response>"
                )
                return Reply(200, body.encode())
        reply = self._lists.get(request.body) or gateway.answer(self._cloud, request)
        if given and action.startswith("Describe") and reply.status == 200:
            self._lists[request.body] = reply
        return reply
