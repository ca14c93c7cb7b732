from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateway.settings import load_access, templates_folder

SMTP = '[email]\nadapter = "smtp"\nhost = "smtp.example.com"\nsender = "a@example.com"\nusername = "shop"\n'
SECRET = "0123456789abcdef0123"


def password(loaded):
    return loaded.channels["email"].accounts[0].options.password.get_secret_value()


def test_each_source_wins_over_the_one_before(load):
    Path(".env").write_text("GATEWAY_RETENTION=2\nGATEWAY_FAILED_RETENTION=2\nGATEWAY_SMS__TIMEOUT=2\nOTHER=x\n")
    Path("secrets").mkdir()
    Path("secrets/GATEWAY_FAILED_RETENTION").write_text("3")
    Path("secrets/sms__timeout").write_text("3")
    toml = 'secrets_dir = "secrets"\nretention = 1\nfailed_retention = 1\nsms = { timeout = 1, concurrency = 1 }'
    loaded = load(toml, GATEWAY_SMS__TIMEOUT="4")
    assert (
        loaded.channels["sms"].concurrency,
        loaded.retention,
        loaded.failed_retention,
        loaded.channels["sms"].timeout,
    ) == (1, 2, 3, 4)


@pytest.mark.parametrize("text", ["12345", "0012", "1e3", "true", "null", '{"a": 1}', "[1]", '"quoted"', "a,b"])
def test_a_password_from_a_variable_stays_text(load, text):
    assert password(load(SMTP, GATEWAY_EMAIL__PASSWORD=text)) == text


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters(exclude_categories=["C"]), min_size=1))
def test_any_password_survives_a_variable(load, text):
    assert password(load(SMTP, GATEWAY_EMAIL__PASSWORD=text)) == text


@pytest.mark.parametrize("content", ["pä€;ss\n", "pä€;ss\r\n", "\ufeffpä€;ss"])
def test_a_secret_file_is_read_as_editors_save_it(load, content):
    Path("secrets").mkdir()
    Path("secrets/email__password").write_bytes(content.encode())
    Path("secrets/ca.pem").write_text("not a setting")
    assert password(load(SMTP, GATEWAY_SECRETS_DIR="secrets")) == "pä€;ss"


def test_secret_files_are_read_as_kubernetes_mounts_them(load):
    Path("secrets/..2030_01_01").mkdir(parents=True)
    Path("secrets/..2030_01_01/email__password").write_text("mounted")
    Path("secrets/..data").symlink_to("..2030_01_01")
    Path("secrets/email__password").symlink_to("..data/email__password")
    assert password(load(SMTP, GATEWAY_SECRETS_DIR="secrets")) == "mounted"


def test_a_dollar_sign_in_dotenv_is_part_of_the_password(load):
    Path(".env").write_text("GATEWAY_EMAIL__PASSWORD='pa${x}ss$HOME'\n")
    assert password(load(SMTP)) == "pa${x}ss$HOME"


def test_files_saved_on_windows_read_the_same(load):
    Path(".env").write_bytes(b"\xef\xbb\xbfGATEWAY_EDITION=development\r\n")
    loaded = load(b"\xef\xbb\xbfretention = 5\r\n[sms]\r\ntimeout = 3\r\n")
    assert (loaded.edition, loaded.retention, loaded.channels["sms"].timeout) == ("development", 5, 3)


@pytest.mark.parametrize("text", ["[1, 2.5]", "1,2.5", " 1, 2.5, "])
def test_a_list_in_a_variable_is_json_or_has_commas(load, text):
    assert load(GATEWAY_SMS__RETRY_DELAYS=text).channels["sms"].retry_delays == [1, 2.5]


