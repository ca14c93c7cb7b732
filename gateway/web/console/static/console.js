// What every page shares: local times, dialogs, mail frames, and parts that keep themselves up to date.
"use strict";

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const CSRF = { "x-csrf-token": $("meta[name=csrf]").content };

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });
}

function localTime(at, style) {
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const day = { month: "short", day: "numeric" };
  const now = new Date();
  if (at.getFullYear() !== now.getFullYear()) day.year = "numeric";
  if (style === "hour") return at.toLocaleString([], clock);
  if (style === "short") return at.toLocaleString([], at.toDateString() === now.toDateString() ? clock : day);
  return at.toLocaleString([], { ...day, ...clock, second: "2-digit" });
}

function prepare(part) {
  for (const time of $$("time", part)) {
    time.textContent = localTime(new Date(time.dateTime), time.dataset.style);
    time.title = time.dateTime;
  }
  for (const frame of $$("iframe[data-html]", part)) {
    frame.addEventListener("load", () => fillFrame(frame));
    new ResizeObserver(() => requestAnimationFrame(() => fitFrame(frame))).observe(frame.parentNode);
    fillFrame(frame);
  }
}

// The mail is parsed by the frame's own document, so its sandbox and content policy hold from the start.
function fillFrame(frame) {
  const inside = frame.contentDocument;
  if (!inside?.body || inside.URL === "about:blank") return;
  inside.documentElement.innerHTML = frame.dataset.html;
  inside.onclick = (event) => {
    const address = event.target.closest("a")?.getAttribute("href") ?? "";
    event.preventDefault();
    if (/^https?:\/\//i.test(address)) open(address, "_blank", "noopener,noreferrer");
  };
  for (const image of inside.images) image.onload = () => fitFrame(frame);
  $("[data-images]", frame.closest(".mail")).hidden = frame.src.includes("?") || !$("img[src^='https:']", inside);
  fitFrame(frame);
}

function fitFrame(frame) {
  const root = frame.contentDocument?.documentElement;
  if (root) frame.style.height = `${Math.min(Math.max(root.offsetHeight + 1, 200), 20000)}px`;
}

function showView(mail, view) {
  mail.dataset.view = view;
  for (const button of $$("[data-show]", mail)) button.ariaPressed = button.dataset.show === view;
  fitFrame($("iframe", mail));
}

// One live part names the address to ask. Every live part is replaced by its namesake in the answer.
const lastSeen = new Map($$("[data-live]").map((part) => [part.id, part.outerHTML]));

async function refresh(address) {
  const reply = await fetch(address, { headers: CSRF }).catch(() => null);
  $("#stale").hidden = Boolean(reply?.ok);
  if (reply?.status !== 200) return;
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  for (const part of $$("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh || fresh.outerHTML === lastSeen.get(part.id)) continue;
    lastSeen.set(part.id, fresh.outerHTML);
    const focused = part.contains(document.activeElement) && document.activeElement.href;
    const { scrollTop } = part;
    part.replaceWith(fresh);
    prepare(fresh);
    fresh.scrollTop = scrollTop;
    $$("a", fresh).find((each) => each.href === focused)?.focus({ preventScroll: true });
  }
}

async function keepLive() {
  for (let part; (part = $("[data-live^='/']")); ) {
    await new Promise((wake) => setTimeout(wake, part.dataset.every * 1000));
    if (!document.hidden) await refresh(part.dataset.live);
  }
}

on("click", "[data-show]", (button) => showView(button.closest(".mail"), button.dataset.show));
on("click", "[data-images]", (button) => ($("iframe", button.closest(".mail")).src += "?images=1"));
on("click", "[data-opens]", (button) => document.getElementById(button.dataset.opens).showModal());
on("click", "[data-closes]", (button) => button.closest("dialog").close());
on("submit", "[data-confirm]", (form, event) => confirm(form.dataset.confirm) || event.preventDefault());
on("input", "[data-filters]", (field) => {
  const words = field.value.trim().toLowerCase();
  for (const row of $$(`#${field.dataset.filters} tbody tr`)) row.hidden = !row.textContent.toLowerCase().includes(words);
});

// People pick a time in their own zone; the server is told the moment.
for (const field of $$("[data-moment]")) {
  const sent = field.form.elements[field.dataset.moment];
  const at = new Date(sent.value);
  if (!isNaN(at)) field.value = new Date(at - at.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
  field.addEventListener("input", () => (sent.value = field.value && new Date(field.value).toISOString()));
}

prepare(document);
$("dialog[data-open]")?.showModal();
$("#captured [aria-current]")?.scrollIntoView({ block: "nearest" });
keepLive();
