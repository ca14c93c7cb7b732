"""`gateway serve`, `api` and `worker`."""

import argparse
from typing import TYPE_CHECKING, Any

from channels.contract import CHANNELS, Channel
from gateway.cli.arguments import Commands, add_command, host_and_port, positive
from gateway.common.user_error import UserError

if TYPE_CHECKING:
    from gateway.settings import LiveSettings

# How many processes `serve` and `dev` run unless told otherwise. Each can fill one core. Sending
# costs more than accepting, and with two workers one goes on while the other is replaced.
APIS = 1
WORKERS = 2


def register(commands: Commands) -> None:
    serve = add_command(commands, "serve", "run the API and workers, and a private Redis if redis_url is unset")
    add_serve_arguments(serve)
    serve.set_defaults(run=_serve, reloads=True)

    api = add_command(commands, "api", "run only the API")
    _add_listen(api)
    api.set_defaults(run=_api, reloads=True)

    worker = add_command(commands, "worker", "run only a worker")
    worker.add_argument(
        "--channels", type=_channels, default=CHANNELS, metavar="email,sms", help="deliver only these (default: all)"
    )
    worker.add_argument(
        "--listen", type=host_and_port, metavar="HOST:PORT", help="serve /healthz, /readyz and /metrics here"
    )
    worker.set_defaults(run=_worker, reloads=True)


def add_serve_arguments(parser: argparse.ArgumentParser) -> None:
    _add_listen(parser)
    parser.add_argument("--apis", type=positive, default=APIS, metavar="N", help=f"API processes (default: {APIS})")
    parser.add_argument(
        "--workers", type=positive, default=WORKERS, metavar="N", help=f"worker processes (default: {WORKERS})"
    )


def start_up(**overrides: Any) -> "LiveSettings":
    """Load the settings, with the flags that were given, and set up logging."""

    from gateway.settings import LiveSettings
    from gateway.telemetry import logs

    live = LiveSettings(**{name: value for name, value in overrides.items() if value is not None})
    logs.configure(live.current.log_level)
    return live


def _add_listen(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--listen", type=host_and_port, metavar="HOST:PORT", help="in place of the listen setting")


def _channels(text: str) -> list[Channel]:
    names = {name.strip() for name in text.split(",")}
    if unknown := names.difference(CHANNELS):
        raise argparse.ArgumentTypeError(f'"{min(unknown)}" is not one of {", ".join(CHANNELS)}')
    return [channel for channel in CHANNELS if channel in names]


def _serve(args: argparse.Namespace) -> None:
    from gateway.runtime.serve import serve

    serve(start_up(listen=args.listen), args.apis, args.workers)


def _api(args: argparse.Namespace) -> None:
    live = _with_shared_redis(start_up(listen=args.listen))

    from gateway.runtime.api import run_api
    from gateway.runtime.listener import open_listener

    run_api(live, open_listener(live.current.listen))


def _worker(args: argparse.Namespace) -> None:
    live = _with_shared_redis(start_up())

    from gateway.runtime.listener import open_listener
    from gateway.runtime.worker import run_worker

    run_worker(live, args.channels, args.listen and open_listener(args.listen))


def _with_shared_redis(live: "LiveSettings") -> "LiveSettings":
    if live.current.redis_url is None:
        raise UserError(
            "An API and a worker that run apart need a Redis to share: set redis_url (GATEWAY_REDIS_URL). "
            "Or use `gateway serve`, which runs both and a Redis of their own."
        )
    return live
