"""The command line's grammar. It imports no library, so that `--help` answers at once."""

import re
from argparse import (
    SUPPRESS,
    ArgumentParser,
    ArgumentTypeError,
    RawDescriptionHelpFormatter,
    _ActionsContainer,
)
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from textwrap import fill
from typing import Any

from nodetender import __version__
from nodetender.core.model.kinds import REASONS, UP, Kind
from nodetender_cli.times import parse_span

# Alone, a zonal shift does nothing.
EVENTS = tuple(kind for kind in (*REASONS, *UP) if kind is not Kind.ZONAL_SHIFT)


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="nodetender",
        description="Drain Kubernetes nodes when EC2 takes their machines away.",
        epilog="example:\n  nodetender demo\n\nexit codes: 0 success, 1 failure, 2 bad arguments or settings",
        formatter_class=RawDescriptionHelpFormatter,
    )
    root.add_argument("--version", action="version", version=f"nodetender {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, more: str, example: str) -> ArgumentParser:
        one = commands.add_parser(
            name,
            help=summary,
            description=fill(f"{summary[0].upper()}{summary[1:]}. {more}", 79),
            epilog=f"example:\n  nodetender {name} {example}".rstrip(),
            formatter_class=RawDescriptionHelpFormatter,
        )
        if name not in ("local", "completion"):
            one.add_argument("--json", action="store_true", help="print JSON")
        return one

    command("demo", "watch it work on this machine", "It needs no AWS account, cluster or Docker.", "")

    local = command(
        "local",
        "run the whole stack on this machine",
        "Real clusters, a stand-in for AWS and the real functions run until Ctrl-C.",
        "--env-file local.env",
    )
    _add_file(local, "--config", "settings (default: one cluster, local)")
    local.add_argument("--sample", action="store_true", help="start with the demo's Nodes and pods")
    _add_file(local, "--env-file", "written when ready", required=True)
    local.add_argument("--sweep-every", type=_seconds, metavar="SECONDS", help="the sweep's period")

    validate = command(
        "validate",
        "check a settings file",
        "It lists every fault and contradiction, and needs no credentials.",
        "nodetender.yaml",
    )
    which = validate.add_mutually_exclusive_group()
    _add_file(which, "file", "default: nodetender.yaml", nargs="?")
    _add_file(which, "--config", "the same, as the other commands take it")
    validate.add_argument("--cluster", type=_name, metavar="NAME", help="for a file that lists none")

    export = command(
        "export",
        "write the stack as files, for CloudFormation or Terraform",
        "They need no CDK bootstrap, and writing them needs no credentials.",
        "deploy/nodetender --cluster prod",
    )
    export.add_argument("folder", type=lambda given: Path(_name(given)), metavar="DIR")
    _add_deploy(export)

    preflight = command(
        "preflight",
        "check that a CDK deploy would work, and is meant",
        "`make deploy` starts with this. It asks before a deploy drops a cluster or its settings.",
        "--cluster prod",
    )
    preflight.add_argument("--yes", action="store_true", help="do not ask")
    _add_deploy(preflight)
    _add_credentials(preflight)

    grant = command(
        "grant",
        "give the functions their rights in the clusters",
        "Rights that the settings no longer call for are taken away.",
        "--cluster prod",
    )
    grant.add_argument("--print", action="store_true", help="only print the manifests; needs no credentials")
    grant.add_argument(
        "--without-policy",
        action="store_true",
        help="leave out the admission policy and the rights that need it, as for Kubernetes before 1.30",
    )
    _add_clusters(grant)

    doctor = command(
        "doctor",
        "check the set-up, before or after deploying",
        "Each finding comes with its fix.",
        "--cluster prod",
    )
    doctor.add_argument("--wait", action="store_true", help="wait up to 3 minutes for a healthy canary")
    _add_clusters(doctor)

    status = command(
        "status",
        "show what is being done now, and what is to come",
        "For each cluster: its mode, the marked Nodes, the pods that hold them up, and maintenance.",
        "--watch",
    )
    status.add_argument("--watch", action="store_true", help="keep it up to date until Ctrl-C")
    _add_clusters(status)

    audit = command(
        "audit",
        "find the workloads that a Spot reclaim would hurt",
        "It supposes that each Node is reclaimed in turn. It needs no stack, and exits 1 on a finding.",
        "--selector karpenter.sh/capacity-type=spot",
    )
    audit.add_argument(
        "-l", "--selector", type=_name, metavar="LABELS", help="only these Nodes, as in kubectl"
    )
    _add_clusters(audit)

    plan = command(
        "plan",
        "show what the sweep or an event would do",
        "It only reads, and needs no stack.",
        "ip-10-0-1-23.ec2.internal --event spot",
    )
    plan.add_argument("node", nargs="?", metavar="NODE", help="a Node, a NodeClaim or an instance id")
    plan.add_argument("--event", type=str.lower, choices=EVENTS, metavar="KIND", help=", ".join(EVENTS))
    _add_clusters(plan)

    explain = command(
        "explain",
        "show what was done to an instance, and why",
        "It reads the decision log, so it also works once the Node is gone.",
        "i-0123456789abcdef0",
    )
    explain.add_argument(
        "subject", metavar="NAME", help="an instance id, a Node, or a pod or workload as [NAMESPACE/]NAME"
    )
    explain.add_argument("--days", type=_days, default=15, metavar="N", help="how far back (default: 15)")
    explain.add_argument("--cluster", metavar="NAME", help="only what happened in this cluster")
    _add_log(explain)

    history = command(
        "history",
        "list the disruptions, and sum them up",
        "Those under way and dry runs are listed too. Each filter takes several values: a,b.",
        "--since 24h --result timed-out",
    )
    history.add_argument("--since", type=_span, default="7d", metavar="7d", help="how far back")
    history.add_argument("--cluster", type=_name, metavar="NAME", help="only in this cluster")
    history.add_argument("--pool", type=_name, metavar="NAME", help="only in this node pool or group")
    history.add_argument("--reason", type=_word, metavar="WORD", help="such as spot, hook or retirement")
    history.add_argument("--result", type=_word, metavar="WORD", help="such as timed-out or dry-run")
    _add_log(history)

    pause = command(
        "pause",
        "stop acting, with no deploy",
        "Within 10 s the functions only log, undo and send heartbeats.",
        "prod --for 2h --reason 'database migration'",
    )
    pause.add_argument("--for", dest="duration", type=_span, metavar="2h", help="resume by itself after this")
    pause.add_argument("--reason", type=_reason, metavar="TEXT", help="shown by status and doctor")
    resume = command("resume", "act again after a pause", "It takes effect within 10 s.", "prod")
    for switch in (pause, resume):
        switch.add_argument("only", type=_name, nargs="?", metavar="CLUSTER", help="default: all of them")
        _add_clusters(switch)

    release = command(
        "release",
        "take everything of ours out of a cluster",
        "That is the RBAC, the marks with their cordons and fences, and the Lease. It lists what is left.",
        "prod",
    )
    release.add_argument("only", type=_name, metavar="CLUSTER")
    release.add_argument("--yes", action="store_true", help="do not ask")
    _add_clusters(release, cluster_help=SUPPRESS)

    completion = command(
        "completion",
        "print a script for tab completion",
        "Load it in your shell's start-up file.",
        "bash > ~/.local/share/bash-completion/completions/nodetender",
    )
    completion.add_argument("shell", type=str.lower, choices=("bash", "zsh", "tcsh", "fish"))
    return root


def _add_clusters(one: ArgumentParser, cluster_help: str = "only this cluster, or these: a,b") -> None:
    one.add_argument("--cluster", type=_name, metavar="NAME", help=cluster_help)
    _add_file(one, "--config", "go by these settings, whatever is deployed")
    one.add_argument("--context", type=_name, metavar="NAME", help="go by this kubeconfig context, not EKS")
    _add_stack(one)


def _add_log(one: ArgumentParser) -> None:
    one.add_argument("--log-group", metavar="NAME", help="the log of a stack that is gone")
    _add_stack(one)


def _add_deploy(one: ArgumentParser) -> None:
    one.add_argument("--cluster", type=_name, metavar="NAME", help="all of them, if no file lists them: a,b")
    _add_file(one, "--config", "settings (default: nodetender.yaml)")
    one.add_argument("--stack", type=_name, default="nodetender", metavar="NAME", help="default: nodetender")


def _add_stack(one: ArgumentParser) -> None:
    one.add_argument("--stack", metavar="NAME", help="the stack, if the Region has several")
    _add_credentials(one)


def _add_credentials(one: ArgumentParser) -> None:
    one.add_argument("--profile", type=_name, metavar="NAME", help="the AWS profile (default: AWS_PROFILE)")
    one.add_argument("--region", type=_region, metavar="NAME", help="the stack's (default: AWS_REGION)")


def _add_file(one: _ActionsContainer, flag: str, help: str, **more: Any) -> None:
    action = one.add_argument(flag, type=Path, metavar="FILE", help=help, **more)
    vars(action)["complete"] = "file"  # for `nodetender completion`


def _name(given: str) -> str:
    # An unset shell variable must not come to mean every cluster.
    if not given.strip():
        raise ArgumentTypeError("should not be empty")
    return given.strip()


def _word(given: str) -> str:
    return re.sub(r"(?<=\w)[ _](?=\w)", "-", _name(given).lower())


def _region(given: str) -> str:
    if not re.fullmatch(r"[a-z]{2,4}(-[a-z]+)+-\d{1,2}", region := given.strip().lower()):
        raise ArgumentTypeError("should look like eu-west-1")
    return region


def _span(given: str) -> timedelta:
    if (span := parse_span(given)) and timedelta(seconds=1) <= span <= timedelta(days=3650):
        return span
    raise ArgumentTypeError("should be a duration with its unit, such as 30m, 2h or 7d, up to 3650d")


def _reason(given: str) -> str:
    if len(given) > 500:
        raise ArgumentTypeError("should have at most 500 characters")
    return " ".join(given.encode(errors="replace").decode().split())


def _seconds(given: str) -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(given)) <= 86400:
            return seconds
    raise ArgumentTypeError("should be a number of seconds, above 0 and at most 86400")


def _days(given: str) -> int:
    with suppress(ValueError):
        if 0 < (days := int(given)) <= 3650:
            return days
    raise ArgumentTypeError("should be a whole number of days, from 1 to 3650")
