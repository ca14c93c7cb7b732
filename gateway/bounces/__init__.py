"""Bounces and complaints that come back as mail: by SMTP, from a mailbox, or by POST."""

from typing import Literal

Finding = Literal["bounce", "complaint", "notice", "too_late", "no_report", "not_ours"]
