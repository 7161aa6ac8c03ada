"""`python -m lab record` and `python -m lab demo`."""

import argparse
import os
import sys
from pathlib import Path

from lab.demo import record_demo
from lab.recipes import SPLITS, all_recipes, jobs
from lab.record import REPOSITORY, record_jobs

DEMO = REPOSITORY / "src/flowhawk/data/demo.pcap.zst"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m lab", description="Record labelled captures. Needs root.")
    commands = parser.add_subparsers(dest="command", required=True)
    record = commands.add_parser("record", help="record a split's runs, skipping those already there")
    record.add_argument("--split", choices=SPLITS, required=True)
    record.add_argument("--out", type=Path, required=True, metavar="DIR")
    record.add_argument("--seed", type=int, default=0, help="another seed gives other settings")
    record.add_argument("--only", action="append", choices=sorted(all_recipes()), metavar="KIND", help="%(choices)s")
    record.add_argument("--parallel", type=int, default=16, help="runs at a time (default %(default)s)")
    demo = commands.add_parser("demo", help="record the capture that `flowhawk demo` reads")
    demo.add_argument("--out", type=Path, default=DEMO, metavar="FILE")
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("making network namespaces needs root")
    if arguments.command == "demo":
        return record_demo(arguments.out)
    wanted = [job for job in jobs(arguments.split, arguments.seed) if job.kind in (arguments.only or [job.kind])]
    rejected = record_jobs(wanted, arguments.out, arguments.parallel)
    print(f"{len(wanted) - rejected} runs in {arguments.out}; {rejected} rejected")
    return 1 if rejected else 0


if __name__ == "__main__":
    sys.exit(main())
