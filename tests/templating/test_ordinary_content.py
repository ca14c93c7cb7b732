"""What authors and callers write every day comes out as they meant it."""

import pytest
from justhtml import JustHTML

from channels.sms.segments import measure
from gateway.kinds.email.mail import render_mail
from gateway.kinds.sms import render_text
from gateway.rendering.errors import RenderError
from tests.templating.helpers import MAIL, mail, scope, template, text

MJML = "<mjml><mj-head>%s</mj-head><mj-body><mj-section><mj-column>%s</mj-column></mj-section></mj-body></mjml>"
PASTED = """<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Transitional//EN" "http://www.w3.org/TR/xhtml1/DTD/xhtml1-transitional.dtd">
<html xmlns:v="urn:schemas-microsoft-com:vml" xmlns:o="urn:schemas-microsoft-com:office:office" xml:lang="en">
<head>
<meta http-equiv="X-UA-Compatible" content="IE=edge" />
<!--[if gte mso 9]><xml><o:OfficeDocumentSettings><o:AllowPNG/></o:OfficeDocumentSettings></xml><![endif]-->
<!--[if mso]><style>td { font-family: Arial }</style><![endif]-->
<!--[if !mso]><!--><style>td { font-family: 'Web Font' }</style><!--<![endif]-->
<style media="screen and (max-width: 480px)">td { display: block }</style>
SHEET
</head>
<BODY bgcolor=#ffffff>
<div style='display:none;mso-hide:all'>Your order&nbsp;&zwnj;&#847;</div>
<table role=presentation><tr><td style="Margin:0;mso-line-height-rule:exactly" nowrap>
<v:roundrect arcSize="10%" href="https://example.com/?a=1&b=2"><w:anchorlock/><v:fill type="tile" />
<center>Pay</center></v:roundrect>
<![if !vml]><img src="a.png" alt="" /><![endif]>
<p class="lead"STYLE>Thanks &copy; 2030<o:p></o:p><br/>
</td></tr></table>
</BODY>
</html>
"""


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ('"1801011200" | date', "Jan 27, 2027"),
        ('"1801011200.5" | date', "Jan 27, 2027"),
        ('"1801011200000" | date', "Jan 27, 2027"),
        ("1801011200000 | date", "Jan 27, 2027"),
        ('"20270127" | date', "Jan 27, 2027"),
        ('"2030-07-03T09:00:00Z" | time("H zzzz")', "10 Irish Standard Time"),
        ('"2030-01-03T09:00:00Z" | datetime("H zzzz")', "9 Greenwich Mean Time"),
        ('"2030-07-03T09:00:00Z" | time("O")', "GMT+01:00"),
        ('"09:30" | time("H zzzz")', "9 Greenwich Mean Time"),
        ('"09:30:00+02:00" | time("H:mm")', "7:30"),
        ('12.50 | money("HUF")', "HUF12.50"),
        ('1200 | money("HUF")', "HUF1,200"),
        ('"1.2345" | money("IQD")', "IQD1.235"),
        ('12.5 | money("JPY")', "¥13"),
        ('-0.001 | money("EUR")', "€0.00"),
        ('"0.1234567890123456" | number', "0.1234567890123456"),
        ("1234567890123456.0 | number", "1,234,567,890,123,456"),
        ("0.00005", "0.00005"),
        ("2.675 | round(2)", "2.68"),
        ('1.1 | round(2, "ceil")', "1.1"),
        ('"1,5" | float(7)', "7"),
        ('"" | int', "0"),
        ('"n/a" | int(0)', "0"),
        ('"0,00" | int', "0"),
        ('2 | plural("# seat in order #" ~ 1001, "# seats in order #" ~ 1001)', "2 seats in order #1001"),
        ('1 | plural("A seat in order #" ~ "R-12", "")', "A seat in order #R-12"),
        ('2 | plural("", "# posts in #" ~ "ops" | lower | string)', "2 posts in #ops"),
        ('2 | plural("", "#" ~ "kg" | string)', "2kg"),
    ],
)
def test_a_number_or_moment_is_not_changed(expression, expected):
    assert text(f"{{{{ {expression} }}}}", locale="en", timezone="Europe/Dublin") == expected


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("email.txt", '{{ "1,249.50" | float }}'),
        ("email.txt", '{{ "19,90" | int }}'),
        ("email.txt", '{{ "n/a" | int }}'),
        ("email.txt", "{{ [5] | float }}"),
        ("email.txt", "{{ 20270127 | date }}"),
        ("email.mjml", "<mjml><mj-raw>Lost</mj-raw><mj-body></mj-body></mjml>"),
    ],
)
def test_what_would_come_out_wrong_is_refused_unless_it_is_queued_already(name, source):
    note, queued = template(MAIL | {name: source}), scope()
    with pytest.raises(RenderError, match=f"{name}:1: "):
        render_mail(note, scope())
    queued.is_accepted = True
    assert render_mail(note, queued).subject == "Hello"


