"""`gateway check`: the readiness verdict, for a deploy pipeline."""

import argparse
from typing import Literal

from gateway.cli.arguments import Commands, add_command
from gateway.cli.output import print_json, print_table
from gateway.common.user_error import UserError


def register(commands: Commands) -> None:
    parser = add_command(commands, "check", "say whether these settings are fit to deliver; exit 1 if not")
    parser.add_argument("--connect", action="store_true", help="also log in to each provider, without sending")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    import asyncio

    from gateway.settings import LiveSettings

    live = LiveSettings()

    from gateway.health.checks import Check, worst
    from gateway.health.readiness import check_once

    checks = asyncio.run(check_once(live, args.connect))
    if not live.current.redis_url:
        checks.append(Check("redis-server", *_redis_server()))
    verdict, rows = worst(checks), [(check.status, check.name, check.detail) for check in checks]
    if args.json:
        print_json({"status": verdict, "checks": [{"name": n, "status": s, "detail": d} for s, n, d in rows]})
    else:
        print_table(rows)
    return int(verdict == "fail")


def _redis_server() -> tuple[Literal["pass", "fail"], str]:
    from gateway.runtime.redis_binary import find_redis

    try:
        return "pass", f"The private Redis will be {find_redis()}."
    except UserError as error:
        return "fail", str(error)
