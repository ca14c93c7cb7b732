import pytest

from gateway.kinds.sms import render_text
from gateway.rendering.errors import RenderError
from tests.templating.helpers import scope, template


def test_an_emoji_counts_twice_towards_the_longest_text():
    note = template({"notification.toml": 'channels = ["sms"]', "sms.txt": "{{ v }}"})
    for fits in ("🎉" * 800, "ж" * 1600):
        assert render_text(note, scope({"v": fits})) == fits
    with pytest.raises(RenderError, match="counts as 2,000 characters"):
        render_text(note, scope({"v": "🎉" * 1000}))
