from gateway.templating import SAMPLES, load, read_folder
from gateway.templating.authoring.compatibility import breaking_changes


def test_a_reset_mail_that_loses_its_link_is_a_breaking_change():
    before = read_folder(SAMPLES)
    bodies = [path for path in before if path.startswith("password.reset/") and "reset_url" in before[path]]
    after = before | {path: "Nothing to click." for path in bodies if not path.endswith(".toml")}
    found = breaking_changes(load(before), load(after))
    assert {problem.path for problem in found} == set(bodies) - {"password.reset/notification.toml"}
    assert all("put {{ reset_url }} back" in problem.message for problem in found)
