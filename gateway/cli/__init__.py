"""The `gateway` command. Each module registers its commands, and imports anything heavy only when one is run."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from gateway.cli import check, deliveries, dev, init, processes, send, templates
from gateway.common.user_error import UserError
from gateway.runtime.hangups import hold_hangups


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may not have every character of a name
    parser = _parser()
    args, rest = parser.parse_known_args(arguments)
    if hasattr(args, "pairs") and not any(word.startswith("-") for word in rest):
        args.pairs = [*args.pairs, *rest]  # argparse gives up on a list of positionals at the first flag
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if not hasattr(args, "run"):
        parser.print_help()
        return 2
    if hasattr(args, "reloads"):
        hold_hangups()  # before the slow imports
    try:
        status: int = args.run(args) or 0
        sys.stdout.flush()
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(f"gateway: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"gateway {version('notification-gateway')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gateway",
        description="Deliver email, SMS and webhooks. To try it: gateway dev",
        epilog="Settings come from ./gateway.toml (or GATEWAY_CONFIG), .env, secret files and GATEWAY_* variables.",
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for module in (dev, init, processes, check, send, deliveries, templates):
        module.register(commands)
    return parser
