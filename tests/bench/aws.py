"""AWS for the timed path: the few calls that the functions make, each answered after a stated round trip.

moto is slower than the product must be. boto3 still signs, sends and parses every call, as it would on AWS.
"""

import hashlib
import json
import time
from collections import Counter
from threading import Lock
from urllib.parse import parse_qsl

from nodetender.core.model.observed import GROUP_TAG
from nodetender_local.identities import ACCOUNT
from nodetender_local.kube.kubeconfig import encode
from nodetender_local.loopback import Reply, Server
from tests.bench import replies


class Aws:
    def __init__(self, round_trip_seconds):
        self.round_trip_seconds = round_trip_seconds
        self.hosts = {}  # by instance id
        self.clusters = {}  # by name
        self.queues = {}  # by URL
        self.calls = Counter()
        self.unknown = set()  # calls that have no answer here, and so spoil a benchmark
        self._members = []
        self._counting = Lock()
        self._server = Server(self._answer)
        self.endpoint, self.close = self._server.url, self._server.close

    def queue_url(self, name):
        return f"{self.endpoint}/{ACCOUNT}/{name}"

    def launch(self, hosts):
        self.hosts |= {host.id: host for host in hosts}
        return hosts

    def group(self, hosts):
        """Makes these the only hosts that Auto Scaling lists, as in an account with no other cluster."""
        self._members = [host for host in hosts if GROUP_TAG in host.tags]

    def _answer(self, request):
        if target := request.headers.get("x-amz-target"):
            action, given = target.rpartition(".")[2], json.loads(request.body)
        elif request.path.startswith("/clusters/"):
            action, given = "DescribeCluster", {"name": request.path.removeprefix("/clusters/")}
        else:
            given = dict(parse_qsl(request.body.decode()))
            action = given.get("Action", request.path)
        with self._counting:
            self.calls[action] += 1
        time.sleep(self.round_trip_seconds / 2)
        reply = self._act(action, given)
        time.sleep(self.round_trip_seconds / 2)
        return Reply(200, reply.encode()) if isinstance(reply, str) else reply

    def _act(self, action, given):
        match action:
            case "DescribeInstances" if given.get("Filter.1.Name") == "instance-id":
                ids = [id for key, id in given.items() if key.startswith("Filter.1.Value.")]
                return replies.instances(self.hosts[id] for id in ids if id in self.hosts)
            case "DescribeInstanceStatus" if given.get("Filter.1.Name") == "event.code":
                return replies.NO_SCHEDULED_EVENTS
            case "DescribeAutoScalingGroups":
                return replies.groups(self._members)
            case "DescribeCluster":
                cluster = self.clusters[given["name"]]
                described = {
                    "name": cluster.name,
                    "status": "ACTIVE",
                    "endpoint": cluster.endpoint,
                    "certificateAuthority": {"data": encode(cluster.ca)},
                    "resourcesVpcConfig": {"vpcId": replies.VPC},
                }
                return json.dumps({"cluster": described})
            case "SendMessage":
                return json.dumps(self._send(given["QueueUrl"], given))
            case "SendMessageBatch" if len(given["Entries"]) <= 10:
                sent = [self._send(given["QueueUrl"], one) | {"Id": one["Id"]} for one in given["Entries"]]
                return json.dumps({"Successful": sent, "Failed": []})
            case "ChangeMessageVisibility":
                self.queues[given["QueueUrl"]].hide(given["ReceiptHandle"], given["VisibilityTimeout"])
                return "{}"
        self.unknown.add(action)
        return Reply(400)

    def _send(self, url, entry):
        body = entry["MessageBody"]
        [id] = self.queues[url].send(body, delay_seconds=entry.get("DelaySeconds", 0))
        return {"MessageId": id, "MD5OfMessageBody": hashlib.md5(body.encode()).hexdigest()}
