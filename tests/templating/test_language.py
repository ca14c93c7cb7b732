import pytest

from gateway.kinds.email.mail import render_mail
from gateway.kinds.sms import render_text
from gateway.rendering.errors import RenderError
from tests.templating.helpers import MAIL, mail, scope, template, text

DATA = {"nothing": None, "items": [{"n": "b", "q": 2}, {"n": "a", "q": 1}], "cart": {"items": [1], "values": "v"}}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("[{{ nothing }}{{ nothing.deeper }}{{ nothing[:2] }}{{ recipient.name }}{{ unsubscribe_url }}]", "[]"),
        ("[{{ nothing ~ nothing }}{{ nothing | upper }}{{ nothing | string }}{{ nothing | round }}]", "[]"),
        ("[{{ '%s' % nothing }}{{ '%s' | format(nothing) }}{{ [nothing] | join }}]", "[]"),
        ("[{{ [{'a': none}] | join(attribute='a') }}]{{ {'a': none} | urlencode }}", "[]a="),
        ("{{ nothing | default('x') }}{{ absent | default('y') }}{{ absent.deeper | default('z') }}", "xyz"),
        ("{% for each in nothing %}x{% else %}none{% endfor %}", "none"),
        ("{{ cart.items[0] }}{{ cart.values }}{{ cart['values'] }}", "1vv"),
        ("{% for key, value in cart.items() %}{{ key }} {% endfor %}", "items values "),
        ("{{ cart }} {{ true }}", '{"items":[1],"values":"v"} true'),
        ("{{ items | sort(attribute='n') | map(attribute='n') | map('upper') | join(', ') }}", "A, B"),
        ("{{ items | selectattr('q', 'gt', 1) | length }} {{ items | sum(attribute='q') }}", "1 3"),
        ("{% for group in items | groupby('n') %}{{ group.grouper }}{{ group.list[0].q }}{% endfor %}", "a1b2"),
        (
            "{% for each in items %}{{ loop.index }}{{ loop.cycle('x', 'y') }}{{ ',' if not loop.last }}{% endfor %}",
            "1x,2y",
        ),
        (
            "{% set ns = namespace(n=0) %}{% for each in items %}{% set ns.n = ns.n + each.q %}{% endfor %}{{ ns.n }}",
            "3",
        ),
        ("{% for each in [[1, [2]]] recursive %}{{ loop(each) if each is sequence else each }}{% endfor %}", "12"),
        ("{% set a, b = 'x y'.split() %}{{ b }}{{ a }} {{ 2 ** 10 }} {{ '-' * 3 }} {{ 1 in [1] }}", "yx 1024 --- true"),
        ("{% macro box() %}[{{ caller() }}]{% endmacro %}{% call box() %}x{% endcall %}", "[x]"),
        ("{% filter upper %}a{{ cart.values }}{% endfilter %}", "AV"),
        ("a\n  {% if true %}\nb\n  {% endif %}\n{# c #}\n{% if true %}d{% endif %}\ne", "a\nb\nd\ne"),
        ("{% raw %}\n{% if %}\n{% endraw %}", "\n{% if %}\n"),
    ],
)
def test_an_expression_gives_what_an_author_expects(source, expected):
    assert text(source, DATA) == expected


@pytest.mark.parametrize("name", ["keys", "update", "__class__"])
def test_a_method_is_never_mistaken_for_data(name):
    with pytest.raises(RenderError) as caught:
        text(f"{{{{ cart.{name} }}}}", DATA)
    assert caught.value.pointer == f"/parameters/cart/{name}"


@pytest.mark.parametrize(
    "source",
    [
        "{{ cart.update({}) }}",
        "{{ items.append(1) }}",
        "{{ '{0.real}'.format(1) }}",
        "{{ cart.values.upper }}",
        "{{ range }}",
        "{{ items | random }}",
        "{{ lipsum() }}",
        "{{ '19' * 2 }}",
        "{{ 1 / 0 }}",
        "{{ [absent] | tojson }}",
        "{{ absent | upper }}",
        "{{ [] | first }}",
        "{% include cart.values %}",
        "{% include 'note/notification.toml' %}",
    ],
)
def test_what_cannot_be_rendered_is_refused_at_its_line(source):
    with pytest.raises(RenderError, match=r"note/email\.txt:3"):
        text(f"{{% if true %}}\n\n{source}{{% endif %}}", DATA)


def test_a_missing_parameter_is_named():
    with pytest.raises(RenderError, match='"order" is not given') as caught:
        text("{{ order }}")
    assert caught.value.pointer == "/parameters/order"


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(10**12) %}{% endfor %}",
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(35) }}",
        "{% for a in [1] recursive %}{{ loop([1, 1]) }}{% endfor %}",
        "{% include 'note/email.txt' %}",
        "{% block a %}{{ self.a() }}{% endblock %}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'x' * 10**10 }}",
        "{{ [1] * 10**10 }}",
        "{{ 'x' * 3000000 }}",
        "{{ range(10**10) | list }}",
        "{{ 'x' | center(10**10) }}",
        "{{ 'x'.zfill(10**10) }}",
        "{{ 'a\nb' | indent(10**10) }}",
        "{{ '' | indent(10**10) }}",
        "{{ cycler(*range(10**10)) }}",
        "{{ '%9999999999d' % 1 }}",
        "{{ '%*d' | format(10**10, 1) }}",
        "{{ [1] | batch(10**10, 0) }}",
        "{{ 1 | round(10**9, 'ceil') }}",
        "{{ ('x' * 99999) | replace('x', 'x' * 99999) }}",
        "{{ range(9999) | join('x' * 999999) }}",
        *(
            f"{{% set n = namespace(v={start}) %}}{{% for _ in range(99) %}}{{% set n.v = {step} %}}{{% endfor %}}"
            for start, step in [("'x'", "n.v ~ n.v"), ("'x'", "n.v + n.v"), ("1", "[n.v, n.v]"), ("3", "n.v * n.v")]
        ),
        "{% set s = 'x' * 999999 %}{% for _ in range(9999) %}{{ s }}{% endfor %}",
        "{% set s = 'x' * 999999 %}{% for _ in range(9999) %}{{ 'y' in s }}{% endfor %}",
    ],
)
def test_a_runaway_template_is_stopped(source):
    with pytest.raises(RenderError, match=r"email\.txt:\d: stopped"):
        text(source)


def test_the_longest_list_that_a_request_can_hold_still_renders():
    items = [{"title": f"Item {n}", "price": f"{n}.50"} for n in range(6000)]
    row = "<tr><td id='{{ items | length }}'>{{ item.title | title }}<td>{{ item.price | money('EUR') }}</td></tr>"
    source = "<table>{% for item in items %}" + row + "{% endfor %}</table>"
    assert mail("email.html", source, {"items": items}).text.endswith("Item 5999  €5,999.50\n")


def test_one_partial_is_escaped_once_in_html_and_literal_in_sms():
    use = '{% include "_parts/name.txt" %}'
    own = MAIL | {"email.html": use, "sms.txt": use}
    note = template(own, {"_parts/name.txt": "{{ name }}"})
    assert render_mail(note, scope({"name": "A & B"})).html == "A &amp; B"
    assert render_text(note, scope({"name": "A & B"})) == "A & B"


def test_an_imported_value_follows_each_recipient():
    own = MAIL | {"email.txt": '{% import "_parts/a.txt" as a %}{{ a.fee }}'}
    note = template(own, {"_parts/a.txt": "{% set fee = 1.5 | number %}"})
    assert [render_mail(note, scope(locale=each)).text for each in ("de", "en")] == ["1,5", "1.5"]
