"""From a rendered webhook.json to the bytes that are sent."""

import re

import msgspec

from gateway.common import jsoncodec
from gateway.rendering.errors import Refusal
from gateway.rendering.values import FENCE

_ESCAPE = re.compile(r"\\.", re.DOTALL)
_QUOTED_SCALAR = re.compile(r'"(?:|true|false|null|-?\d+(?:\.\d+)?)"')


def to_json_body(rendered: str) -> bytes:
    parts = rendered.split(FENCE)
    in_string = False
    for index in range(1, len(parts), 2):
        markup = parts[index - 1]
        if "\\" in markup:
            markup = _ESCAPE.sub("", markup)
            if markup.endswith("\\"):
                raise Refusal("remove the backslash before {{, or double it")
        in_string ^= markup.count('"') % 2 == 1
        parts[index] = _inside_string(parts[index]) if in_string else _on_its_own(parts[index])
    body = "".join(parts).strip().encode()
    try:
        jsoncodec.decode(body)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        reason = re.sub(r"^JSON is malformed: | \(byte \d+\)", "", str(error))
        raise NotJson(f"this does not give JSON ({reason}); check its commas, quotes and brackets", body) from None
    return body


class NotJson(Refusal):
    def __init__(self, message: str, body: bytes) -> None:
        import json

        super().__init__(message)
        self.line = 1
        try:
            json.loads(body)
        except json.JSONDecodeError as error:
            self.line = error.lineno
        except (ValueError, RecursionError):
            pass


def _inside_string(value: str) -> str:
    if value[0] == '"':
        return value[1:-1]
    return "" if value == "null" else jsoncodec.encode(value.lstrip()).decode()[1:-1]


def _on_its_own(value: str) -> str:
    if value[0] != '"':
        return value.lstrip()
    if _QUOTED_SCALAR.fullmatch(value):
        return value[1:-1]
    raise Refusal('text outside quotes does not give JSON; write "{{ name }}" or {{ name | tojson }}')
