"""`gateway templates`: write, list, check and preview templates, with no Redis and no providers."""

import argparse
import gc
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from channels.contract import CHANNELS, Channel
from gateway.cli.arguments import Commands, add_command
from gateway.cli.output import plain, print_json, print_table
from gateway.common.user_error import UserError

if TYPE_CHECKING:
    from gateway.kinds.contract import RenderedEmail
    from gateway.model.tenants import Tenant
    from gateway.rendering.errors import TemplateProblem
    from gateway.templating import Preview

_FILES_WORTH_A_POOL = 1_000


def register(commands: Commands) -> None:
    group = add_command(commands, "templates", "write, check and preview templates")
    actions = group.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def action(name: str, summary: str, run: Callable[[argparse.Namespace], int]) -> argparse.ArgumentParser:
        parser = add_command(actions, name, summary)
        parser.add_argument("--templates", type=Path, metavar="DIR", help="the folder (default: from the settings)")
        parser.set_defaults(run=run)
        return parser

    new = action("new", "start a template, or a translation of one; asks for what the flags leave out", _new)
    new.add_argument("code", nargs="?", help="such as invoice.due")
    new.add_argument("--description", help="one line on when it is sent")
    new.add_argument("--channels", help=f"any of {','.join(CHANNELS)} (default: email)")
    new.add_argument("--parameters", help="names that callers will send, such as invoice,amount")
    new.add_argument("--format", choices=("md", "html", "mjml", "txt"), default="md", help="of the mail (default: md)")
    new.add_argument("--locale", help="copy an existing template into this locale's folder, to translate")

    listing = action("list", "show each template's channels, locales and parameters", _list)
    listing.add_argument("--json", action="store_true", help="print JSON")

    check = action("check", "render every template, channel and locale, and report each problem", _check)
    check.add_argument("--against", type=Path, metavar="DIR", help="also name what would break this folder's callers")
    check.add_argument("--strict", action="store_true", help="fail on warnings too")

    preview = action("preview", "show a template as it would be sent, with its examples", _preview)
    preview.add_argument("code")
    preview.add_argument("--locale", help="the recipient's, such as de or pt-BR")
    preview.add_argument("--timezone", help="the recipient's, such as Europe/Berlin")
    preview.add_argument("--tenant", help="use this tenant's overrides, and set tenant.id")
    preview.add_argument("--profile", metavar="JSON", help="the tenant's name and brand: an object, or a file with one")
    preview.add_argument("--channel", choices=CHANNELS, help="show only this one")
    preview.add_argument("--parameters", metavar="JSON", help="an object, or a file with one, laid over the examples")
    preview.add_argument("-p", "--param", action="append", default=[], metavar="NAME=VALUE", help="set one parameter")
    preview.add_argument("--html", type=Path, metavar="FILE", help="save the mail's HTML, to open in a browser")


def _folder(args: argparse.Namespace) -> Path:
    if args.templates:
        return Path(args.templates)
    from gateway.settings import templates_folder

    return templates_folder()


def _read(folder: Path) -> dict[str, str]:
    from gateway.templating import read_folder

    if files := read_folder(folder):
        return files
    raise UserError(f"there are no templates in {folder}; name the folder with --templates, or run: gateway init")


def _report(folder: Path, problems: "list[TemplateProblem]", file: Any = None) -> None:
    for problem in problems:
        print(plain(f"{folder}/{problem}"), file=file)


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"


def _new(args: argparse.Namespace) -> int:
    from gateway.templating import read_folder
    from gateway.templating.catalogue import CODE, CODE_RULE

    folder = _folder(args)
    existing = read_folder(folder)
    code = _answer(args.code, "Code, such as invoice.due")
    if not CODE.fullmatch(code):
        raise UserError(f"give the template a code made of {CODE_RULE}")
    files = _translation(existing, code, args.locale) if args.locale else _template(existing, code, args)
    if taken := [path for path in files if (folder / path).exists()]:
        raise UserError(f"{folder / taken[0]} exists already, and nothing was written")
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
        print(f"wrote {folder / path}")
    options = (f" --locale {args.locale}" if args.locale else "") + (f" --templates {folder}" if args.templates else "")
    print(f"Edit the words, then run: gateway templates preview {code}{options}")
    return 0


