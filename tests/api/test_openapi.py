import os
import subprocess
import sys

import pytest
from openapi_spec_validator import validate

from tests.api.helpers import PUBLIC_URL, mail_only
from tests.support import KEYS, auth


@pytest.fixture(scope="module")
def api(module_deployment):
    """With capture adapters and no worker, so that no generated address is ever called."""
    gateway = module_deployment
    gateway.settings |= {"edition": "development", "public_url": PUBLIC_URL}
    gateway.settings |= {channel: {"adapter": "capture"} for channel in ("email", "sms", "webhook")}
    spec = 'topics = ["shop.order.shipped.v1"]\n[to]\nemail = "zoe@example.com"'
    gateway.write_template("order.shipped", mail_only(spec, "{{ order }}"))
    gateway.start_api()
    return gateway


@pytest.fixture(scope="module")
def document(api):
    return api.client.get("/openapi.json").raise_for_status().json()


def operations(document):
    return [(method, path, each) for path, methods in document["paths"].items() for method, each in methods.items()]


def test_the_document_is_valid_and_says_what_each_route_does(api, document):
    validate(document)
    assert "/openapi.json" in api.client.get("/docs").text
    for _, path, operation in operations(document):
        assert operation["description"], path
        success = min(operation["responses"])
        assert success == "204" or operation["responses"][success]["content"], path


def test_every_request_body_has_an_example_that_is_accepted(api, document):
    with_bodies = [each for each in operations(document) if "requestBody" in each[2]]
    assert len(with_bodies) >= 8
    for method, path, operation in with_bodies:
        media_type, media = next(iter(operation["requestBody"]["content"].items()))
        url = path.format(id="u1", code="order.shipped")
        reply = api.client.request(
            method, url, json=media["example"], headers=auth("admin") | {"content-type": media_type}
        )
        assert reply.is_success and '"status":4' not in reply.text, reply.text


def test_schemathesis_finds_no_500_and_no_reply_that_differs_from_the_document(api, tmp_path):
    """Set FUZZ_EXAMPLES for a longer run."""
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json", "--checks", checks]
    command += ["--header", f"Authorization: Bearer {KEYS['admin']}", "--seed", "1", "--phases", "examples,fuzzing"]
    command += ["--max-examples", os.environ.get("FUZZ_EXAMPLES", "10"), "--suppress-health-check", "all"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    print(result.stdout[-6000:], result.stderr)
    assert result.returncode == 0 and "Test cases" in result.stdout
    assert "Traceback" not in api.logs()
