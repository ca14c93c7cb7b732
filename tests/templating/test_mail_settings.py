import pytest

from gateway.templating.authoring.checks import check
from tests.templating.helpers import MAIL, folder

PARAMETERS = '\n[parameters]\ncode = { type = "string", writeOnly = true }\norder = { type = "string" }'
ORDERS = "X-SMTPAPI x-mailgun-variables X-PM-Message-Stream X-SES-FROM-ARN X-MSYS-API X-MC-BccAddress X-Receiver"


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ('[headers]\nBcc = "a@example.com"', "starts with X-"),
        ('[headers]\n"X-A: b" = "c"', "starts with X-"),
        *((f'[headers]\n{name} = "a"', "take orders") for name in ORDERS.split()),
        ("[headers]\nX-Count = 1", "one text in quotes"),
        ('[headers]\nthread = "a"', "move thread above"),
        ('[headers]\nX-Order = "{{ ordr }}"', '"ordr" is not declared'),
        ('[headers]\nX-Order = "{{ order"', ""),
        ("[headers]\nX-Order = \"{{ 'x' * 2001 }}\"", "the most is 2,000"),
        ('[headers]\nX-Code = "{{ code | upper }}"', "it is a secret"),
        ('[headers]\nX-Code = "{% set code = code %}{{ code }}"', "it is a secret"),
        ('\nthread = "{{ code }}"', "it is a secret"),
        ("\nthread = 7", "write thread as"),
    ],
)
def test_a_bad_header_or_thread_is_an_error_on_its_line(lines, words):
    spec = f'channels = ["email"]\n{lines}{PARAMETERS}'
    [error] = check(folder(MAIL | {"notification.toml": spec, "email.txt": "{{ code }}"})).errors
    assert (error.path, error.line) == ("note/notification.toml", 3)
    assert words in error.message
