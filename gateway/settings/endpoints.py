"""The `[webhook.endpoints.NAME]` tables: destinations that templates, requests and keys can name."""

from pydantic import SecretStr, field_validator

from channels.contract import WebhookFormat
from channels.webhook.signing import SigningSecret
from gateway.settings.tables import Table
from gateway.settings.values import TenantOrAll


class Endpoint(Table):
    url: SecretStr  # a chat service's URL is its password
    secret: SigningSecret | None = None
    format: WebhookFormat = "json"
    tenants: list[TenantOrAll] = []

    @field_validator("url")
    @classmethod
    def _is_a_webhook_url(cls, url: SecretStr) -> SecretStr:
        from channels.addresses import parse_webhook_url

        requested, _ = parse_webhook_url(url.get_secret_value())
        return SecretStr(requested)
