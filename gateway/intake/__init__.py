"""From a request to a stored notification."""

from gateway.intake.plan import Submission
from gateway.intake.service import Intake

__all__ = ["Intake", "Submission"]
