"""What happens to the instances that are disrupted, and how each one's objects must end."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from nodetender_local import builders, events
from nodetender_local.kube.client import has_condition
from nodetender_local.waiting import wait_for

REBALANCED = {"pool": "rebalanced"}  # the settings drain these Nodes on a recommendation
GONE, AS_BEFORE = None, frozenset()
FENCED = {"cordoned", "excluded", "fenced", "marked"}
WARNING_SECONDS = 120
PATIENCE_SECONDS = 240
BLOCK_IS_CLEARED = timedelta(minutes=30)  # before its end


def spot(story):
    if story.random.random() < 0.5:
        story.send(events.rebalance)
    story.warn(story.random.choice([events.spot_warning, events.reservation_warning]))
    story.terminate()


def karpenter(story):
    story.warn(events.spot_warning)
    story.terminate()


def guarded(story):
    """A PDB holds its pod to the end."""
    story.warn(events.spot_warning)
    story.terminate()


def unwritable(story):
    """A webhook lets nothing be written to its Node for as long as the instance lives."""
    story.sickness.unwritable.add(story.name)
    story.warn(events.spot_warning)
    story.sickness.unwritable.remove(story.name)
    story.terminate()


def replaced(story):
    """Its pod is a Deployment's, and another Node has room for the replacement."""
    story.warn(events.spot_warning)
    story.terminate()


def reprieved(story):
    """Its pod is a Deployment's, the replacement finds no room, and then the maintenance is called off."""
    cancelled(story)


def block(story):
    """Its Capacity Block ends. The sweep makes up for a warning that never came."""
    deadline = time.monotonic() + WARNING_SECONDS
    story.block.end = datetime.now(UTC) + BLOCK_IS_CLEARED + timedelta(seconds=WARNING_SECONDS)
    story.post(events.capacity_block_warning(story.block.id, story.block.end))
    story.expect_its_pod_to_be_told(deadline)
    story.terminate()


def impaired(story):
    """It may yield its slot to maintenance, and so for a moment be cordoned without one."""
    failed_checks = story.stack.aws.ec2.failed_checks
    with story.stack.aws.instances_lock:
        failed_checks[story.instance.id]["system"] = datetime.now(UTC) - timedelta(minutes=5)
    story.expect("its failed check is noted", lambda: "marked" in story.state)
    story.pause(30)
    with story.stack.aws.instances_lock:
        del failed_checks[story.instance.id]
    story.ends(node=AS_BEFORE)


def launch(story):
    """Its Node stands by, while a group launches another behind a launch hook."""
    aws, cluster = story.stack.aws, story.watch.cluster
    tags = {f"kubernetes.io/cluster/{cluster.name}": "owned"}
    group = builders.auto_scaling_group(aws, launch_hooks=("nodetender-launch",), tags=tags)
    with aws.instances_lock:
        id = aws.autoscaling.launch(aws.autoscaling.autoscaling_groups[group])
    [action] = aws.autoscaling.actions_of(id)
    story.pause()
    if action.result:
        story.breaches.append("its launch hook was answered before it had a Node")
    node = builders.node(aws.ec2.summary(id))
    story.watch.patiently(lambda: cluster.find(node) or cluster.create(node))
    story.expect("its launch hook is completed", lambda: action.result == "CONTINUE")
    story.ends(node=AS_BEFORE)


def hook(story):
    aws, instance = story.stack.aws, story.instance
    builders.auto_scaling_group(aws, instance)
    aws.client("autoscaling").terminate_instance_in_auto_scaling_group(
        InstanceId=instance.id, ShouldDecrementDesiredCapacity=True
    )
    [action] = aws.autoscaling.actions_of(instance.id)
    story.expect("its hook is completed", lambda: action.result == "CONTINUE")
    if story.watch.patiently(lambda: story.watch.cluster.find(story.pod)):
        story.breaches.append("its pod outlasted its hook")
    story.go("terminated")
    story.ends(node=GONE)


def machine(story):
    story.terminate()
    story.ends(machine={"labelled terminated"})


def stop(story):
    story.stop()
    story.ends(node=FENCED)


def restart(story):
    story.stop()
    if story.random.random() < 0.5:  # else the start may overtake the stop
        story.expect("it is fenced", lambda: "fenced" in story.state)
    story.start()


def hibernate(story):
    story.send(events.spot_warning, "hibernate")
    story.stop()
    story.pause()
    story.start()


def retirement(story):
    story.schedule("instance-retirement", events.RETIREMENT, timedelta(days=14))
    story.pause(30)
    story.terminate()


def cancelled(story):
    story.watch.volunteers.add(story.name)
    # A reboot this near is drained for at once, and is far enough off for the budget to hold.
    codes = story.random.choice(
        [("instance-retirement", events.RETIREMENT), ("system-reboot", events.REBOOT)]
    )
    scheduled = story.schedule(*codes, timedelta(minutes=55))
    story.pause(30)
    story.stack.aws.ec2.end(scheduled, "Canceled")
    story.send(events.maintenance, code=codes[1], start=scheduled["NotBefore"], status="closed")
    story.ends(node=AS_BEFORE)


def rebalance(story):
    story.watch.volunteers.add(story.name)
    story.send(events.rebalance)
    story.ends(node=AS_BEFORE)


