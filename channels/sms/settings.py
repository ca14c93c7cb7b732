"""What the SMS adapters' settings have in common."""

from typing import Annotated

from pydantic import AfterValidator

from channels.sms.sender import check_sender

Sender = Annotated[str, AfterValidator(check_sender)]