def test_everything_can_come_from_variables(load):
    loaded = load(
        GATEWAY_EDITION="mine",
        GATEWAY_EDITIONS__MINE="email,sms",
        GATEWAY_KEYS='{"shop": {"role": "admin"}}',
        GATEWAY_KEYS__SHOP__SECRET=SECRET,
        GATEWAY_REDIS_URL="redis://MyMaster/0",
        GATEWAY_SENTINEL__NODES="a:26379,[::1]:26380",
        GATEWAY_WEBHOOK__ADAPTER="http",
        GATEWAY_WEBHOOK__SECRET="whsec_" + "A" * 32,
        GATEWAY_WEBHOOK__ALLOW_NETWORKS="10.1.0.0/16,10.2.0.0/16",
    )
    assert loaded.required_channels([]) == {"email", "sms"}
    assert (loaded.keys["shop"].role, loaded.keys["shop"].secret.get_secret_value()) == ("admin", SECRET)
    assert loaded.sentinel.nodes == [("a", 26379), ("::1", 26380)]
    assert list(map(str, loaded.channels["webhook"].accounts[0].options.allow_networks)) == [
        "10.1.0.0/16",
        "10.2.0.0/16",
    ]


def test_a_variable_reaches_a_name_with_capitals_and_hyphens(load):
    loaded = load('[keys.My-Shop]\nrole = "read"', GATEWAY_KEYS__MY_SHOP__SECRET=SECRET)
    assert list(loaded.keys) == ["My-Shop"]


def test_an_empty_variable_is_unset(load):
    assert load("retention = 5", GATEWAY_RETENTION="", GATEWAY_REDIS_URL="").retention == 5


def test_what_a_platform_injects_is_ignored(load):
    loaded = load(
        GATEWAY_SERVICE_HOST="10.0.0.1",
        GATEWAY_SERVICE_PORT_HTTP="80",
        GATEWAY_PORT="tcp://10.0.0.1:80",
        GATEWAY_PORT_80_TCP="tcp://10.0.0.1:80",
        GATEWAY_PORT_80_TCP_ADDR="10.0.0.1",
        GATEWAY_API_PORT="tcp://10.0.0.2:80",
        GATEWAY_REDIS_SERVICE_PORT="6379",
        GATEWAY_INTERFACE="CGI/1.1",
        GATEWAY_URL="https://notify.example.com",
        GATEWAY_KEY=SECRET,
    )
    assert loaded.listen == ("127.0.0.1", 8000)


def test_paths_in_a_file_start_at_its_folder(load, tmp_path):
    Path("etc").mkdir()
    Path("etc/other.toml").write_text('templates = "mail"\ndata_dir = "/var/lib/gateway"')
    loaded = load(GATEWAY_CONFIG="etc/other.toml")
    assert (loaded.templates, loaded.data_dir) == (Path("etc/mail"), Path("/var/lib/gateway"))


def test_authors_and_clients_need_no_providers(refusal):
    assert "email.host" in refusal('templates = "mine"\nlisten = "0.0.0.0:81"\n[email]\nadapter = "smtp"')
    assert templates_folder() == Path("mine")
    assert load_access().listen.local_url == "http://127.0.0.1:81"


@pytest.mark.parametrize(
    ("toml", "variables", "said"),
    [
        ("edition = production", {}, "gateway.toml is not valid TOML: Invalid value (at line 1"),
        ('\nedition =\xa0"production"', {}, "plain spaces on this line, which has a no-break space"),
        ("retention = 1".encode("utf-16"), {}, "save it as UTF-8"),
        ("", {"GATEWAY_CONFIG": "gone.toml"}, "gone.toml: No such file"),
        ("", {"GATEWAY_SECRETS_DIR": "gone"}, "secrets_dir"),
        ("", {"GATEWAY_EMAIL": "smtp"}, "GATEWAY_EMAIL__KEY"),
    ],
)
def test_a_source_that_cannot_be_read_is_named(refusal, toml, variables, said):
    assert said in refusal(toml, **variables)


@pytest.mark.parametrize("line", ['GATEWAY_EDITION="development', "GATEWAY_EDITION: development", "GATEWAY_EDITION"])
def test_a_broken_line_in_dotenv_is_not_skipped(refusal, line):
    Path(".env").write_text(f"A=1\n\n{line}\n")
    assert ".env, line 3" in refusal()