def _answer(given: str | None, question: str, default: str = "") -> str:
    if given is None and sys.stdin.isatty():
        try:
            given = input(f"{question}{f' [{default}]' if default else ''}: ")
        except EOFError:
            raise UserError("nothing was written") from None
    return (given or "").strip() or default


def _template(existing: dict[str, str], code: str, args: argparse.Namespace) -> dict[str, str]:
    from gateway.rendering.images import is_image
    from gateway.templating import preview_files
    from gateway.templating.authoring.scaffold import new_template

    for other in {path.partition("/")[0] for path in existing if not is_image(path)}:
        if other.casefold() == code.casefold():
            raise UserError(f"{other} exists already; to translate it, add --locale")
    description = _answer(args.description, "When is it sent")
    channels = _answer(args.channels, f"Channels ({', '.join(CHANNELS)})", "email").lower().replace(",", " ").split()
    names = _answer(args.parameters, "Parameters that callers send, such as invoice, amount").replace(",", " ").split()
    if odd := [name for name in names if not (name.isascii() and name.isidentifier())]:
        raise UserError(f'"{odd[0]}" cannot be a parameter; use letters, digits and underscores, as in due_date')
    files = new_template(existing, code, description, channels, list(dict.fromkeys(names)), args.format)
    # Tried with the default layout, so that what a custom one needs does not stand in the way.
    alone = new_template({}, code, description, channels, list(dict.fromkeys(names)), args.format)
    if problems := preview_files(alone, code).problems:
        raise UserError(f"nothing was written: {problems[0].message}")
    return files


def _translation(existing: dict[str, str], code: str, locale: str) -> dict[str, str]:
    from gateway.rendering.errors import RenderError
    from gateway.rendering.locales import normalize_locale
    from gateway.templating.authoring.scaffold import new_translation
    from gateway.templating.catalogue import load_one

    try:
        template, locale = load_one(existing, code), normalize_locale(locale)
    except (RenderError, ValueError) as error:
        raise UserError(str(error)) from None
    if locale in template.locales:
        raise UserError(f"{code} has a {locale} translation already")
    return new_translation(template, locale)


def _list(args: argparse.Namespace) -> int:
    from gateway.templating import load

    folder = _folder(args)
    catalogue = load(_read(folder), compiled=False)
    templates = [catalogue.templates[code] for code in sorted(catalogue.templates)]
    if args.json:
        print_json({"templates": [template.summary() for template in templates]})
    else:
        rows = [
            (
                each.code,
                ", ".join([*each.spec.channels, *(f"then {channel}" for channel in each.spec.fallback)]),
                ", ".join(each.locales) or "-",
                ", ".join(each.schema["required"]) or "-",
                each.spec.description,
            )
            for each in templates
        ]
        print_table(rows, ("CODE", "CHANNELS", "TRANSLATIONS", "NEEDS", "DESCRIPTION"))
    _report(folder, catalogue.problems, file=sys.stderr)
    return int(bool(catalogue.problems))


def _check(args: argparse.Namespace) -> int:
    from concurrent.futures import ProcessPoolExecutor

    from gateway.templating import load
    from gateway.templating.authoring.checks import check
    from gateway.templating.authoring.compatibility import breaking_changes

    folder = _folder(args)
    files = _read(folder)
    if len(files) < _FILES_WORTH_A_POOL:
        report = check(files)
    else:
        with ProcessPoolExecutor(initializer=gc.set_threshold, initargs=(50_000,)) as pool:
            report = check(files, partial(pool.map, chunksize=10))
    if args.against:
        report.problems += breaking_changes(load(_read(args.against), compiled=False), report.catalogue)
    total = len(report.catalogue.templates) + len(report.catalogue.broken)
    for path, cost in report.costs.items():
        print(plain(f"{folder}/{path}: {cost}"))
    _report(folder, report.problems)
    errors, warnings = len(report.errors), len(report.problems) - len(report.errors)
    tenants = len(report.catalogue.layers.tenants)
    overrides = f" and the overrides of {_count(tenants, 'tenant')}" if tenants else ""
    print(f"Checked {_count(total, 'template')}{overrides}: {_count(errors, 'error')}, {_count(warnings, 'warning')}.")
    return int(bool(errors or not total or (args.strict and warnings)))


