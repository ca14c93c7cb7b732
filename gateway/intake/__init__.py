"""From a request to a stored notification."""

from gateway.intake.service import Intake, Submission

__all__ = ["Intake", "Submission"]
