// What the workbench's pages are built of.

import { Refusal, explain, send as sendWithin } from "../api.js";
import { address, changed, h, show } from "../dom.js";

export const ROOT = "/api/workbench";
export const send = (method, path, body) => sendWithin(method, path, body, 120); // a model may have to be loaded first
export const startJob = (path, body) => send("POST", path, body).then((job) => (scrollTo(0, 0), job)); // its progress is at the top
export const place = (query) => address("workbench", query);
export const link = (text, query, attributes = {}) => h("a", { href: place(query), ...attributes }, text);
export const note = (...words) => h("p", { class: "muted" }, ...words);
export const counted = (count, thing) => `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : thing.endsWith("ch") ? "es" : "s"}`;
export const number = (value, digits = 4) => (value == null ? "" : String(Number(value.toPrecision(digits))));
export const sentence = (text) => text.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1)).replace(/[^.?]$/, "$&.");

export const section = (title, ...children) => h("section", { class: "stack" }, title && h("h2", {}, title), ...children);
export const facts = (pairs) => h("dl", {}, pairs.filter(([, text]) => text).flatMap(([name, text]) => [h("dt", {}, name), h("dd", {}, text)]));
export const tick = (attributes, ...words) => h("label", { class: "tick" }, h("input", { type: "checkbox", ...attributes }), h("span", {}, ...words));


// `changes` hides it from those who may only look.
export const button = (text, action, data = {}, kind = "") =>
  h("button", { type: "button", class: `changes ${kind}`, "data-do": action, "data-with": JSON.stringify(data) }, text);

export const heading = (title, ...more) =>
  h("div", { class: "bar" }, h("div", {}, link("Workbench", {}, { class: "muted" }), h("h1", {}, title)), h("div", { class: "buttons" }, ...more));

// An element with `data-do` calls the action of that name when it is clicked, changed or submitted.
export function listen(page, actions) {
  const cancel = ({ id }) => send("POST", `${ROOT}/jobs/${id}/cancel`);
  const actionOf = (name) => (name === "cancel" ? cancel : actions[name]);
  const kindOf = ({ localName }) => (localName === "form" ? "submit" : localName === "button" ? "click" : "change");
  for (const kind of ["click", "change", "submit"])
    page.addEventListener(kind, async (event) => {
      const source = kind === "click" ? event.target.closest("button") : event.target;
      if (!source?.dataset.do || kindOf(source) !== kind) return;
      event.preventDefault();
      await attempt(source, () => actionOf(source.dataset.do)(JSON.parse(source.dataset.with ?? "{}"), source));
    });
}

const underWay = new WeakSet();

// Once at a time, however often it is clicked. A refusal is said beside what caused it.
export async function attempt(source, work) {
  if (underWay.has(source)) return;
  underWay.add(source);
  const home = source.closest("section, .workbench");
  for (const old of document.querySelectorAll(".refusal")) old.remove();
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Refusal)) console.warn(error);
    const said = h("p", { class: "error refusal", role: "alert" }, sentence(explain(error)));
    const block = [...home.children].find((child) => child.contains(source));
    if (block && home.localName === "section") block.after(said);
    else home.prepend(said);
    said.scrollIntoView({ block: "nearest" });
  } finally {
    underWay.delete(source);
    changed();
  }
}

// A form is filled once, so that no refresh takes away what is being typed.
export function once(slot, key, build) {
  if (slot.dataset.filled === key) return;
  slot.dataset.filled = key;
  slot.replaceChildren();
  show(slot, build());
}

export const slots = (count, attributes = { class: "stack" }) => Array.from({ length: count }, () => h("div", attributes));
