// The template editor. The draft lives here until it is saved; the server checks and renders it.
"use strict";

const { code, address, saved, added, versions, labels } = JSON.parse($("#opened").textContent);
const SPEC = `${code}/notification.toml`;
const CHANNELS = $$("[data-pane]").map((pane) => pane.dataset.pane);
const names = Object.keys(labels);
const files = { ...saved, ...added };
const values = {};
let [locale, path, channel, problems] = ["", "", "", []];

const nameOf = (file) => file.split("/").pop();
const isOwn = (file) => file.startsWith(`${code}/`);
const localeOf = (file) => (isOwn(file) && file.match(/^[^/]+\/([^_/][^/]*)\/[^/]+$/)?.[1]) || "";
const editedPaths = () => Object.keys({ ...saved, ...files }).filter((file) => files[file] !== saved[file]);

function tabs() {
  const rank = (file) => [...names, nameOf(file)].indexOf(nameOf(file));
  const shown = Object.keys(files).filter((file) => file === SPEC || (isOwn(file) && localeOf(file) === locale));
  return shown.sort((a, b) => rank(a) - rank(b));
}

// The files that this language could still have, each with the original that it would start from.
function addable() {
  const own = names.map((name) => `${code}/${name}`).filter((file) => file !== SPEC);
  const shared = Object.keys(files).filter((file) => /^_[^/]*\/[^/]+$/.test(file));
  const pairs = [...own, ...shared].map((file) => [locale ? file.replace("/", `/${locale}/`) : file, file]);
  return new Map(pairs.filter(([file]) => !(file in files)));
}

async function ask(action, more = {}) {
  const edited = Object.fromEntries(editedPaths().map((file) => [file, versions[file] ?? null]));
  const body = JSON.stringify({ files, edited, values, locale, ...more });
  const reply = await fetch(`${address}/${action}`, { method: "POST", headers: CSRF, body }).catch(() => null);
  if (reply?.ok) return action === "download" ? reply.blob() : reply.json();
  const problem = await reply?.json().catch(() => null);
  if (reply?.status === 401) addEventListener("focus", renewToken, { once: true });
  throw new Error(problem?.detail ?? "The gateway does not answer. Your edits are still here: try again.");
}

// After signing in again in another tab, this one carries on with its edits.
async function renewToken() {
  const page = new DOMParser().parseFromString(await (await fetch("/console")).text(), "text/html");
  CSRF["x-csrf-token"] = $("meta[name=csrf]", page).content;
  refreshPreview();
}

function tell(tone, ...words) {
  Object.assign($("#outcome"), { className: `banner ${tone}`, hidden: false }).replaceChildren(...words);
}

function languageName(tag) {
  try {
    return `${new Intl.DisplayNames(["en"], { type: "language" }).of(tag.replace("_", "-"))} (${tag})`;
  } catch {
    return tag;
  }
}

function draw() {
  const edited = editedPaths();
  const hadFocus = $("#files").contains(document.activeElement);
  $("#files").replaceChildren(
    ...tabs().map((file) => {
      const broken = problems.some((problem) => problem.path === file && problem.severity === "error");
      const className = broken ? "error" : edited.includes(file) ? "edited" : "";
      const properties = { className, title: file, ariaPressed: file === path, onclick: () => openFile(file) };
      return element("button", properties, labels[nameOf(file)] ?? nameOf(file));
    }),
  );
  if (hadFocus) $("#files [aria-pressed=true]")?.focus();
  $("#unsaved").hidden = !edited.length;
  $("#remove").disabled = path === SPEC || (!isOwn(path) && path in saved);
  paintSource(problems.filter((problem) => problem.path === path));
}

function showProblems(found) {
  if (JSON.stringify(found) === JSON.stringify(problems)) return;
  problems = found;
  const row = ({ path: file, line, message, severity }) => {
    const place = element("b", {}, `${isOwn(file) ? file.slice(code.length + 1) : file}, line ${line}`);
    const onclick = () => file in files && (openFile(file), goToLine(line));
    const words = severity === "warning" ? ` Warning: ${message}` : ` ${message}`;
    return element("li", {}, element("button", { className: severity, onclick }, place, words));
  };
  $("#problems").replaceChildren(...problems.map(row));
  draw();
}

function openFile(file) {
  path = file;
  if (isOwn(file) && file !== SPEC) locale = localeOf(file);
  channel = CHANNELS.find((each) => nameOf(file).startsWith(each)) ?? channel;
  const locales = [...new Set([locale, ...Object.keys(files).map(localeOf)])].filter(Boolean).sort();
  const shared = Object.keys(files).filter((each) => !isOwn(each));
  $("#locale").replaceChildren(new Option("Original", ""), ...locales.map((tag) => new Option(languageName(tag), tag)));
  $("#shared").replaceChildren(new Option("Shared files", ""), ...shared.map((each) => new Option(each)));
  $("#add select").replaceChildren(...[...addable().keys()].map((each) => new Option(each)));
  $("#locale").value = locale;
  Object.assign($("#shared"), { value: isOwn(file) ? "" : file, hidden: !shared.length });
  $("#path").textContent = isOwn(file) ? file : `${file} · shared by every template that names it`;
  $("#source").value = files[file] ?? "";
  draw();
  refreshPreview();
}

function openLocale(tag) {
  locale = tag;
  const bodies = tabs().filter((file) => file !== SPEC);
  const body = bodies.find((file) => /\/email\.(md|html|mjml)$/.test(file));
  const stays = path && (path === SPEC || !isOwn(path));
  openFile(stays ? path : (bodies.find((file) => nameOf(file) === nameOf(path)) ?? body ?? bodies[0] ?? SPEC));
}

