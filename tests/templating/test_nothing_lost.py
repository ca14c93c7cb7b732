"""Generated mails, read back by a parser that follows the HTML standard and shares no code with ours."""

import random
import re

import pytest
from justhtml import JustHTML

from gateway.templating.authoring.checks import check
from tests.templating.helpers import MAIL, folder, mail

VALUES = [
    *("C# ticket #12", "1,249.50", "007", "-5", "1.", "2*3*4", "a|b", "<b>", "&amp;", "copy=1", "[a]: b", "`x`", "\\"),
    *("'Fira Sans'", '5" disk', "-->", "{{ 7*7 }}", "zq7v0v7qz", "zq7star", "zq7h0h7qz", "żółć 日本 🙂", 19, 0.5),
]
WORDS = ["Total", "café", "AT&T", "$19.90", "50%", "2*3*4", "1 < 2", "No.7", "2**10", "41****12", "a_b_c", "#12"]
SHEET = "p,li{margin:0} b{color:#111} td+td{text-align:right} @media (max-width:600px){ p{margin:4px} }"
PAGES = {
    "html": "<!doctype html>\n<html><head><title>T</title>STYLE</head>\n<body>\nBODY\n"
    '<p class="end">End</p></body></html>',
    "md": "BODY\n\nEnd\n",
    "mjml": "<mjml>\n<mj-head>STYLE</mj-head>\n<mj-body><mj-section><mj-column>\nBODY\n<mj-text>End</mj-text>"
    "</mj-column></mj-section></mj-body></mjml>",
}
INLINE = {"b", "i", "a", "span", "em", "strong", "code"}


class Draft:
    """A template, with the words that it must show, in order, and the addresses that it must link to."""

    def __init__(self, kind, is_styled, seed):
        self.random, self.kind = random.Random(seed), kind
        self.parameters, self.words, self.links = {}, [], []
        body = "\n\n".join(self.block() for _ in range(self.random.randint(2, 5)))
        self.words.append("End")
        style = f'<mj-style inline="inline">{SHEET}</mj-style>' if kind == "mjml" else f"<style>{SHEET}</style>"
        style *= is_styled
        self.source = PAGES[kind].replace("STYLE", style).replace("BODY", body)
        self.shared = {"_layouts/base.html": style + "{% block content %}{% endblock %}"}

    def value(self):
        value = self.parameters[name := f"v{len(self.parameters)}"] = self.random.choice(VALUES)
        return name, str(value)

    def word(self):
        if self.random.random() < 0.3:
            word = self.random.choice(WORDS + ["<ann@example.com>"] * (self.kind != "md"))  # in Markdown, a link
            self.words.append(word)
            return word
        name, value = self.value()
        source, shown = self.random.choice(
            [
                *[("{{ N }}", "V")] * 4,
                ("<{{ N }}>", "<V>"),
                ("R&{{ N }}", "R&V"),
                ("&#36;{{ N }}", "$V"),
                ("{% if true %}{{ N }}{% endif %}", "V"),
                ("{% set x %}{{ N }}{% endset %}{{ x }}", "V"),
                ('{{ 3 | plural("# of " ~ N, "# of " ~ N) }}', "3 of V"),
                ('{{ 3 | plural("", "# of #" ~ N) }}', "3 of #V"),
                ("{# a note #}{{ N }}", "V"),
            ]
        )
        self.words.append(shown.replace("V", value))
        return source.replace("N", name)

    def phrase(self, gaps=(" ", "\n", "\n  ")):
        parts = []
        for _ in range(self.random.randint(1, 3)):
            forms = ["X", "<b>X</b>", '<span style="color:#333">X</span>', '<a href="U">X</a>']
            form = self.random.choice(forms + ["[X](U)", "**a X a**"] * (self.kind == "md"))
            if "U" in form:
                name, value = self.value()
                self.links.append(f"https://example.com/?q={value}")
                form = form.replace("U", f"https://example.com/?q={{{{{name}}}}}")
            parts += [form.replace("X", self.word()), self.random.choice(gaps)]
        return "".join(parts[:-1])

    def block(self):
        return self.markdown() if self.kind == "md" else self.html() if self.kind == "html" else self.mjml()

    def html(self):
        form = self.random.choice(
            [
                "<p>X</p>",
                "<p>X<br>X",
                '<div class="a">X</div><div>X</div>',
                "<ul><li>X<li>X</ul>",
                "<table><tr><td>X</td><td>X<tr><td>X</table>",
                "<figure>X<figcaption>X</figcaption></figure>",
                '<div><span style="display:block">X</span>X</div>',
                '<div><span style="float:left">X</span><span style="float:right">X</span></div>',
                '<div style="display:flex"><u>X</u><u>X</u></div>',
                """<p style="display:{{ 'none' }}">Unseen<p>X</p>""",
                '<p style="display:none">Unseen<p>X</p>',
                '<!--[if mso]><v:rect fill="t"><![endif]--><p>X</p><!--[if mso]></v:rect><![endif]-->',
                "<![if !mso]><p>X</p><![endif]>",
                "<!-- a note --><h2>X</h2>",
            ]
        )
        return re.sub("X", lambda _: self.phrase(), form)

    def mjml(self):
        if self.random.random() < 0.7:
            return f'<mj-text color="#333">\n{self.html()}\n</mj-text>'
        form = self.random.choice(["<mj-button>X</mj-button>", "<mj-table><tr><td>X</td>\n<td>X</td></tr></mj-table>"])
        return re.sub("X", lambda _: self.phrase(), form)

    def markdown(self):
        form = self.random.choice(
            ["So X", "# X", "> So X", "- So X\n- So X", "| X | X |\n|---|---|\n| X | X | X |", "[W]: W", "`C`"]
        )

        def fill(found):
            if found[0] == "X":
                return self.phrase([" "])
            name, value = self.value()
            self.words.append(f"<{value}>" if found[0] == "C" else value)
            return f"<{{{{ {name} }}}}>" if found[0] == "C" else f"{{{{ {name} }}}}"

        return re.sub("[XWC]", fill, form)


