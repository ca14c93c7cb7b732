"""The Lua scripts, put together from their parts, with the stored layouts filled in from the Structs.

In a script, `D_STATUS` is the position of a StoredDelivery's `status`, and `new.Head({ code = x })` is a Head as an
array, with the defaults for what it leaves out. Both are replaced here, so they cost nothing when it runs. So is a
number or a text that has a name in capitals beside those Structs.
"""

import json
import re
from functools import cache
from importlib.resources import files

import msgspec
from msgspec import Struct

from channels.contract import CHANNELS
from gateway.model.callers import EVERY_TENANT
from gateway.model.lanes import DEFAULT_PROVIDER
from gateway.model.statuses import OPEN, REPORT_CODE
from gateway.store import records
from gateway.store.wire import accepting, exchanging, reading

_LAYOUTS = {name: each for module in (records, accepting, exchanging, reading) for name, each in vars(module).items()}
_PREFIXES: dict[str, type[Struct]] = {
    "H": records.Head,
    "D": records.StoredDelivery,
    "A": records.StoredAttempt,
    "PERSON": records.Person,
    "S": records.Suppressed,
    "BLOCK": records.Block,
    "STOP": records.Stop,
    "HEALTH": records.DestinationHealth,
    "ACCOUNT": records.AccountHealth,
    "RUN": records.Run,
    "SUSPECT": records.Suspect,
    "SIGNATURE": records.Signature,
    "N": accepting.NewNotification,
    "C": exchanging.Claim,
    "O": exchanging.Outcome,
    "L": exchanging.ProviderLimits,
}
_CONSTANTS: dict[str, object] = {
    **{
        f"{prefix}_{name.upper()}": position
        for prefix, struct in _PREFIXES.items()
        for position, name in enumerate(struct.__struct_fields__, 1)
    },
    **{f"SECRETS_{each.name}": each.value for each in records.Secrets},
    **{name: each for name, each in _LAYOUTS.items() if name.isupper() and isinstance(each, int | float | str)},
    "OPEN_STATUSES": dict.fromkeys(sorted(OPEN), True),
    "PRIORITIES": list(records.STORED_PRIORITY.values()),
    **{f"{name.upper()}_PRIORITY": stored for name, stored in records.STORED_PRIORITY.items()},
    "CHANNELS": CHANNELS,
    "EVERY_TENANT": EVERY_TENANT,
    "DEFAULT_PROVIDER": DEFAULT_PROVIDER,
    "REPORT_CODE": REPORT_CODE,
    "PAUSE_COUNTS_FOR_MS": 60_000,  # after its end: a destination that gets no more probes is no longer shown as paused
    "TROUBLE_COUNTS_FOR_MS": 600_000,
}
_NAME = re.compile(r"\b[A-Z][A-Z_]+\b")
_NEW = re.compile(r"\bnew\.(\w+)\(\{(.*?),?\s*\}\)", re.DOTALL)
_LOCAL = re.compile(r"^local (function )?(\w+(?:, \w+)*)( =)?", re.MULTILINE)
_FIELD = re.compile(r"(?:^|,)\s*(\w+) = ")


@cache
def source(name: str) -> str:
    """A script, with the shared parts that its `-- uses` line names put after its first line."""
    flags, body = _read(name).split("\n", 1)
    parts = dict.fromkeys(["records", *_parts_for(body), "upgrade"])
    for part in reversed(parts):
        body = _enclosed(_read(f"_{part}"), body) + body
    text = f"{flags}\n{body}"
    constants = _CONSTANTS | {"CHANGES_RECORDS": "lifecycle" in parts}
    text = _NAME.sub(lambda found: _literal(constants[found[0]]) if found[0] in constants else found[0], text)
    return _NEW.sub(_array, text)


def _read(name: str) -> str:
    return (files(__package__) / "lua" / f"{name}.lua").read_text("utf-8")


def _parts_for(text: str) -> list[str]:
    """A part may have a `-- uses` line too, and then comes after those that it names."""
    named = text.partition("\n")[0].split()[2:] if text.startswith("-- uses ") else []
    return [each for part in named for each in (*_parts_for(_read(f"_{part}")), part)]


def _enclosed(part: str, rest: str) -> str:
    """Lua allows a script 200 locals at once, so a part's end with it, but for those that the rest names."""
    wanted, shared = set(re.findall(r"\w+", re.sub("-- .*", "", rest))), list[str]()

    def share(local: re.Match[str]) -> str:
        if wanted.isdisjoint(names := local[2].split(", ")):
            return local[0]
        shared.extend(names)
        return local[0].removeprefix("local ") if local[1] or local[3] else ""

    inner = _LOCAL.sub(share, part)
    return (f"local {', '.join(shared)}\n" if shared else "") + f"do\n{inner}end\n"


def _array(call: re.Match[str]) -> str:
    _, *words = _FIELD.split(call[2])
    given = dict(zip(words[::2], words[1::2], strict=True))
    fields = msgspec.structs.fields(_LAYOUTS[call[1]])
    items = [given.pop(field.name, None) or _default(field) for field in fields]
    if given:
        raise LookupError(f"a {call[1]} has no {min(given)}")
    return "{ " + ", ".join(items) + " }"


def _default(field: msgspec.structs.FieldInfo) -> str:
    if field.required:
        raise LookupError(f"{field.name} has no default")
    return _literal(field.default_factory() if callable(field.default_factory) else field.default)


def _literal(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_literal(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "{ " + ", ".join(map(_literal, value)) + " }"
    return json.dumps(value)
