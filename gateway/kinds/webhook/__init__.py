"""Webhooks: to a caller's URL, or to an endpoint that an operator named, which may be a chat service."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from channels.addresses import parse_webhook_url
from channels.contract import Webhook
from channels.errors import DeliveryError
from channels.webhook.chat import chat_body
from gateway.kinds.contract import Address, Kind, Outgoing, Proof, Source, View
from gateway.kinds.webhook.bodies import CHAT, JSON, render_chat, render_json
from gateway.model.callers import EVERY_TENANT
from gateway.model.digests import address_digest, digest
from gateway.model.parcels import Target
from gateway.model.problems import Refused, checked
from gateway.model.requests import Recipient
from gateway.rendering.body import Scope

if TYPE_CHECKING:
    from gateway.settings import Endpoint, Settings

_place_digest = lru_cache(4096)(address_digest)
_AS_JSON = View("webhook", "Webhook", "json", lambda template, scope: render_json(template, scope).decode())
_AS_CHAT = View("chat", "Chat", "bubble", render_chat, only_with=CHAT.name)


class WebhookKind(Kind):
    name, title, address_field = "webhook", "Webhook", "webhook"
    parts = (CHAT, JSON)
    views = (_AS_JSON, _AS_CHAT)
    is_personal = False

    def addresses(self, given: Recipient, fields: dict[str, Any], pointer: str) -> Sequence[Address]:
        hook, pointer = given.webhook or "", pointer + "/webhook"
        if isinstance(hook, str):
            return [_at_url(hook, (), pointer)]
        if hook.endpoint and not (hook.url or hook.secrets):
            place = f"@{hook.endpoint}"
            return [Address(hook.endpoint, _place_digest(place), place, form="endpoint")]
        if hook.endpoint or not hook.url:
            raise Refused(422, "give either a url, with or without secrets, or an endpoint", pointer)
        from channels.webhook.signing import decode_secret  # brings pydantic, which an author's commands do without

        for position, secret in enumerate(hook.secrets):
            checked(decode_secret, secret, f"{pointer}/secrets/{position}")
        return [_at_url(hook.url, hook.secrets, pointer + "/url")]

    def sought(self, text: str) -> Iterable[str]:
        return [address_digest(parse_webhook_url(text)[1] if "://" in text else f"@{text.removeprefix('@')}")]

    def own_digest(self, address: str) -> str:
        """A URL is sought by its origin, which many receivers may share."""
        return digest(f"url {address}") if "://" in address else address_digest(f"@{address}")

    def view_of(self, target: Target, settings: "Settings") -> View:
        endpoint = settings.endpoints.get(target.address) if target.kind == "endpoint" else None
        return _AS_CHAT if endpoint and endpoint.format != "json" else _AS_JSON

    def prove(self, template: Source, scope: Scope, proof: Proof) -> None:
        endpoint = _permitted_endpoint(template, proof) if proof.address.form == "endpoint" else None
        if endpoint and endpoint.format != "json":
            checked(lambda text: chat_body(endpoint.format, text), render_chat(template, scope), "/parameters")
            return
        is_signed = proof.address.secrets or (endpoint and endpoint.secret)
        if not is_signed and (missing := getattr(proof.provider.accounts[0].options, "missing_secret", "")):
            raise Refused(422, missing, proof.pointer + "/webhook")
        render_json(template, scope)

    def message(self, template: Source, scope: Scope, outgoing: Outgoing, settings: "Settings") -> Webhook:
        target, traceparent = outgoing.target, outgoing.traceparent
        endpoint = settings.endpoints.get(target.address) if target.kind == "endpoint" else None
        if not endpoint:
            if target.kind == "endpoint" and not settings.channels[self.name].is_null:
                raise DeliveryError("misconfigured", f"this worker has no [webhook.endpoints.{target.address}]")
            body = render_json(template, scope)
            return Webhook(outgoing.id, target.address, body, "json", outgoing.secrets, False, traceparent)
        body = render_json(template, scope) if endpoint.format == "json" else render_chat(template, scope).encode()
        secrets = [endpoint.secret.get_secret_value()] if endpoint.secret else []
        return Webhook(outgoing.id, endpoint.url.get_secret_value(), body, endpoint.format, secrets, True, traceparent)


def _at_url(text: str, secrets: Sequence[str], pointer: str) -> Address:
    url, origin = checked(parse_webhook_url, text, pointer)
    return Address(url, _place_digest(origin), origin, secrets)


def _permitted_endpoint(template: Source, proof: Proof) -> "Endpoint | None":
    name = proof.address.text
    endpoint = proof.settings.endpoints.get(name)
    if proof.endpoint:
        if not endpoint and not proof.provider.is_null:
            raise Refused(503, f"{template.code} needs [webhook.endpoints.{name}], which is not set")
    elif not endpoint or not {proof.tenant, EVERY_TENANT}.intersection(endpoint.tenants):
        detail = f'no endpoint "{name}" lists "{proof.tenant}" among its tenants'
        raise Refused(422, detail, proof.pointer + "/webhook/endpoint")
    return endpoint


KIND = WebhookKind()
