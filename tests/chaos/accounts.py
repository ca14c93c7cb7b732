"""What became of each accepted notification, by the providers' notes and by the delivery log."""

from collections import Counter

from tests.chaos.providers import REJECTED_EVERY
from tests.support.deployment import OPEN

# The counts that must be zero.
HARMS = (
    "lost",
    "stuck",
    "unrecorded",
    "dead letters dropped",
    "repeated without cause",
    "repeated under another id",
    "half writes applied",
    "refused for another tenant's backlog",
    "held up by another tenant's backlog",
    "crashes",
)


def account(scene, log):
    counts, providers = Counter(accepted=len(scene.callers.accepted)), scene.providers.values()
    taken = {number: marks for provider in providers for number, marks in provider.taken.items()}
    unanswered = sum((provider.unanswered for provider in providers), Counter())
    for number, id in scene.callers.accepted.items():
        delivery, marks = log.get(id), taken.get(number, [])
        findings = [*_fate(scene, number, delivery, marks), *_repeats(scene, delivery, marks, unanswered[number])]
        counts.update(findings)
        if set(findings) & set(HARMS):
            scene.say(f"Notification {number} arrived {len(marks)} times; {', '.join(findings)}: {delivery}")
    return counts


def _fate(scene, number, delivery, marks):
    if marks:
        yield "arrived"
    elif delivery and delivery["status"] == "failed" and delivery.get("reason"):
        yield "failed with a reason"
    else:
        yield "dead letters dropped" if number % REJECTED_EVERY == 0 and not delivery else "lost"
    if delivery and delivery["status"] in OPEN:
        yield "stuck"
    if not delivery and not scene.fills_redis:  # which drops the records of what has arrived
        yield "unrecorded"


def _repeats(scene, delivery, marks, unanswered):
    if (repeats := len(marks) - 1) <= 0:
        return
    yield "repeated"
    doubts = [each for each in (delivery["attempts"] if delivery else ()) if each["kind"] == "uncertain"]
    lapses = sum(not attempt["adapter"] for attempt in doubts)
    excused = lapses if scene.upsets_workers else 0
    if repeats > excused + max(len(doubts) - lapses, unanswered):
        yield "repeated without cause"
    else:
        yield f"repeated after {'a worker died, froze or was cut off' if excused else 'a provider did not answer'}"
    if len(set(marks)) > 1:
        yield "repeated under another id"
