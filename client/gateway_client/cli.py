"""`gateway-relay`: runs a relay, and shows and repairs an outbox."""

import argparse
import dataclasses
import json
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gateway_client.connection import Keys
from gateway_client.http import HttpPublisher
from gateway_client.values import MAX_BATCH_ITEMS

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

    from gateway_client.sql import Outbox

# Not GATEWAY_*: a gateway that shares this environment refuses variables that it does not know.
_ENVIRONMENT = """environment:
  RELAY_DATABASE_URL  the application's database, as a SQLAlchemy URL with a sync driver
  RELAY_GATEWAY_URL   the gateway, for run
  RELAY_KEY           one key for every tenant, or a JSON object from tenant (or "*") to key"""


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return _execute(arguments)
    except (ValueError, ImportError) as error:
        print(f"gateway-relay: {error}", file=sys.stderr)
        return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gateway-relay",
        description="Forwards an application's outbox to the notification gateway.",
        epilog=_ENVIRONMENT,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    table = argparse.ArgumentParser(add_help=False)
    table.add_argument("--table", default="gateway_outbox", metavar="[SCHEMA.]NAME", help="default: %(default)s")
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser("run", parents=[table], help="forward rows until SIGTERM")
    run.add_argument("--once", action="store_true", help="try what is due, then exit: 1 if any row was not taken")
    run.add_argument("--batch-size", type=int, default=MAX_BATCH_ITEMS, help="default: %(default)s")
    run.add_argument("--lease", type=float, default=30, help="seconds until a dead relay's rows are free (30)")
    run.add_argument("--poll", type=float, default=0.5, help="seconds between looks at an empty outbox (0.5)")

    status = commands.add_parser("status", parents=[table], help="print the counts and the oldest row's age, as JSON")
    status.add_argument("--max-age", type=float, metavar="SECONDS", help="exit 1 if a row has waited longer")

    listing = commands.add_parser("list", parents=[table], help="print the set-aside rows, one JSON object a line")
    listing.add_argument("--limit", type=int, default=100, help="default: %(default)s")

    for name, summary in (("requeue", "send set-aside rows again"), ("discard", "delete set-aside rows")):
        repair = commands.add_parser(name, parents=[table], help=summary)
        repair.add_argument("ids", nargs="*", metavar="ID")
        repair.add_argument("--all", action="store_true", help="every set-aside row")
    return parser


def _execute(arguments: argparse.Namespace) -> int:
    # Imported here, and first, so that a missing extra gives its own one-line message.
    from gateway_client.sql import Outbox  # noqa: I001
    import sqlalchemy as sa

    schema, _, name = arguments.table.rpartition(".")
    outbox = Outbox(sa.MetaData(), name, schema=schema or None)
    engine = _engine()
    try:
        if arguments.command == "run":
            return _run(arguments, outbox, engine)
        with engine.begin() as connection:
            return _operate(arguments, outbox, connection)
    except sa.exc.DBAPIError as error:
        raise ValueError(f"The database refused: {error.orig}") from None
    finally:
        engine.dispose()


def _engine() -> "Engine":
    import sqlalchemy as sa

    text = _required("RELAY_DATABASE_URL")
    try:
        url = sa.make_url(text)
        is_async = url.get_dialect().is_async
    except (sa.exc.ArgumentError, ValueError):
        # The library's message may quote the password.
        raise ValueError("RELAY_DATABASE_URL must look like postgresql+psycopg://user:password@host/name") from None
    if is_async:
        raise ValueError(f"RELAY_DATABASE_URL needs a sync driver, such as postgresql+psycopg, not {url.drivername}")
    return sa.create_engine(url, pool_pre_ping=True)


def _run(arguments: argparse.Namespace, outbox: "Outbox", engine: "Engine") -> int:
    from gateway_client.sql import Relay

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("gateway_client").setLevel(logging.INFO)
    with HttpPublisher(_required("RELAY_GATEWAY_URL"), _keys()) as publisher:
        relay = Relay(
            outbox, engine, publisher, batch_size=arguments.batch_size, lease=arguments.lease, poll=arguments.poll
        )
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: relay.stop())
        if not arguments.once:
            relay.run()
            return 0
        forwarded = relay.drain()
    print(json.dumps(dataclasses.asdict(forwarded)))
    return 1 if forwarded.held or forwarded.set_aside else 0


def _operate(arguments: argparse.Namespace, outbox: "Outbox", connection: "Connection") -> int:
    if arguments.command == "status":
        status = outbox.status(connection)
        print(json.dumps(dataclasses.asdict(status)))
        return 1 if arguments.max_age is not None and status.oldest_age > arguments.max_age else 0
    if arguments.command == "list":
        for row in outbox.list_set_aside(connection, arguments.limit):
            print(json.dumps(dataclasses.asdict(row) | {"created_at": row.created_at.isoformat()}))
        return 0
    ids = set(arguments.ids)
    if bool(ids) == arguments.all:
        raise ValueError(f"{arguments.command} takes either the ids that `list` shows or --all")
    repair, done = (outbox.requeue, "Requeued") if arguments.command == "requeue" else (outbox.discard, "Discarded")
    count = repair(connection, ids or None)
    print(f"{done} {count}." + (f" {len(ids) - count} of the ids named no set-aside row." if count < len(ids) else ""))
    return 1 if count < len(ids) else 0


def _required(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise ValueError(f"Set {variable}; see gateway-relay --help")
    return value


def _keys() -> Keys:
    text = os.environ.get("RELAY_KEY", "").strip()
    if not text.startswith("{"):
        return text or None
    try:
        keys: dict[str, str] = json.loads(text)
    except ValueError:
        raise ValueError('RELAY_KEY starts with "{" but is not JSON like {"default": "key", "acme": "key"}') from None
    return keys
