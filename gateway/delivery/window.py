"""How many sends one destination can take at once, learnt as TCP learns a window. Pure: time comes in as arguments."""

from dataclasses import dataclass, field

FIRST_SIZE = 2
CALM_SECONDS = 5.0  # after a refusal, until it tries one more
_GENTLY = 0.25  # for each answer, once it has found a limit. Until then it adds one, and so doubles with each round.
_FEWEST_TO_JUDGE = 8
_JUST_NOW = 1.0
_HARMLESS_SECONDS = 0.15  # up to this, one send that was alone is enough to raise the best time
# Replies are slow from twice their best time, and this much more: a busy worker adds some of its own.
_SLACK_SECONDS = 0.1


@dataclass(slots=True)
class Window:
    size: float = FIRST_SIZE
    usual: float = 0  # the reply time of late
    filled_at: float = 0  # when every slot was last in use
    calm_ends: float = 0  # until then it does not grow
    rest_ends: float = 0  # until then it takes nothing
    _step: float = 1
    _answered: float = 0  # when the newest send that was answered began
    _cut_at: float = 0
    _times: list[tuple[float, int]] = field(default_factory=list)  # of this round, with how many slots were in use
    _best: float = 0  # the lowest median of a round, since fewer slots last failed to bring it back
    _first: float = 0
    _longest: float = 0  # that counts as quick, whatever its best
    _is_judged: bool = False
    _slow: tuple[float, int] = (0, 0)  # the time for which it was halved a round ago
    _in_vain: int = 0  # halvings in a row that did not help
    _strikes: int = 0  # refusals in a row of its only slot

    def answered(self, began: float, in_use: int, now: float, most: int, timeout: float) -> None:
        took = now - began
        # Workers take each other's queues for the destination's own time, so that may creep up. This stops it.
        self._first = self._first or took
        self._longest = max(timeout / 2, 1.25 * self._first)
        self._strikes, self._answered = 0, max(began, self._answered)
        self.usual, self._best = max(self.usual, took), self._best or took
        if in_use == 1 and took < _HARMLESS_SECONDS:
            self._best = max(self._best, took)
        if began <= self._cut_at:
            return
        if self.filled_at >= began and now >= self.calm_ends and self._is_quick(took) and not self._slow[1]:
            is_far_from_timeout = took < max(timeout / 8, 2 * self._first)
            self.size = min(self.size + (self._step if is_far_from_timeout else _GENTLY), most)
        self._times.append((took, in_use))
        if len(self._times) >= max(self.size / 2, _FEWEST_TO_JUDGE):
            self._judge_round(now)

    def refused(self, in_use: int, now: float, may_rest: bool) -> None:
        """It said "too many". `in_use` is the most that were in flight beside and with that one."""
        if in_use == 1 and may_rest:  # other workers have all its slots
            self.rest_ends = now + min(self._strikes, CALM_SECONDS)
            self._strikes += 1
        self.calm_ends, self._step = now + CALM_SECONDS, _GENTLY
        self._cut(min(int(self.size), in_use) - 1, now)

    def failed(self, began: float, now: float) -> None:
        """It timed out or was down. That says nothing if it has answered a later send, or one of just now."""
        if began >= max(self._cut_at, self._answered) and now - self._answered > _JUST_NOW:
            self._cut(self.size / 2, now)

    def _judge_round(self, now: float) -> None:
        self._times.sort()
        # A queue delays every reply, and chance only some. So the quicker ones tell.
        (quick, in_use), self.usual = self._times[len(self._times) // 4], self._times[len(self._times) // 2][0]
        (slow_before, in_use_before), self._slow = self._slow, (0.0, 0)
        was_alone = all(count == 1 for _, count in self._times)
        self._times.clear()
        if not self._is_judged:  # the first reply may have been a lucky one
            self._best, self._is_judged = 2 * self._best, True
        # Once may be chance: the round before may have seen only the start of a queue.
        self._in_vain = self._in_vain + 1 if in_use <= 0.7 * in_use_before and quick > 0.85 * slow_before else 0
        if self._is_quick(quick):
            self._best = min(self._best, self.usual)
        elif (self._in_vain == 2 or was_alone) and quick <= self._longest:
            self._best, self._step = self.usual, 1.0  # fewer did not help, so it is not our doing
        else:
            self._slow, self._step = (quick, in_use), _GENTLY
            self._cut(min(self.size, in_use) / 2, now)

    def _is_quick(self, seconds: float) -> bool:
        return seconds <= min(2 * self._best + _SLACK_SECONDS, self._longest)

    def _cut(self, size: float, now: float) -> None:
        self.size, self._cut_at = max(size, 1), now
        self._times.clear()
