import pickle

import pytest

from gateway.settings import load_settings

SMTP = 'adapter = "smtp"\nhost = "smtp.example.com"\nsender = "a@example.com"\n'
KEY = '[keys.shop]\nsecret = "0123456789abcdef"\n'


def test_the_defaults_are_safe(load):
    loaded = load()
    assert (loaded.edition, str(loaded.listen), loaded.dev) == ("production", "127.0.0.1:8000", False)
    assert [loaded.channels[name].concurrency for name in ("email", "sms", "webhook")] == [None] * 3
    assert loaded.channels["email"].is_null
    assert sum(loaded.channels["email"].retry_delays) > 86400


@pytest.mark.parametrize(("edition", "required"), [("production", {"sms"}), ("development", set()), ("own", {"email"})])
def test_an_edition_says_what_is_required(load, edition, required):
    assert load(f'edition = "{edition}"\neditions.own = ["email"]').required_channels(["sms"]) == required


def test_a_null_failover_makes_the_channel_null(load):
    assert not load(f"[email]\n{SMTP}").channels["email"].is_null
    email = load(f'[email]\n{SMTP}[email.failover]\nadapter = "capture"').channels["email"]
    assert [provider.adapter for provider in email.accounts] == ["smtp", "capture"]
    assert email.is_null


def test_switching_to_capture_may_leave_the_providers_keys_in_place(load):
    assert load(f"[email]\n{SMTP}", GATEWAY_EMAIL__ADAPTER="capture").channels["email"].is_null


def test_dev_captures_only_what_is_not_configured(load):
    load(f'sms.adapter = "null"\n[email]\n{SMTP}')
    loaded = load_settings(dev=True)
    adapters = [loaded.channels[name].accounts[0].adapter for name in ("email", "sms", "webhook")]
    assert adapters == ["smtp", "null", "capture"]


def test_settings_can_be_handed_to_a_spawned_process(load):
    loaded = load(f"{KEY}[email]\n{SMTP}")
    assert pickle.loads(pickle.dumps(loaded)) == loaded


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        ('edtion = "x"', 'edtion (in gateway.toml): is not a setting; did you mean "edition"?'),
        ('edition = "prodution"', '"prodution" is not one of production, development; did you mean "production"?'),
        ("editions.production = []", "editions.production (in gateway.toml): is built in"),
        ('editions.own = ["mail"]', 'editions.own[0] (in gateway.toml): "mail" is not one of email, sms, webhook'),
        ("dev = true", "dev (in gateway.toml): is not a setting"),
        ('email.adaptor = "smtp"', 'email.adaptor (in gateway.toml): is not a setting; did you mean "adapter"?'),
        ('email.adapter = "smpt"', 'did you mean "smtp"?'),
        ('email = "smtp"', "email (in gateway.toml): must be a table"),
        ('email.adapter = "smtp"', "email.host: is required"),
        (f'[email]\n{SMTP}pasword = "x"', 'is not a setting of the smtp adapter; did you mean "password"?'),
        ("keys.shop.secret = 1234", "keys.shop.secret (in gateway.toml): must be text: put it in quotes"),
        (f"[email.failover]\n{SMTP}prot = 1", "email.failover.prot (in gateway.toml)"),
        ('email.failover.host = "a"', "email.failover (in gateway.toml): must be a table that names an adapter"),
        (f"[email]\n{SMTP}retention = 5", "email.retention"),
        ('sms.timeout = "20s"', "durations are in seconds"),
        ("sms.timeout = inf", "sms.timeout"),
        ("sms.concurrency = 0", "sms.concurrency"),
        ("sms.retry_delays = [1, -1]", "sms.retry_delays[1]"),
        ("listen = 8000", "must be HOST:PORT"),
        ('listen = "localhost:99999"', "must be HOST:PORT"),
        ('public_url = "notify.example.com"', "must look like https://"),
        ('private_redis_memory = "1MB"', "at least"),
        ('keys.shop.secret = "short"', "at least 16"),
        (f'{KEY}role = "amdin"', 'did you mean "admin"?'),
        (f'{KEY}tenant = "a:b"', "keys.shop.tenant (in gateway.toml): must be 1 to 64 letters, digits"),
        (f'{KEY}report_to = "ops"', "keys.shop.report_to"),
        (KEY + KEY.replace("shop", "other"), "is the same as keys.shop.secret"),
        ('sentinel.nodes = ["a:1"]', "needs a redis_url"),
        ('redis_url = "redis://a/0?ssl_ca_cert=x"', "ssl_ca_cert"),
        ('redis_url = "localhost:6379"', "must start with redis://"),
    ],
)
def test_a_mistake_in_the_file_is_named(refusal, toml, said):
    assert said in refusal(toml)


@pytest.mark.parametrize(
    ("variable", "said"),
    [
        ("GATEWAY_EDITON", 'did you mean "edition"?'),
        ("GATEWAY_EMAIL_PASSWORD", "two underscores"),
        ("GATEWAY_EMAIL__PASWORD", 'did you mean "password"?'),
        ("GATEWAY_PORT", "listen"),
        ("GATEWAY_DEV", "is not a setting"),
    ],
)
def test_a_misspelt_variable_is_named(refusal, variable, said):
    message = refusal(**{variable: "hunter2"})
    assert variable in message
    assert said in message
    assert "hunter2" not in message


@pytest.mark.parametrize("password", ["s3c#r/et", "s3c/ret", "123/s3c", "s3c?ret", "s3c[ret", "12#s3c"])
def test_a_raw_password_that_breaks_redis_url_is_refused_and_not_shown(refusal, password):
    message = refusal(GATEWAY_REDIS_URL=f"redis://:{password}@redis:6379/0")
    assert "GATEWAY_REDIS_URL" in message
    assert "%23" in message
    assert "s3c" not in message


@pytest.mark.parametrize(
    "url", ["redis://:s3c%23r%2Fet@redis", "rediss://u:p@redis:6380/1?ssl_ca_certs=/ca.pem", "unix:///r.sock?db=1"]
)
def test_redis_urls_that_are_accepted(load, url):
    loaded = load(GATEWAY_REDIS_URL=url)
    assert loaded.redis_url.get_secret_value() == url
    assert url not in repr(loaded)


@pytest.mark.parametrize(
    "toml",
    [
        'keys.shop.secret = "hunter2"',
        'keys.shop = "hunter2"',
        'keys.shop.secret = ["hunter2"]',
        'webhook.endpoints.ops.url = "ftp://example.com/hunter2"',
        'webhook.endpoints.ops = { url = "https://example.com", secret = "hunter2!" }',
        'webhook = { adapter = "http", secret = "hunter2!" }',
        'email = { adapter = "smtp", password = "hunter2" }',
        'email.password = "hunter2',
    ],
)
def test_a_refusal_shows_no_secret(refusal, toml):
    assert "hunter2" not in refusal(toml)


def test_public_url_loses_its_trailing_slash(load):
    assert load('public_url = "https://example.com/notify/"').public_url == "https://example.com/notify"
