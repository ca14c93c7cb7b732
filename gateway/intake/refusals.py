"""Refusals that are kept as a batch's results."""

from gateway.model.problems import Refused


def bare(refusal: Refused) -> Refused:
    """Its traceback would keep in memory all that was decoded for it."""
    refusal.__traceback__ = refusal.__context__ = None
    return refusal
