import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from gateway.providers.routing import Router
from gateway.settings import Settings

SMTP = 'adapter = "smtp"\nhost = "smtp.example.com"\nsender = "shop@example.com"\n'
BULK = f"[email.providers.bulk]\n{SMTP}"
KEY = '[keys.app]\nsecret = "sixteen-characters-long"\n'


def test_a_named_provider_inherits_times_but_no_login_limit_or_failover(load):
    own = f'[email]\n{SMTP}username = "shop"\npassword = "x"\n'
    own += "timeout = 3\nretry_delays = [1]\nrate = 5\nconcurrency = 2\n"
    loaded = load(f"{own}[email.failover]\n{SMTP}{BULK}", GATEWAY_EMAIL__PROVIDERS__BULK__CODES="a.b, c")
    bulk = loaded.channels["email"].providers["bulk"]
    assert (bulk.timeout, bulk.retry_delays, bulk.rate, bulk.concurrency) == (3, [1], None, None)
    assert [account.options.username for account in bulk.accounts] == [None] and bulk.codes == {"a.b", "c"}


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        (BULK, "email.providers.bulk", "never be chosen"),
        (f"{BULK}tenants = []", "email.providers.bulk.tenants", "empty"),
        (f'{BULK}tenants = ["*"]', "email.providers.bulk.tenants[0]", "1 to 64"),
        (f'{BULK}tenant = "acme"', "email.providers.bulk.tenant", '"tenants"'),
        (f'{BULK}countries = ["IN"]', "email.providers.bulk.countries", "no country"),
        ('[email.providers.bulk]\ncodes = ["a"]', "email.providers.bulk.adapter", "required"),
        ('[email.providers.bulk]\nadapter = "smtp"\ncodes = ["a"]', "email.providers.bulk.host", "required"),
        (f'[email.providers.default]\n{SMTP}codes = ["a"]', "email.providers.default", "another name"),
        (f'[email.providers."a/b"]\n{SMTP}codes = ["a"]', "email.providers.a/b", "1 to 64"),
        (f'[email]\n{SMTP}tenants = ["acme"]', "email.tenants", "not a setting"),
        ('[email]\nproviders = { bulk = "smtp" }', "email.providers.bulk", "table"),
        ('[sms.providers.uk]\nadapter = "null"\ncountries = ["UK"]', "sms.providers.uk.countries[0]", '"GB"'),
        (
            f'{BULK}codes = ["a", "b"]\n[email.providers.more]\n{SMTP}codes = ["b"]',
            "email.providers.more",
            '"b" in codes',
        ),
        (f'{KEY}role = "read"\ntenants = ["acme"]', "keys.app.tenants", "sees every tenant"),
        (f"{KEY}tenants = []", "keys.app.tenants", "empty"),
        ("[channels.email]", "channels", "not a setting"),
    ],
)
def test_a_fault_is_named_where_it_was_written(refusal, text, place, words):
    line = refusal(text).splitlines()[0]
    assert line.startswith((f"{place}:", f"{place} (")) and words in line


NUMBERS = {"GB": "+442079460123", "US": "+12025550123"}
VALUES = {"tenants": ["a", "b"], "codes": ["c", "d"], "categories": ["e", "f"], "countries": list(NUMBERS)}
conditions = st.fixed_dictionaries(
    {}, optional={name: st.lists(st.sampled_from(each), min_size=1, unique=True) for name, each in VALUES.items()}
).filter(bool)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(conditions, max_size=4))
def test_settings_load_exactly_when_no_two_can_tie_and_then_the_most_particular_wins(tables):
    named = {f"p{number}": {"adapter": "null"} | table for number, table in enumerate(tables)}
    requests = [dict(zip(VALUES, each, strict=True)) for each in itertools.product(*VALUES.values())]

    def matching(request):
        """Each with a number that is greater for a more particular one."""
        weights = {"tenants": 8, "codes": 4, "categories": 2, "countries": 1}
        fitting = (
            name for name, table in zip(named, tables, strict=True) if all(request[key] in table[key] for key in table)
        )
        return sorted((sum(weights.get(key, 0) for key in named[name]), name) for name in fitting)

    if any(len(dict(found)) < len(found) for found in map(matching, requests)):
        with pytest.raises(ValidationError, match="could tie"):
            Settings.model_validate({"sms": {"providers": named}})
        return
    router = Router(Settings.model_validate({"sms": {"providers": named}}).channels["sms"])
    for request in requests:
        chosen = router.choose(
            request["tenants"], request["codes"], request["categories"], NUMBERS[request["countries"]]
        )
        assert chosen.name == [(0, "default"), *matching(request)][-1][1]


def test_a_provider_cannot_be_both_set_and_retired(refusal):
    toml = '[sms]\nretired_providers = ["uk"]\n[sms.providers.uk]\nadapter = "null"\ncountries = ["GB"]'
    assert refusal(toml).startswith('sms.retired_providers (in gateway.toml): lists "uk", which is still set')