@pytest.mark.parametrize(
    "source",
    [
        '{{ 3 | plural("# reply to " ~ t, "# replies to " ~ t) }}',
        '{{ 3 | plural(one="", other="# replies to " + t) }}',
        '{{ 3 | plural("", "# replies to %s" | format(t)) }}',
        '3 {{ 3 | plural("", "replies to " ~ t) }}',
        '{% set many = "# replies to " %}{{ 3 | plural("", many) }}{{ t }}',
    ],
)
def test_only_the_authors_hash_is_the_count(source):
    assert text(source, {"t": "C# ticket #12, # 4"}) == "3 replies to C# ticket #12, # 4"


def test_a_wording_in_a_variable_keeps_a_hash_that_is_part_of_a_word():
    source = '{% set many = "# replies to " %}{{ 3 | plural("", many ~ t) }}'
    assert text(source, {"t": "C# ticket #12"}) == "3 replies to C# ticket #12"


@pytest.mark.parametrize("locale", ["en-US", "de", "fr", "sv", "de-CH"])
def test_formats_and_pasted_spaces_keep_an_sms_in_gsm7(locale):
    source = 'Pay\xa0{{ -1234.5 | money("EUR") }} {{ 1234 | plural("#", "#") }}'
    source += '{{ "2030-03-01T17:30:00Z" | datetime }}{{ v }}'
    note = template({"notification.toml": 'channels = ["sms"]', "sms.txt": source})
    assert measure(render_text(note, scope({"v": ""}, locale=locale))).encoding == "GSM-7"
    assert render_text(note, scope({"v": "a\xa0b"}, locale=locale)).endswith("a\xa0b")


def test_inlining_changes_only_the_styles():
    sheet = "<style>.lead { mso-padding-alt: 0; background: #eee; background: rgba(0,0,0,.1) }%s</style>"
    query = "@media (max-width:600px){.lead{margin:0}}"
    sent = mail("email.html", PASTED.replace("SHEET", sheet % query).replace("STYLE", "")).html
    style = ' style="mso-padding-alt:0;background:#eee;background:rgba(0,0,0,.1)"'
    assert sent == PASTED.replace("SHEET", f"<style>{query}</style>").replace("STYLE", style)


def test_a_rule_reaches_an_element_whose_tag_is_left_out():
    sent = mail("email.html", "<style>body{top:0} tbody{top:1px}</style><table><tr><td>a</table>").html
    assert '<body style="top:0"><table><tbody style="top:1px"><tr>' in sent


@pytest.mark.parametrize(
    ("name", "source", "value", "expected"),
    [
        ("html", '<p style="font-family:{{ v }}">', "'Fira Sans', Arial", "font-family:'Fira Sans', Arial"),
        ("html", "<style>p{font-family:{{ v }}}</style><p>", '"Fira Sans"', 'font-family:"Fira Sans"'),
        ("html", "<p style=\"font-family:'{{ v }}'\">", "'a'", "font-family:'\\27 a\\27 '"),
        ("html", '<p style="font-family:{{ v }}">', "'a';top:0", "font-family:\\27 a\\27 \\3b top:0"),
        ("html", '<p style="background:url({{ v }})">', "/a?b=1&copy=2", "url(/a?b=1&copy=2)"),
        ("html", '<style>p{top:0}</style><p style="{{ v }}">', "color:red", "top:0;color:red"),
        ("mjml", MJML % ("", "<mj-text font-family='\"Fira Sans\", Arial'>a</mj-text>"), "", "'Fira Sans', Arial"),
        ("mjml", MJML % ("", "<mj-text><b style='font-family:\"Fira Sans\"'>a</b></mj-text>"), "", '"Fira Sans"'),
        ("mjml", MJML % ("", '<mj-text font-family="{{ v }}">a</mj-text>'), '"Fira Sans"', 'family:"Fira Sans";'),
    ],
)
def test_a_style_applies(name, source, value, expected):
    page = JustHTML(mail(f"email.{name}", source, {"v": value}).html, sanitize=False)
    assert any(expected in each.attrs["style"] for each in page.query("[style]"))


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ('<mj-button width="200px" inner-padding="V">a</mj-button>', "5px 40px"),
        ('<mj-divider align="V" width="50%" />', "left"),
        (
            '<mj-social icon-size="V"><mj-social-element name="github" href="/">a</mj-social-element></mj-social>',
            "30px",
        ),
        ('<mj-social><mj-social-element name="V" href="/">a</mj-social-element></mj-social>', "github"),
    ],
)
def test_an_option_of_mjml_may_be_a_parameter(source, value):
    given = mail("email.mjml", MJML % ("", source.replace("V", "{{ v }}")), {"v": value})
    assert given == mail("email.mjml", MJML % ("", source.replace("V", value)))


def test_html_in_mjml_is_kept_as_written():
    written = "\n<b>Ann</b>\n<i>Lee</i><br>AT&T, 1 < 2<img src=a.png><!-- a -- b --><![if !mso]><p>c<![endif]>\n"
    rendered = mail("email.mjml", '<?xml version="1.0"?>\n' + MJML % ("", f"<mj-text>{written}</mj-text>"))
    assert written in rendered.html and rendered.text.startswith("Ann Lee\nAT&T, 1 < 2")