def _preview(args: argparse.Namespace) -> int:
    from gateway.kinds.email.inline import for_a_browser
    from gateway.model.callers import TENANT_RULE, is_tenant
    from gateway.rendering.errors import Broken
    from gateway.rendering.locales import check_timezone, normalize_locale
    from gateway.templating import preview
    from gateway.templating.catalogue import load_one
    from gateway.templating.previews import EXAMPLE_TENANT, sample_parameters

    folder, profile = _folder(args), _profile(args)
    tenant = args.tenant or profile.id or EXAMPLE_TENANT
    if not is_tenant(tenant):
        raise UserError(f"a tenant is {TENANT_RULE}")
    locale, timezone = args.locale or profile.locale, args.timezone or profile.timezone
    try:
        template = load_one(_read(folder), args.code, args.tenant or profile.id or "")
        recipient = {"locale": locale and normalize_locale(locale), "timezone": timezone and check_timezone(timezone)}
    except Broken as error:
        _report(folder, list(error.problems), file=sys.stderr)
        return 1
    except ValueError as error:
        raise UserError(str(error)) from None
    if args.channel and args.channel not in template.spec.used_channels:
        raise UserError(f"{args.code} is not sent by {args.channel}")
    given = _given(args, template.spec.parameters.declared)
    result = preview(template, sample_parameters(template) | given, recipient, profile.for_templates(tenant))
    _show(result, args.channel)
    _report(folder, result.problems, file=sys.stderr)
    if args.html and not result.errors:
        if not (
            html := next((for_a_browser(each) for each in result.views.values() if not isinstance(each, str)), None)
        ):
            raise UserError(f"{args.code} has no HTML to save")
        # The byte-order mark tells a browser the encoding, as the mail's headers would.
        args.html.write_text(html, encoding="utf-8-sig")
        print(f"wrote {args.html.resolve().as_uri()}")
    return int(bool(result.errors))


def _json(option: str, written: str) -> Any:
    """From the command line, or from the file that it names."""
    from gateway.common import jsoncodec

    try:
        return jsoncodec.decode(written if written.lstrip()[:1] in "{[" else Path(written).read_text("utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{option} is not JSON: {error}") from None


def _profile(args: argparse.Namespace) -> "Tenant":
    import msgspec

    from gateway.model.tenants import Tenant

    try:
        return msgspec.convert(_json("--profile", args.profile or "{}"), Tenant)
    except msgspec.ValidationError as error:
        example = '{"name": "Acme", "brand": {"colour": "#0f766e"}}'
        raise UserError(f"--profile must be a tenant's profile, such as {example}: {error}") from None


def _given(args: argparse.Namespace, declared: dict[str, dict[str, Any]]) -> dict[str, Any]:
    from gateway.common import jsoncodec

    given = _json("--parameters", args.parameters or "{}")
    if not isinstance(given, dict):
        raise UserError('--parameters must be an object, such as {"order": "A-1001"}')
    for pair in args.param:
        name, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"write -p {name}=VALUE")
        try:
            is_text = "string" in declared.get(name, {}).get("type", "string")
            given[name] = value if is_text else jsoncodec.decode(value)
        except ValueError:
            given[name] = value  # the schema will say what it wants
    return given


def _as_text(mail: "RenderedEmail") -> str:
    fields = [("Subject", mail.subject), *([("Thread", mail.thread)] if mail.thread else []), *mail.headers]
    fields += [("Image", f"{image.content_id} ({len(image.content):,} bytes)") for image in mail.images]
    return "".join(f"{name}: {' '.join(value.splitlines())}\n" for name, value in fields) + f"\n{mail.text}"


def _show(result: "Preview", only: Channel | None) -> None:
    from gateway.kinds import KINDS

    for view in (view for kind in KINDS.values() if only in (None, kind.name) for view in kind.views):
        if rendered := result.views.get(view.name):
            text = rendered if isinstance(rendered, str) else _as_text(rendered)
            title = f"{view.name} ({view.measure(text)})" if view.measure else view.name
            harmless = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text.rstrip())
            print(f"--- {title} ---\n{harmless}\n")
