"""The keys of an `oauth` table."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, field_validator, model_validator

from channels.settings import AdapterSettings, Text, Token, check_private_url


class OAuthSettings(AdapterSettings):
    token_url: Annotated[str, AfterValidator(check_private_url)] | None = None
    client_id: Text | None = None
    client_secret: Token | None = None
    scope: Text | None = None
    refresh_token: Token | None = None
    service_account_file: Path | None = None

    @field_validator("service_account_file")
    @classmethod
    def _holds_an_account(cls, path: Path | None) -> Path | None:
        if path:
            from channels.oauth.service_account import ServiceAccount

            ServiceAccount(path)
        return path

    @model_validator(mode="after")
    def _is_one_grant(self) -> Self:
        if self.service_account_file:
            if extra := [name for name in ("client_id", "client_secret", "refresh_token") if getattr(self, name)]:
                raise ValueError(f"service_account_file is a whole login: remove it, or {' and '.join(extra)}")
            return self
        needed = ("token_url", "client_id", *(() if self.refresh_token else ("client_secret", "scope")))
        if missing := [name for name in needed if not getattr(self, name)]:
            raise ValueError(
                f"lacks {' and '.join(missing)}. Give token_url and client_id, with either client_secret and scope "
                "or refresh_token; or give service_account_file alone"
            )
        return self