PLOTS = [spot, karpenter, hook, machine, stop, restart, hibernate, retirement, cancelled, rebalance]
PLOTS += [guarded, unwritable, replaced, reprieved, block, impaired, launch]


class Story:
    """One instance, with a Node and a pod. Its plot plays the parts of EC2 and the node controller."""

    def __init__(self, stack, post, sickness, plot, watch, random, number):
        self.stack, self.sickness, self.plot, self.watch, self.random = stack, sickness, plot, watch, random
        self.name = name = f"{plot.__name__}-{number}"
        self._post, self.breaches = post, []
        self.margin_seconds = None  # by which its pod was told before a warning's deadline
        cluster, yesterday = watch.cluster, datetime.now(UTC) - timedelta(days=1)
        # A Node's name says nothing of its instance here, and some instances have no tags either.
        tag = cluster.name if random.random() < 0.8 else None
        next_week = yesterday + timedelta(days=8)
        self.block = stack.aws.ec2.reserve_block(next_week) if plot is block else None
        self.instance = stack.aws.ec2.launch(
            tag, launched=yesterday, hibernation=plot is hibernate, block=self.block
        )
        node = builders.node(self.instance, name, labels=REBALANCED if plot is rebalance else {"story": name})
        if plot is karpenter:
            claim = cluster.create(builders.node_claim(self.instance, name, node_name=name))
            node = builders.karpenter_node(self.instance, claim, name)
            watch.ends["NodeClaim", name] = GONE
        if plot is machine:
            cluster.create(builders.aws_machine(self.instance, name))
        self.node = cluster.create(node)
        self.pod = self._deploy() if plot in (replaced, reprieved) else self._bare_pod()

    def _bare_pod(self):
        cluster = self.watch.cluster
        if self.plot is guarded:
            cluster.create(builders.disruption_budget(self.name))
        return cluster.create(builders.pod(self.name, self.name, labels={"app": self.name}))

    def _deploy(self):
        def ready_pods():
            pods = cluster.items(f"/api/v1/namespaces/default/pods?labelSelector=app={self.name}")
            return [pod for pod in pods if has_condition(pod, "Ready")]

        cluster, ours = self.watch.cluster, {"story": self.name}
        cluster.create(builders.deployment(self.name, nodeSelector=ours))
        [pod] = wait_for(ready_pods, f"the pod of {self.name}")
        if self.plot is replaced:
            cluster.create(builders.node(self.stack.aws.ec2.launch(cluster.name), labels=ours))
        return pod

    def play(self, within_seconds):
        self.pause(within_seconds)
        self.plot(self)
        return [f"{self.name} ({self.instance.id}): {breach}" for breach in self.breaches]

    @property
    def state(self):
        return self.watch.nodes.get(self.name, set())

    def pause(self, most_seconds=10):
        time.sleep(self.random.uniform(0, most_seconds))

    def send(self, build, *args, **options):
        return self.post(build(self.instance.id, *args, **options))

    def post(self, event):
        return self._post.send(event, self.random)

    def warn(self, build):
        deadline = time.monotonic() + WARNING_SECONDS
        # No sweep can make up for a warning that never came.
        if self.send(build):
            if self.name not in self.sickness.unwritable:
                self.expect(
                    "it is cordoned in time", lambda: self.state & {"cordoned", "gone"}, WARNING_SECONDS
                )
            self.expect_its_pod_to_be_told(deadline)
        self.pause()

    def expect_its_pod_to_be_told(self, deadline):
        """Every fault that refuses a pod's calls is over in seconds, so each pod has its chance."""
        with suppress(TimeoutError):
            wait_for(
                lambda: self.pod["metadata"]["name"] in self.watch.told,
                timeout_seconds=deadline - time.monotonic(),
            )
            self.margin_seconds = deadline - time.monotonic()
            return
        # A watch misses what goes while it reconnects.
        found = self.watch.patiently(lambda: self.watch.cluster.find(self.pod))
        if found and "deletionTimestamp" not in found["metadata"]:
            self.breaches.append("its pod was not told to stop before the deadline")

    def schedule(self, code, health_code, ahead):
        start = (datetime.now(UTC) + ahead).replace(microsecond=0)
        with self.stack.aws.instances_lock:
            scheduled = self.stack.aws.ec2.schedule(self.instance.id, code, start)
        self.send(events.maintenance, code=health_code, start=start)
        return scheduled

    def terminate(self):
        self.go("shutting-down", "terminated")
        self.ends(node=GONE)

    def stop(self):
        self.go("stopping", "stopped")

    def start(self):
        self.go("pending", "running")
        self.ends(node=AS_BEFORE)

    def go(self, *states):
        for state in states:
            with self.stack.aws.instances_lock:
                self.stack.aws.ec2.set_state(self.instance.id, state)
            self.send(events.state_change, state)
            time.sleep(self.random.uniform(1, 4))
        cluster, status = self.watch.cluster, builders.readiness(states[-1] == "running")
        self.watch.patiently(lambda: cluster.find(self.node) and cluster.patch_status(self.node, status))

    def expect(self, what, holds, seconds=PATIENCE_SECONDS):
        try:
            wait_for(holds, timeout_seconds=seconds)
        except TimeoutError:
            self.breaches.append(f"expected that {what}")

    def ends(self, **states):
        kinds = {"node": "Node", "machine": "AWSMachine"}
        self.watch.ends.update({(kinds[what], self.name): state for what, state in states.items()})