def test_mjml_inlines_only_the_sheet_that_asks_for_it():
    head = '<mj-style inline="inline">b { top: 0 }</mj-style><mj-style>b { left: 0 }</mj-style>'
    sent = mail("email.mjml", MJML % (head, "<mj-text><b>a</b></mj-text>")).html
    assert '<b style="top:0">a</b>' in sent and "b { left: 0 }" in sent


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("html", "$19<sup>99</sup> ${{ n }}<sup>{{ n }}</sup>", "$19^99 $7^7"),
        ("html", '$19<span style="vertical-align: super">99</span>', "$19^99"),
        ("html", "1<sup>st</sup> H<sub>2</sub>O 101<sub>2</sub> <sup>1</sup>5 <sup>$</sup>5", "1st H2O 101_2 1 5 $5"),
        ("html", '<s>$29</s> <span style="text-decoration:line-through">$25</span> $19', "~$29~ ~$25~ $19"),
        ("html", '<ol start="{{ n }}"><li>a<li>b<li value="20">c<li>d</ol>', "7. a\n8. b\n20. c\n21. d"),
        (
            "html",
            '<ol reversed><li>a<ol type="a"><li>b</ol><li>c</ol><ol type=I start=4><li>d',
            "2. a\n  a. b\n1. c\n\nIV. d",
        ),
        ("html", '<b style="display:inline-block">12</b><b style="display:inline-block">34</b>', "12 34"),
        ("html", '<span style="float:left">Qty 2</span><span style="float:right">15.00</span>', "Qty 2 15.00"),
        ("html", '<div style="display:flex"><span>2</span><span>1<b>5</b></span></div>1<b>9</b>', "2 15\n19"),
        ("html", '2<span style="margin-left:8px">15</span> <i style="padding:0 4px">{{ n }}</i>1', "2 15 7 1"),
        ("html", '1<b style="color:#111;margin:0">9</b> <b style="float:left">T</b>he', "19 The"),
        ("html", '<ol style="list-style-type:lower-alpha"><li>x<li style="list-style:upper-roman">y', "a. x\nII. y"),
        ("html", "<style>ul{list-style:inside upper-latin}</style><ul><li>x</ul>", "A. x"),
        ("html", '<a href="/a">A</a><a href="/b">B', "A (/a) B (/b)"),
        ("html", '<img alt="display:none"> <div><b hidden>a</div>b<!-->c<style-guide>d', "display:none\nbcd"),
        ("html", "<head><title>a</title><p>b", "b"),
        ("md", "1. a\n\n```\nb\n```\n\n2. c", "1. a\n\nb\n\n\n2. c"),
        ("md", "3. März\n17. April", "3. März\n17. April"),
        ("md", "1. a\n1. b\n   1. c\n   1. d\n1. e", "1. a\n2. b\n  1. c\n  2. d\n3. e"),
        ("md", "24. Dezember\n24. Januar", "24. Dezember\n24. Januar"),
        ("md", "1. a\n2. b\n2. c\n4. d", "1. a\n2. b\n2. c\n4. d"),
        ("md", "1. a\n1. b\n3. c", "1. a\n1. b\n3. c"),
        ("md", "{{ n }}****{{ n }} and {{ n }}****{{ n }}, 41-****-****-12", "7****7 and 7****7, 41-****-****-12"),
        ("md", "2**10 and 2**20, **or 2**30 at most**", "2**10 and 2**20, or 2**30 at most"),
        ("md", "**5**{{ n }} or **a** and {{ v }}**{{ n }} each**", "57 or a and $1,57 each"),
        ("md", "2*3 is 6*", "2*3 is 6*"),
        ("md", "2*3*4 and *5*{{ n }}", "2*3*4 and 57"),
        ("md", "if a<b, pay {{ v }} -> c", "if a<b, pay $1,5 -> c"),
        ("md", "[Note]: urgent\n\n[//]: # (a)\n[unused]: https://example.com", "[Note]: urgent"),
        ("md", "[a](<{{ v }}>) [b]\n\n[b]: {{ v }}", "a ($1,5) b ($1,5)"),
    ],
)
def test_the_text_says_what_the_html_shows(name, source, expected):
    assert mail(f"email.{name}", source, {"n": 7, "v": "$1,5"}).text == expected + "\n"


@pytest.mark.parametrize(
    ("source", "prefix"),
    [
        ('<p style="display:{{ d }}">a</p>b', ""),
        ("<style>p{display:{{ d }}}</style><p>a</p>b", ""),
        ('<p style="top:0; {{ d }}">a</p>b', "display: "),
    ],
)
def test_what_a_value_hides_is_not_in_the_text(source, prefix):
    texts = [mail("email.html", source, {"d": prefix + value}).text for value in ("none", "block", "none", "")]
    assert texts == ["b\n", "a\n\nb\n", "b\n", "a\n\nb\n"]
