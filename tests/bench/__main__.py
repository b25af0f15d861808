"""Runs the benchmarks. A wrong outcome fails the run; a missed target is only reported."""

import argparse
import os
import sys
import time
import traceback
from pathlib import Path

from tests.bench import report
from tests.bench.cases import cold_start, commands, drain, event, export, outage, storm, sweep
from tests.bench.figures import Wrong
from tests.bench.rig import Rig

BENCHMARKS = {
    "cold-start": cold_start.measure,
    "lone": drain.lone_warning,
    "drain": drain.storm,
    "slow": drain.slow_server,
    "cordon": storm.of_nodes,
    "claims": storm.of_claims,
    "event": event.by_cluster_size,
    "fleet": event.by_fleet_size,
    "sweep": sweep.measure,
    "commands": commands.measure,
    "export": export.measure,
    "outage": outage.measure,
}


def main():
    options = _parse()
    options.out.mkdir(parents=True, exist_ok=True)
    conditions = report.conditions(options) | {"load before": round(os.getloadavg()[0], 2)}
    results = {}
    with Rig(options) as rig:
        rig.start()
        for name in (name for name in BENCHMARKS if name in (options.names or BENCHMARKS)):
            results[name] = _run(rig, name)
            (options.out / "results.json").write_text(report.to_json(conditions, results))

    figures = [figure for result in results.values() for figure in result["figures"]]
    summary = f"{report.table(figures)}\n\n{', '.join(f'{k}: {v}' for k, v in conditions.items())}\n"
    (options.out / "results.md").write_text(summary)
    print(f"\n{summary}\nThe table and the raw results are in {options.out}/")
    if wrong := [f"{name}: {result['wrong']}" for name, result in results.items() if result["wrong"]]:
        sys.exit("\n".join(["Wrong outcomes:", *wrong]))


def _run(rig, name):
    print(name, file=sys.stderr, flush=True)
    began, figures, wrong = time.monotonic(), [], []
    try:
        for figure in BENCHMARKS[name](rig):
            print(report.breakdown(figure), file=sys.stderr, flush=True)
            figures.append(figure)
    except Wrong as error:
        wrong.append(str(error))
    except Exception as error:  # the others are still worth their minutes
        traceback.print_exc()
        wrong.append(repr(error))
    try:
        rig.tidy()
    except Wrong as error:
        wrong.append(str(error))
    seconds = round(time.monotonic() - began)
    print(f"  {'WRONG: ' + '; '.join(wrong) if wrong else 'done'} ({seconds} s)", file=sys.stderr, flush=True)
    return {"figures": [] if wrong else figures, "wrong": "; ".join(wrong), "seconds": seconds}


def _parse():
    listed = "\n".join(f"  {name:12}{run.__doc__.splitlines()[0]}" for name, run in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        prog="python -m tests.bench",
        description=__doc__,
        epilog=f"benchmarks:\n{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="which to run (default: all)")
    parser.add_argument(
        "--scale", type=float, default=1, help="of clusters and storms, from 0.02 (default: 1)"
    )
    parser.add_argument("--rounds", type=int, default=3, help="to take the median of, up to 9 (default: 3)")
    parser.add_argument("--out", type=Path, default=Path(".bench"), help="for the results (default: .bench)")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]}. Choose from: {', '.join(BENCHMARKS)}")
    if not (0.02 <= options.scale <= 2 and 1 <= options.rounds <= 9):
        parser.error("--scale goes from 0.02 to 2, and --rounds from 1 to 9")
    return options


if __name__ == "__main__":
    main()
