"""Rendering holds the event loop, so only so much is done between two exchanges, which renew the leases."""

MOST_CLAIMS = 256
_MOST_SECONDS = 0.25


class OutOfTime(Exception):
    """The claim goes back untouched, and any worker may take it."""


class RenderBudget:
    def __init__(self) -> None:
        self.claims = MOST_CLAIMS  # as many as take half the budget, going by the latest
        self._spent, self._rendered = 0.0, 0

    def require(self) -> None:
        if self._spent > _MOST_SECONDS:
            raise OutOfTime

    def spend(self, seconds: float) -> None:
        self._spent += seconds
        self._rendered += 1

    def refill(self) -> None:
        if self._spent:
            fitting = int(self._rendered * _MOST_SECONDS / 2 / self._spent)
            self.claims = max(1, min(fitting, 2 * self.claims, MOST_CLAIMS))
        self._spent, self._rendered = 0.0, 0
