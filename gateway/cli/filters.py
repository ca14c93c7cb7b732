"""The flags that choose deliveries."""

import argparse
from typing import Any

from channels.contract import CHANNELS
from gateway.cli.arguments import past_time
from gateway.common.user_error import UserError

_NAMES = (
    *("status", "notification", "code", "channel", "provider", "recipient", "tenant"),
    *("since", "until", "changed_since"),
)


def add_filters(parser: argparse.ArgumentParser, statuses: str) -> None:
    filters = parser.add_argument_group("filters", "WHEN is a time, or an age such as 30m, 2h or 7d.")
    filters.add_argument("--status", help=statuses)
    filters.add_argument("--notification", metavar="ID")
    filters.add_argument("--code")
    filters.add_argument("--channel", choices=CHANNELS)
    filters.add_argument("--provider", help="a named one, or default")
    filters.add_argument("--recipient", help="an address, or an id from the recipient directory")
    filters.add_argument("--tenant")
    filters.add_argument("--since", type=past_time, metavar="WHEN", help="accepted then or later")
    filters.add_argument("--until", type=past_time, metavar="WHEN", help="accepted before then")
    filters.add_argument("--changed-since", type=past_time, metavar="WHEN", help="got its status then or later")


def given_filters(args: argparse.Namespace) -> dict[str, Any]:
    filters = {name: value for name in _NAMES if (value := getattr(args, name)) is not None}
    if empty := [name for name, value in filters.items() if not value]:
        raise UserError(f"--{empty[0]} is empty")  # an unset shell variable must not widen what is acted on
    return filters
