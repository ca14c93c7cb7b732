"""A webhook's files, and the JSON or chat message rendered from them."""

from datetime import UTC, datetime
from functools import lru_cache

from gateway.common import jsoncodec
from gateway.kinds.contract import Part, Source, short_text
from gateway.kinds.webhook.jsonbody import NotJson, to_json_body
from gateway.rendering.body import Scope
from gateway.rendering.errors import Refusal, RenderError

CHAT = Part("chat", "Chat", ("chat.txt",), is_translated=False)
JSON = Part("webhook", "Webhook", ("webhook.json",), "json", is_translated=False)


def render_chat(template: Source, scope: Scope) -> str:
    return short_text(template, scope, CHAT)


@lru_cache(maxsize=1024)
def _to_the_second(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).isoformat()[:-6]


def render_json(template: Source, scope: Scope) -> bytes:
    if not (body := template.choice(scope.recipient.get("locale")).get(JSON.name)):
        second, milliseconds = divmod(round(scope.created * 1000), 1000)
        timestamp = f"{_to_the_second(second)}.{milliseconds:03}Z"
        return jsoncodec.encode(
            {"type": template.code, "timestamp": timestamp, "data": template.public(scope.parameters)}
        )
    try:
        return to_json_body(body.render(scope.variables()))
    except Refusal as error:
        line = min(error.line, template.files[body.path].rstrip().count("\n") + 1) if isinstance(error, NotJson) else 1
        raise RenderError.at(body.path, line, str(error)) from None
