"""`[bounces]`: where bounce mail arrives."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, PlainValidator, PositiveFloat, SecretStr

from channels.settings import CaFile, Text
from gateway.settings.tables import Table
from gateway.settings.values import Listen


class Imap(Table):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    host: Text
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    security: Literal["tls", "starttls", "none"] = "tls"
    ca_file: CaFile | None = None
    username: Text
    password: SecretStr
    folder: Text = "INBOX"
    interval: PositiveFloat = 30

    @property
    def effective_port(self) -> int:
        return self.port or (993 if self.security == "tls" else 143)


class Bounces(Table):
    listen: Annotated[Listen, PlainValidator(Listen.parse)] | None = None
    imap: Imap | None = None
