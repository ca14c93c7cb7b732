"""`gateway deliveries list`, `show` and `replay`: what became of each message, and sending the failed ones again."""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from channels.contract import CHANNELS
from gateway.cli.arguments import Commands, add_command, past_time, positive
from gateway.cli.output import local_time, print_json, print_table
from gateway.cli.remote import Remote, add_remote_arguments, path_of
from gateway.common.user_error import UserError
from gateway.model.callers import DEFAULT_TENANT
from gateway.model.lanes import DEFAULT_PROVIDER

Delivery = Mapping[str, Any]
_FILTERS = ("code", "channel", "provider", "recipient", "tenant", "since", "until")
_READERS = ("admin", "read", "send")
_LARGEST_PAGE = 500
_REPLAY_STEP = 1000
_LONGEST_REASON = 80  # in a table; `show` gives all of it


def register(commands: Commands) -> None:
    parser = add_command(commands, "deliveries", "find deliveries, see their attempts, and replay the failed ones")
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    listing = add_command(actions, "list", "list deliveries, newest first")
    listing.add_argument("--status", help="such as failed, retrying or sent")
    listing.add_argument("--limit", type=positive, default=50, metavar="N", help="at most this many (default: 50)")
    _add_filters(listing)

    show = add_command(actions, "show", "show every attempt, in the provider's own words")
    show.add_argument("id", help="of a delivery or a notification")

    replay = add_command(actions, "replay", "send failed deliveries again")
    replay.add_argument("id", nargs="?", help="of a delivery or a notification; or use filters")
    replay.add_argument("--all", action="store_true", help="every failed delivery")
    replay.add_argument("--dry-run", action="store_true", help="only count what matches")
    _add_filters(replay)

    for each, run in ((listing, _list), (show, _show), (replay, _replay)):
        add_remote_arguments(each)
        each.set_defaults(run=run)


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


def _add_filters(parser: argparse.ArgumentParser) -> None:
    filters = parser.add_argument_group("filters")
    filters.add_argument("--code")
    filters.add_argument("--channel", choices=CHANNELS)
    filters.add_argument("--provider", help="a named one, or default")
    filters.add_argument("--recipient", help="an address, or an id from the recipient directory")
    filters.add_argument("--tenant")
    filters.add_argument("--since", type=past_time, metavar="WHEN", help="a time, or an age such as 30m, 2h or 7d")
    filters.add_argument("--until", type=past_time, metavar="WHEN")


def _filters(args: argparse.Namespace, *more: str) -> dict[str, Any]:
    filters = {name: value for name in (*_FILTERS, *more) if (value := getattr(args, name)) is not None}
    if empty := [name for name, value in filters.items() if not value]:
        raise UserError(f"--{empty[0]} is empty")  # an unset shell variable must not widen a replay
    return filters


def _path(id: str) -> str:
    return path_of("deliveries" if re.search(r"-\d+$", id) else "notifications", id)


def _list(args: argparse.Namespace) -> None:
    remote, query = Remote(args, _READERS, args.tenant), _filters(args, "status")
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
    found = Remote(args, _READERS).get(_path(args.id))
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


def _replay(args: argparse.Namespace) -> int:
    filters = _filters(args)
    if args.id and (filters or args.all or args.dry_run):
        raise UserError("Give either an id, or filters with --all and --dry-run.")
    if not (args.id or filters or args.all):
        raise UserError("Say what to replay: an id, a filter such as --since 2h, or --all.")
    remote = Remote(args, roles=("admin", "send"), tenant=args.tenant)
    if args.id:
        replayed = remote.post(f"{_path(args.id)}/replay")
        if args.json:
            print_json(replayed)
        else:
            print_deliveries(replayed.get("deliveries", [replayed]))
        return 0

    filters["status"] = "failed"
    expected = remote.post("/deliveries/replay", filters | {"dry_run": True})["matched"]
    totals = Counter(matched=expected, replayed=0, refused=0)
    if not args.dry_run:
        totals = _replay_in_steps(remote, filters, expected)
    if args.json:
        print_json(totals)
    elif args.dry_run:
        print(f"Failed deliveries that match: {expected:,}. Nothing was replayed.")
    else:
        print(f"Replayed {totals['replayed']:,} of {totals['matched']:,}.")
        if totals["refused"]:
            print(f"{totals['refused']:,} cannot be sent again. Replay one of them by its id to see why.")
    return int(totals["refused"] > 0)


def _replay_in_steps(remote: Remote, filters: dict[str, Any], expected: int) -> Counter[str]:
    totals: Counter[str] = Counter()
    request = filters | {"limit": _REPLAY_STEP}
    while True:
        step = remote.post("/deliveries/replay", request)
        totals.update({name: step[name] for name in ("matched", "replayed", "refused")})
        if not step["next"]:
            return totals
        request["cursor"] = step["next"]
        progress = f"{totals['matched']:,} of {expected:,}"
        print(progress, end="\r" if sys.stderr.isatty() else "\n", file=sys.stderr, flush=True)
