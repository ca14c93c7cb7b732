"""`gateway check`: the readiness verdict, for a deploy pipeline."""

import argparse
from contextlib import suppress
from typing import Literal

from gateway.cli.arguments import Commands, add_command
from gateway.cli.output import print_json, print_table
from gateway.common.user_error import UserError


def register(commands: Commands) -> None:
    parser = add_command(commands, "check", "say whether these settings are fit to deliver; exit 1 if not")
    connect = "also log in to each provider, without sending, and look up the senders' SPF, DKIM and DMARC"
    parser.add_argument("--connect", action="store_true", help=connect)
    resolver = "the DNS server for those look-ups, in place of this machine's"
    parser.add_argument("--resolver", type=_dns_server, metavar="ADDRESS[:PORT]", help=resolver)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    import asyncio

    from gateway.settings import LiveSettings

    live = LiveSettings()

    from gateway.health.checks import Check, worst
    from gateway.health.readiness import check_once

    checks = asyncio.run(check_once(live, args.connect))
    if args.connect:
        from gateway.health.domains import domain_checks

        checks += asyncio.run(domain_checks(live, args.resolver))
    if not live.current.redis_url:
        checks.append(Check("redis-server", *_redis_server()))
    verdict, rows = worst(checks), [(check.status, check.name, check.detail) for check in checks]
    if args.json:
        print_json({"status": verdict, "checks": [{"name": n, "status": s, "detail": d} for s, n, d in rows]})
    else:
        print_table(rows)
    return int(verdict == "fail")


def _dns_server(text: str) -> tuple[str, int]:
    from ipaddress import ip_address

    from gateway.settings import Listen

    with suppress(ValueError):
        return str(ip_address(text)), 53
    with suppress(ValueError):
        host, port = Listen.parse(text)
        return str(ip_address(host)), port
    raise argparse.ArgumentTypeError("must be an IP address, such as 192.0.2.53, 127.0.0.1:5353 or [::1]:5353")


def _redis_server() -> tuple[Literal["pass", "fail"], str]:
    from gateway.runtime.redis_binary import find_redis

    try:
        return "pass", f"The private Redis will be {find_redis()}."
    except UserError as error:
        return "fail", str(error)
