"""Every benchmark, or those named. All traffic stays on loopback. Run it on a machine that is doing nothing else."""

import argparse
import os
import platform
import resource
import sys
from pathlib import Path

import uvloop

from benchmarks import limits, relay, scale, slots, tenants, throughput, upgrade

PARTS = {
    "peers": throughput.peers,
    "variety": throughput.variety,
    "intake": scale.intake,
    "backlog": scale.backlog,
    "tenants": tenants.run,
    "templates": scale.many_templates,
    "idle": scale.idle,
    "relay": relay.run,
    "upgrade": upgrade.run,
    "limits": limits.run,
    "slots": slots.run,
}


def main():
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--runs", type=int, default=3, help="a rate is the median of this many (default: 3)")
    parser.add_argument("--only", default="", help="only the rows, or samples for `templates`, named so")
    parser.add_argument("--backlog", type=int, default=1_000_000, help="size of the larger backlog")
    parser.add_argument("--chart", type=Path, help="write the result of `peers` here, as SVG")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(10_000, most_files), most_files))
    sys.stdout.reconfigure(line_buffering=True)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for part in options.parts or PARTS:
        print(f"\n{part}")
        uvloop.run(PARTS[part](options))


main()
