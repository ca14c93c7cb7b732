"""`gateway deliveries replay`, `cancel`, `delete`, `retry` and `resend`."""

import argparse
import sys
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from gateway.cli.arguments import Commands, add_command
from gateway.cli.filters import add_filters, given_filters
from gateway.cli.output import plain, print_json
from gateway.cli.remote import Remote, Unanswered, add_remote_arguments, is_delivery, path_of, path_of_id
from gateway.common.user_error import UserError

_ROLES = ("admin", "send")
_STEP = 1000


class _Bulk(NamedTuple):
    name: str
    done: str
    summary: str
    status: str  # unless another is given
    statuses: str


_BULK = (
    _Bulk("replay", "replayed", "send failed or suppressed deliveries again", "failed", "failed, or suppressed"),
    _Bulk("cancel", "cancelled", "stop open deliveries", "open", "open, or one of scheduled, queued and retrying"),
    _Bulk("delete", "deleted", "remove failed deliveries for good", "failed", "only failed"),
)


def register(actions: Commands, print_table: Callable[[Sequence[Mapping[str, Any]]], None]) -> None:
    parsers = []
    for verb in _BULK:
        parsers.append(parser := add_command(actions, verb.name, verb.summary))
        parser.add_argument("id", nargs="?", help="of a delivery or a notification; or use filters")
        parser.add_argument("--all", action="store_true", help="every delivery with that status")
        parser.add_argument("--dry-run", action="store_true", help="only count what matches")
        add_filters(parser, f"{verb.statuses} (default: {verb.status})")
        parser.set_defaults(run=_by_id_or_filters, verb=verb)

    retry = add_command(actions, "retry", "make a waiting delivery due now")
    resend = add_command(actions, "resend", "send a closed delivery again, as a new one")
    for parser, run in ((retry, _retry), (resend, _resend)):
        parser.add_argument("id", help="of a delivery")
        parser.set_defaults(run=run)
    resend.add_argument("--idempotency-key", metavar="KEY", help="the same key sends once")

    for parser in (*parsers, retry, resend):
        add_remote_arguments(parser)
        parser.set_defaults(print_table=print_table)


def _print(args: argparse.Namespace, answer: Mapping[str, Any]) -> None:
    """A delivery, a notification, or nothing for what was deleted."""
    if args.json:
        print_json(answer)
    elif answer:
        args.print_table(answer.get("deliveries", [answer]))
    else:
        print("Deleted.")


def _retry(args: argparse.Namespace) -> None:
    _print(args, Remote(args, _ROLES).post(f"{path_of('deliveries', args.id)}/retry"))


def _resend(args: argparse.Namespace) -> None:
    key = args.idempotency_key or uuid.uuid4().hex
    if not (key.isascii() and key.isprintable() and key == key.strip()):
        raise UserError("--idempotency-key goes in a header, so it takes only ASCII, with no space at either end.")
    try:
        new = Remote(args, _ROLES).post(f"{path_of('deliveries', args.id)}/resend", headers={"idempotency-key": key})
    except Unanswered as error:
        raise UserError(f"{error}\nTo try again with no risk of sending twice, add --idempotency-key {key}") from None
    _print(args, new)


def _by_id_or_filters(args: argparse.Namespace) -> int:
    verb, filters = args.verb, given_filters(args)
    if args.id == "":
        raise UserError("The id is empty.")
    if args.id and (filters or args.all or args.dry_run):
        raise UserError("Give either an id, or filters with --all and --dry-run.")
    # A status alone narrows nothing that the verb does not.
    if not (args.id or args.all or filters.keys() - {"status"}):
        raise UserError(f"Say what to {verb.name}: an id, a filter such as --since 2h, or --all.")
    remote = Remote(args, _ROLES, args.tenant)
    if args.id and verb.name == "delete" and not is_delivery(args.id):
        filters = {"notification": remote.get(path_of_id(args.id))["id"]}
    elif args.id:
        _print(args, remote.post(f"{path_of_id(args.id)}/{verb.name}"))
        return 0
    return _by_filters(args, remote, verb, {"status": verb.status} | filters)


def _by_filters(args: argparse.Namespace, remote: Remote, verb: _Bulk, filters: dict[str, Any]) -> int:
    totals, refusals = _in_steps(remote, verb, filters | {"dry_run": True}, 10 * _STEP, "Counted {:,}")
    if totals["matched"] and not args.dry_run:
        totals, refusals = _in_steps(remote, verb, filters, _STEP, f"{{:,}} of {totals['matched']:,}")
    if args.json:
        print_json({**totals, "refusals": refusals})
    else:
        if args.dry_run:
            matching = f"{filters['status'].capitalize()} deliveries that match: {totals['matched']:,}"
            print(f"{matching}. Nothing was {verb.done}.")
        else:
            print(f"{verb.done.capitalize()} {totals[verb.done]:,} of {totals['matched']:,}.")
        for reason, count in refusals.most_common():
            print(f"{count:,} cannot be {verb.done}: {plain(reason)}.")
    return int(totals["refused"] > 0 and not args.dry_run)


def _in_steps(
    remote: Remote, verb: _Bulk, filters: dict[str, Any], size: int, progress: str
) -> tuple[Counter[str], Counter[str]]:
    """The totals, and how many were refused for each reason. No request runs for long enough to time out."""
    totals, refusals, request = Counter[str](), Counter[str](), filters | {"limit": size}
    while True:
        step = remote.post(f"/deliveries/{verb.name}", request)
        totals.update({name: step[name] for name in ("matched", verb.done, "refused")})
        refusals.update(step.get("refusals"))
        if not step["next"]:
            return totals, refusals
        request["cursor"] = step["next"]
        line = progress.format(totals["matched"])
        print(line, end="\x1b[K\r" if sys.stderr.isatty() else "\n", file=sys.stderr, flush=True)