def read(node, links):
    """What a browser shows."""
    if node.name == "#text":
        return node.data
    attributes = getattr(node, "attrs", None) or {}
    if node.name in ("#comment", "!doctype", "head", "style") or "display:none" in (attributes.get("style") or ""):
        return ""
    if "href" in attributes:
        links.append(attributes["href"])
    gap = "" if node.name in INLINE and not re.search("display:block|float", attributes.get("style") or "") else " "
    return gap + "".join(read(child, links) for child in node.children or ()) + gap


def missing(words, text):
    """The first word that is not there, whole and in its turn."""
    text, position = " ".join(text.split()), 0
    for word in words:
        if not (found := re.compile(rf"(?<![^ |\[]){re.escape(word)}(?![^ |\]])").search(text, position)):
            return word
        position = found.end()
    return None


@pytest.mark.parametrize("is_styled", [False, True], ids=["plain", "styled"])
@pytest.mark.parametrize("kind", PAGES)
def test_no_value_is_changed_and_no_text_is_dropped(kind, is_styled):
    for seed in range(40):
        draft, links = Draft(kind, is_styled, seed), []
        rendered = mail(f"email.{kind}", draft.source, draft.parameters, draft.shared)
        shown = read(JustHTML(rendered.html, sanitize=False).root, links)
        assert missing(draft.words, shown) is None, draft.source
        assert missing(draft.words, rendered.text) is None, draft.source
        assert links == draft.links, draft.source
        assert all(link in rendered.text for link in draft.links) and "Unseen" not in rendered.text, draft.source


@pytest.mark.parametrize("kind", PAGES)
def test_a_forgotten_end_is_an_error_or_costs_no_text(kind):
    for seed in range(40):
        draft = Draft(kind, True, seed)
        files = MAIL | {f"email.{kind}": draft.source}
        assert check(folder(files, draft.shared)).errors == [], draft.source
        ends = list(re.finditer(r'"(?=>)|(?<=")>|-->|\}\}|#\}|\{% endif %\}|</(?:style|title|mj-text)>', draft.source))
        if not ends:
            continue
        end = draft.random.choice(ends)
        source = draft.source[: end.start()] + draft.source[end.end() :]
        if not check(folder(files | {f"email.{kind}": source}, draft.shared)).errors:
            page = mail(f"email.{kind}", source, draft.parameters, draft.shared).html
            shown = read(JustHTML(page, sanitize=False).root, [])
            assert [word for word in draft.words if word not in shown] == [], source