let examplesShown = "";

function showExamples(examples) {
  if (JSON.stringify(examples) === examplesShown) return;
  examplesShown = JSON.stringify(examples);
  const field = ({ name, text, optional }) => {
    const oninput = (event) => ((values[name] = event.target.value), previewSoon());
    const input = element(text.includes("\n") ? "textarea" : "input", { value: values[name] ?? text, oninput });
    input.rows = Math.min(text.split("\n").length, 6);
    return element("label", {}, optional ? `${name} (optional)` : name, input);
  };
  $("#examples").replaceChildren(...examples.map(field));
}

function showChannel(wanted) {
  channel = wanted;
  for (const button of $$("[data-channel]")) button.ariaPressed = button.dataset.channel === channel;
  for (const pane of $$("[data-pane]")) pane.hidden = pane.dataset.pane !== channel;
}

function showRendering(rendering) {
  const views = rendering.views ?? {};
  const rendered = CHANNELS.filter((each) => views[each]);
  Object.assign($("#trouble"), { hidden: !rendering.trouble, textContent: rendering.trouble });
  $("#preview").classList.toggle("stale", Boolean(rendering.trouble));
  if (rendering.trouble && $("[data-pane]:not([hidden])")) return; // the last good preview stays, dimmed
  for (const button of $$("[data-channel]")) button.hidden = !rendered.includes(button.dataset.channel);
  showChannel(rendered.includes(channel) ? channel : rendered[0]);
  const viewAround = (inner) => views[inner.closest("[data-pane]").dataset.pane] ?? {};
  for (const part of $$("[data-part]")) part.textContent = viewAround(part)[part.dataset.part] ?? "";
  const [mail, frame] = [$(".mail"), $("iframe")];
  const parts = viewAround(mail);
  if (Boolean(parts.html) !== Boolean(frame.dataset.html)) showView(mail, parts.html ? "html" : "text");
  for (const button of $$("[data-show]:not([data-show=text])")) button.hidden = !parts.html;
  frame.dataset.html = parts.html ?? "";
  fillFrame(frame);
}

let [previewTimer, asking, askAgain] = [0, false, false];

function previewSoon() {
  clearTimeout(previewTimer);
  previewTimer = setTimeout(refreshPreview, 200);
}

// One request at a time, so that a slow template does not pile them up, and answers come in order.
async function refreshPreview() {
  askAgain = asking;
  if (asking) return;
  asking = true;
  const rendering = await ask("preview").catch((error) => ({ trouble: error.message, problems }));
  asking = false;
  if (askAgain) return refreshPreview();
  showProblems(rendering.problems);
  if (rendering.examples) showExamples(rendering.examples);
  showRendering(rendering);
}

async function save() {
  const sent = Object.fromEntries(editedPaths().map((file) => [file, files[file]]));
  if (!Object.keys(sent).length) return tell("", "There is nothing new to save.");
  clearTimeout(previewTimer);
  const result = await ask("save");
  if (result.problems) {
    showProblems(result.problems);
    return tell("fail", "Not saved, and nothing has changed for recipients. Fix the problems under the editor.");
  }
  Object.assign(saved, sent);
  Object.assign(versions, result.versions);
  history.replaceState(null, "", address);
  draw();
  refreshPreview();
  if (!result.held_up_by.length) return tell("pass", "Saved, and in service.");
  tell("warn", `Saved, but not in service until this is fixed: ${result.held_up_by.join("; ")}`);
}

async function download() {
  const href = URL.createObjectURL(await ask("download"));
  element("a", { href, download: `${code}.zip` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// A second click while the first is at work would save or send twice.
async function once(control, work, fail) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = true;
  await work().catch((error) => fail(error.message));
  control.ariaBusy = false;
}

function onAnswer(id, handle) {
  on("submit", `#${id} form`, (form, event) => {
    event.preventDefault();
    const complain = (textContent) => Object.assign($("[role=alert]", form), { textContent, hidden: !textContent });
    const work = async () => {
      await handle(form.elements.answer.value);
      complain("");
      form.closest("dialog").close();
    };
    once(form, work, complain);
  });
}

onAnswer("translate", async (tag) => {
  const translation = await ask("translate", { locale: tag });
  Object.assign(files, translation.files);
  path = "";
  openLocale(translation.locale);
});
onAnswer("add", async (file) => {
  files[file] = files[addable().get(file)] ?? "";
  openFile(file);
});
onAnswer("send", async (to) => {
  const { address: href } = await ask("send", { to });
  tell("pass", `A test to ${to} was accepted. `, element("a", { href, target: "_blank" }, "See what became of it"));
});
on("click", "#save", (button) => once(button, save, (words) => tell("fail", words)));
on("click", "#download", (button) => once(button, download, (words) => tell("fail", words)));
on("click", "[data-channel]", (button) => showChannel(button.dataset.channel));
on("click", "#remove", () => {
  if (!confirm(`Remove ${path}? It stays in service until you save.`)) return;
  delete files[path];
  path = "";
  openLocale(tabs().length > 1 ? locale : "");
});
on("change", "#locale", (select) => openLocale(select.value));
on("change", "#shared", (select) => openFile(select.value || SPEC));
on("input", "#source", (source) => {
  files[path] = source.value;
  $("#outcome.pass")?.setAttribute("hidden", "");
  draw();
  previewSoon();
});
addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  ($("#save") ?? $("#download")).click();
});
addEventListener("beforeunload", (event) => editedPaths().length && event.preventDefault());

openLocale("");
