"""The long chaos run: python -m tests.chaos"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.accounts import HARMS
from tests.chaos.run import run_chaos
from tests.chaos.scenes import SCENES
from tests.support.skips import in_ci

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description="Exits 1 if anything comes to harm.")
parser.add_argument("--notifications", type=int, default=100_000)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--scene", choices=SCENES, action="append", help="only this one")
arguments = parser.parse_args()

folder, started = Path(tempfile.mkdtemp(prefix="gateway-chaos-")), time.monotonic()
print(f"Logs are in {folder}, and stay there if the run fails.", flush=True)
has_failed = False
for name, played in run_chaos(folder, arguments.notifications, arguments.seed, arguments.scene or SCENES).items():
    result = played.result()
    print(f"\n{name.capitalize()}")
    for table in (result.faults, dict.fromkeys(HARMS, 0) | result.counts) if result.faults else ():
        print("", *(f"{count:>8,}  {what}" for what, count in sorted(table.items())), sep="\n")
    if result.left_out:
        print(f"Left out: {result.omissions}.")
    has_failed |= bool(result.harms or (result.left_out and in_ci()))
print(f"\nSeed {arguments.seed}, {time.monotonic() - started:.0f} s.")
if has_failed:
    sys.exit(1)
shutil.rmtree(folder)
