"""`gateway deliveries list` and `show`: what became of each message."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from gateway.cli import verbs
from gateway.cli.arguments import Commands, add_command, positive
from gateway.cli.filters import add_filters, given_filters
from gateway.cli.output import local_time, print_json, print_table
from gateway.cli.remote import Remote, add_remote_arguments, path_of_id
from gateway.model.callers import DEFAULT_TENANT
from gateway.model.lanes import DEFAULT_PROVIDER

Delivery = Mapping[str, Any]
_LONGEST_REASON = 80  # in a table; `show` gives all of it
_READERS = ("admin", "read", "send")
_LARGEST_PAGE = 500


def register(commands: Commands) -> None:
    parser = add_command(commands, "deliveries", "find deliveries, see their attempts, and act on them")
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    listing = add_command(actions, "list", "list deliveries, newest first")
    listing.add_argument("--limit", type=positive, default=50, metavar="N", help="at most this many (default: 50)")
    add_filters(listing, "such as failed, sent or open")

    show = add_command(actions, "show", "show every attempt, in the provider's own words")
    show.add_argument("id", help="of a delivery or a notification")

    for each, run in ((listing, _list), (show, _show)):
        add_remote_arguments(each)
        each.set_defaults(run=run)
    verbs.register(actions, print_deliveries)


def print_deliveries(deliveries: Sequence[Delivery]) -> None:
    """A table, less the columns that are empty."""
    rows = [_summary(delivery) for delivery in deliveries]
    columns = [name for name in rows[0] if any(row[name] for row in rows)] if rows else []
    print_table(([row[name] for name in columns] for row in rows), header=columns)


def _summary(delivery: Delivery) -> dict[str, object]:
    attempts = delivery.get("attempts", ())
    why = delivery.get("reason") or (attempts[-1].get("error") if attempts else None) or ""
    return {
        "ID": delivery["id"],
        "CREATED": "created_at" in delivery and local_time(delivery["created_at"]),
        "TENANT": None if delivery.get("tenant") == DEFAULT_TENANT else delivery.get("tenant"),
        "CODE": delivery.get("code"),
        "CHANNEL": delivery["channel"],
        "TO": delivery.get("address"),
        "STATUS": delivery["status"],
        "TRIES": len(attempts),
        "WHY": why if len(why) <= _LONGEST_REASON else f"{why[: _LONGEST_REASON - 3]}...",
    }


def _list(args: argparse.Namespace) -> None:
    remote, query = Remote(args, _READERS, args.tenant), given_filters(args)
    found: list[Delivery] = []
    while True:
        page = remote.get("/deliveries", query | {"limit": min(args.limit - len(found), _LARGEST_PAGE)})
        found += page["deliveries"]
        query["cursor"] = page["next"]
        if not page["next"] or len(found) >= args.limit:
            break
    if args.json:
        print_json({"deliveries": found, "next": page["next"]})
        return
    print_deliveries(found)
    if not found:
        print("No deliveries match.", file=sys.stderr)
    elif page["next"]:
        print(f"These are the newest {len(found):,}. Raise --limit to look further.", file=sys.stderr)


def _show(args: argparse.Namespace) -> None:
    found = Remote(args, _READERS).get(path_of_id(args.id))
    if args.json:
        print_json(found)
        return
    for number, delivery in enumerate(found.get("deliveries", [found])):
        if number:
            print()
        _print_in_full(delivery)


def _print_in_full(delivery: Delivery) -> None:
    next_attempt = delivery.get("next_attempt_at")
    facts = {
        "Delivery": delivery["id"],
        "Code": delivery["code"],
        "Tenant": delivery["tenant"],
        "To": f"{delivery['address']} ({delivery['channel']})",
        "Provider": delivery.get("provider"),
        "Created": local_time(delivery["created_at"]),
        "Status": delivery["status"],
        "Changed": "changed_at" in delivery and local_time(delivery["changed_at"]),
        "Reason": delivery.get("reason"),
        "Next attempt": next_attempt and local_time(next_attempt),
    }
    print_table(fact for fact in facts.items() if fact[1])
    if attempts := delivery["attempts"]:
        rows = (
            (local_time(it["at"]), _tried_by(it), it.get("kind") or "ok", it.get("error") or it.get("provider_id"))
            for it in attempts
        )
        print_table(rows, header=("ATTEMPT", "ADAPTER", "RESULT", "THE PROVIDER SAID"), indent="  ")


def _tried_by(attempt: Mapping[str, Any]) -> str:
    provider, adapter = attempt.get("provider", DEFAULT_PROVIDER), attempt["adapter"] or ""
    return adapter if provider == DEFAULT_PROVIDER else f"{adapter} ({provider})"
