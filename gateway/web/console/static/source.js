// The text area of the editor: line numbers, colours, and marks on the lines that have problems.
"use strict";

const TOKEN = /(\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|<\/?[a-z][\w-]*>?)/i;
const TOKEN_KINDS = { "{{": "value", "{%": "logic", "{#": "remark" };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function paintSource(problems) {
  const colour = (text, position) =>
    position % 2 ? element("span", { className: TOKEN_KINDS[text.slice(0, 2)] ?? "markup" }, text) : text;
  const lines = document.createDocumentFragment();
  for (const [index, text] of $("#source").value.split("\n").entries()) {
    const className = problems.find((problem) => problem.line === index + 1)?.severity ?? "";
    lines.append(element("div", { className }, ...text.split(TOKEN).map(colour)));
  }
  $("#lines").replaceChildren(lines);
}

function goToLine(number) {
  const source = $("#source");
  const start = source.value.split("\n", number - 1).reduce((length, line) => length + line.length + 1, 0);
  source.focus({ preventScroll: true });
  source.setSelectionRange(start, start);
  $("#lines").children[number - 1]?.scrollIntoView({ block: "nearest" });
}
