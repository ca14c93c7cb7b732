"""`gateway send`: one notification from a shell."""

import argparse
import base64
import sys
import time
import uuid
from pathlib import Path
from typing import Any

from gateway.cli.arguments import Commands, add_command, future_time, positive
from gateway.cli.deliveries import print_deliveries
from gateway.cli.output import plain, print_json
from gateway.cli.remote import Remote, Unanswered, add_remote_arguments, path_of
from gateway.common.user_error import UserError
from gateway.model.statuses import OPEN, PRIORITIES

_RECIPIENT_FIELDS = ("id", "email", "phone", "webhook", "name", "locale", "timezone")
_REQUEST_FIELDS = ("cc", "bcc", "reply_to", "send_at", "expires_in", "priority", "tenant")
_WENT_WELL = {"sent", "delivered", "captured"}


def register(commands: Commands) -> None:
    parser = add_command(commands, "send", "send a notification through a running gateway")
    parser.epilog = "Example: gateway send order.shipped order=A-1001 --email zoe@example.com --wait"
    parser.add_argument("code", help="the template's code")
    parser.add_argument(
        "pairs", nargs="*", metavar="NAME=TEXT", help="a parameter; NAME:=JSON for a number, list or object"
    )
    parser.add_argument("--parameters", metavar="FILE", help="a JSON object of parameters; - is standard input")
    parser.add_argument("--wait", action="store_true", help="wait for the outcome; exit 1 if anything was not sent")
    parser.add_argument("--timeout", type=positive, default=60, metavar="SECONDS", help="for --wait (default: 60)")

    to = parser.add_argument_group("recipient (default: the template's [to])")
    to.add_argument("--email")
    to.add_argument("--phone")
    webhook = to.add_mutually_exclusive_group()
    webhook.add_argument("--webhook", metavar="URL")
    webhook.add_argument(
        "--endpoint", dest="webhook", type=lambda name: {"endpoint": name}, metavar="NAME", help="a named webhook"
    )
    to.add_argument("--id", help="from the recipient directory")
    to.add_argument("--name")
    to.add_argument("--locale")
    to.add_argument("--timezone")

    more = parser.add_argument_group("message")
    more.add_argument("--tenant", help="for a key that acts for several (default: the key's own)")
    more.add_argument("--cc", action="append", metavar="EMAIL")
    more.add_argument("--bcc", action="append", metavar="EMAIL")
    more.add_argument("--reply-to", metavar="EMAIL")
    more.add_argument("--attach", action="append", type=Path, default=[], metavar="FILE")
    more.add_argument(
        "--inline", action="append", type=_inline, default=[], metavar="ID=FILE", help="an image, shown as cid:ID"
    )
    more.add_argument("--send-at", type=future_time, metavar="WHEN", help="a time, or a delay such as 2h")
    more.add_argument("--expires-in", type=positive, metavar="SECONDS")
    more.add_argument("--priority", choices=PRIORITIES)
    more.add_argument("--idempotency-key", metavar="KEY", help="the same key and request sends once")
    add_remote_arguments(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    request = _request(args)
    remote = Remote(args, roles=("send", "admin"), tenant=args.tenant)
    try:
        notification = remote.post("/notify", request)
    except Unanswered as error:
        again = f"--idempotency-key {request['idempotency_key']}"
        raise UserError(f"{error}\nTo try again with no risk of sending twice, add {again}") from None
    if not args.json:
        print(f"Accepted as {plain(notification['id'])}", flush=True)
    if args.wait:
        notification = _wait(remote, notification["id"], args.timeout)
    if args.json:
        print_json(notification)
    else:
        print_deliveries(notification["deliveries"])
    return int(args.wait and not _statuses(notification) <= _WENT_WELL)


def _request(args: argparse.Namespace) -> dict[str, Any]:
    request = {"code": args.code, "parameters": _parameters(args), **_given(args, _REQUEST_FIELDS)}
    request["idempotency_key"] = args.idempotency_key or uuid.uuid4().hex
    if to := _given(args, _RECIPIENT_FIELDS):
        request["to"] = to
    if files := [*map(_attachment, args.attach), *(_attachment(path) | {"content_id": id} for id, path in args.inline)]:
        request["attachments"] = files
    return request


def _given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _parameters(args: argparse.Namespace) -> dict[str, Any]:
    parameters = {}
    if args.parameters:
        content = sys.stdin.buffer.read() if args.parameters == "-" else Path(args.parameters).read_bytes()
        parameters = _json(content.removeprefix(b"\xef\xbb\xbf"), args.parameters)
        if not isinstance(parameters, dict):
            raise UserError(f'{args.parameters} must hold one JSON object, such as {{"order": "A-1001"}}')
    for pair in args.pairs:
        name, equals, text = pair.partition("=")
        if not equals or not name.rstrip(":"):
            raise UserError(f'"{plain(pair)}" is not a parameter: write NAME=TEXT, or NAME:=JSON')
        parameters[name.removesuffix(":")] = _json(text, name[:-1]) if name.endswith(":") else text
    return parameters


def _json(content: bytes | str, what: str) -> Any:
    from gateway.common import jsoncodec

    try:
        return jsoncodec.decode(content)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{what}: {error}") from None


def _inline(text: str) -> tuple[str, Path]:
    content_id, _, path = text.partition("=")
    if not (content_id and path):
        raise argparse.ArgumentTypeError("write ID=FILE, as in chart=week.png")
    return content_id, Path(path)


def _attachment(path: Path) -> dict[str, str]:
    """The gateway tells its type."""
    return {"filename": path.name, "content": base64.b64encode(path.read_bytes()).decode()}


def _wait(remote: Remote, id: str, seconds: int) -> Any:
    deadline, pause = time.monotonic() + seconds, 0.02
    while _statuses(notification := remote.get(path_of("notifications", id))) & OPEN:
        if time.monotonic() > deadline:
            print(
                f"Still open after {seconds} s. It stays queued; `gateway check` shows whether a worker runs.",
                file=sys.stderr,
            )
            break
        time.sleep(pause)
        pause = min(pause * 2, 1)
    return notification


def _statuses(notification: Any) -> set[str]:
    return {delivery["status"] for delivery in notification["deliveries"]}
