"""Whose suppression a complaint or a bounce becomes, when the provider's id leads to no record."""

import pytest

from channels.contract import Receipt
from gateway.model.digests import digest
from tests.delivery.outbox import outcome

ZOE = digest("email")  # whom `outbox.add()` writes to


def suppressed_for(outbox, reason, provider="email", tenants=()):
    receipt = Receipt(None, provider_id="m1", suppress=reason)
    outbox.run(outbox.store.people.suppress_untraced(provider, tenants, "ses:m1", receipt, ZOE, "zoe@example.com"))
    found = outbox.run(outbox.store.suppressions.find(["*", "shop", "other"], ZOE))
    return {tenant: entries[0][1].address for tenant, entries in found.items()}


@pytest.mark.parametrize(
    ("tenants", "expected"),
    [([], {"*": "zoe@example.com"}), (["shop", "other"], {"shop": "zoe@example.com", "other": ""})],
)
def test_it_holds_for_all_whom_the_provider_serves(outbox, tenants, expected):
    outbox.add()
    assert suppressed_for(outbox, "complaint", tenants=tenants) == expected


def test_an_address_that_the_log_no_longer_has_is_not_stored(outbox):
    assert suppressed_for(outbox, "bounce") == {"*": ""}


def test_a_bounce_that_outruns_our_record_is_for_the_tenant_that_is_sending(outbox):
    outbox.add()
    outbox.claim()
    assert suppressed_for(outbox, "bounce") == {"shop": "zoe@example.com"}


@pytest.mark.parametrize(("provider", "expected"), [("email", {"shop": "zoe@example.com"}), ("email/bulk", {})])
def test_a_record_that_has_the_id_says_whose_it_is(outbox, provider, expected):
    outbox.add()
    sent = outcome(*outbox.claim())
    sent.attempts[0].provider_id = "m1"
    outbox.settle(sent)
    assert suppressed_for(outbox, "complaint", provider) == expected
