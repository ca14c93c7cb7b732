"""`gateway dev`: everything on loopback, with nothing to configure first."""

import argparse
import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from channels.contract import CHANNELS
from gateway.cli.arguments import Commands, add_command
from gateway.cli.processes import add_serve_arguments, start_up
from gateway.common.loopback import is_loopback
from gateway.common.user_error import UserError

if TYPE_CHECKING:
    from gateway.settings import Settings

FIRST_SAMPLE = "order.shipped"


def register(commands: Commands) -> None:
    parser = add_command(commands, "dev", "try it: serve on loopback, capturing every channel that is not configured")
    add_serve_arguments(parser)
    parser.set_defaults(run=_run, reloads=True)


def _run(args: argparse.Namespace) -> None:
    from gateway.runtime.serve import serve

    if args.listen and not is_loopback(args.listen.host):
        raise UserError("`gateway dev` listens on loopback only. To be reached from elsewhere, use `gateway serve`.")
    live = start_up(dev=True, edition="development", listen=args.listen)
    if not is_loopback(live.current.listen.host):
        live.adjust(listen=live.current.listen._replace(host="127.0.0.1"))
    settings = live.current
    serve(live, args.apis, args.workers, on_started=lambda: print(_welcome(settings), flush=True))


def _welcome(settings: "Settings") -> str:
    from gateway.templating import SAMPLES

    url = settings.listen.local_url
    folder = settings.templates if settings.templates.exists() else SAMPLES
    samples = f"the bundled samples, until {settings.templates}/ exists (`gateway init` copies them there)"
    adapters = ", ".join(f"{name}: {settings.channels[name].accounts[0].adapter}" for name in CHANNELS)
    return f"""
The gateway is running for development. Ctrl-C stops it.

  Console    {url}/console
  API docs   {url}/docs
  Templates  {samples if folder is SAMPLES else folder}
  Channels   {adapters}
  Redis      {"the one at redis_url" if settings.redis_url else f"private, with its data in {settings.data_dir}"}

{_first_step(settings, folder)}
"""


def _first_step(settings: "Settings", folder: Path) -> str:
    request = _example_request(folder)
    if request is None:
        return "To write a template, run: gateway templates new"
    curl = f"curl {settings.listen.local_url}/notify -H 'Content-Type: application/json'"
    body = shlex.quote(json.dumps(request, default=str))
    if not settings.keys:
        return f"Send a notification:\n\n  {curl} -d {body}"
    return (
        "Set GATEWAY_KEY to the secret of one of your keys, then send a notification:\n\n"
        f'  {curl} -H "Authorization: Bearer $GATEWAY_KEY" -d {body}'
    )


def _example_request(folder: Path) -> dict[str, object] | None:
    from gateway.kinds import KINDS
    from gateway.templating import load, read_folder
    from gateway.templating.previews import EXAMPLE_RECIPIENT, sample_parameters

    templates = load(read_folder(folder), compiled=False).templates
    for code in sorted(templates, key=lambda code: code != FIRST_SAMPLE):
        template = templates[code]
        wanted = (KINDS[channel].address_field for channel in template.spec.channels)
        fields = [field for field in wanted if field in EXAMPLE_RECIPIENT]
        if fields or template.spec.to:
            optional = {name for name, schema in template.spec.parameters.declared.items() if "default" in schema}
            parameters = {name: value for name, value in sample_parameters(template).items() if name not in optional}
            to = {"to": {fields[0]: EXAMPLE_RECIPIENT[fields[0]]}} if fields else {}
            return {"code": code, "parameters": parameters, **to}
    return None
