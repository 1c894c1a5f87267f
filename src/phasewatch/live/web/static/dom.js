// Building the page. Text always goes in as text, never as markup.

import { PAGE_SIZE } from "./api.js";

export const $ = (selector) => document.querySelector(selector);
export const flag = (on) => (on ? "" : null); // for an attribute that has no value
export const changed = () => dispatchEvent(new Event("changed")); // the page then refreshes at once

export function h(name, attributes = {}, ...children) {
  const drawn = name === "svg" || name === "path";
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) if (value != null) node.setAttribute(key, value);
  node.append(...present(children));
  return node;
}

// Change only what differs, so that a click or the focus survives each refresh. A node with a `data-key`
// stays the same node wherever it moves, so the focus stays with its subject.
export function show(parent, ...children) {
  const nodes = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const keyed = new Map([...parent.children].filter(keyOf).map((old) => [keyOf(old), old]));
  const plain = [...parent.childNodes].filter((old) => !keyOf(old)).values();
  const wanted = nodes.map((node) => updated(keyOf(node) ? keyed.get(keyOf(node)) : plain.next().value, node));
  const staying = new Set(wanted);
  for (const old of [...parent.childNodes]) if (!staying.has(old)) old.remove();
  wanted.forEach((node, index) => {
    // A node that is moved loses the focus, so the others move round that one.
    if (node.parentNode === parent && node.contains(document.activeElement))
      while (parent.childNodes[index] !== node) parent.append(parent.childNodes[index]);
    else if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

const keyOf = (node) => node.dataset?.key;

function updated(old, node) {
  if (old?.isEqualNode(node)) return old;
  if (old?.nodeName !== node.nodeName || node instanceof Text) return node;
  // The marks of tables.js stay.
  for (const key of old.getAttributeNames()) if (!node.hasAttribute(key) && !key.startsWith("data-fit")) old.removeAttribute(key);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  show(old, ...node.childNodes);
  return old;
}

const present = (children) => children.flat().filter((child) => child != null && child !== false && child !== "");

export const row = (cells, attributes = {}) => h("tr", attributes, cells.map((cell) => h("td", {}, cell)));

export function table(headings, rows, whenEmpty) {
  if (!rows.length) return h("p", { class: "muted" }, whenEmpty);
  return h("table", {}, h("thead", {}, h("tr", {}, headings.map((text) => h("th", {}, text)))), h("tbody", {}, rows));
}

export const address = (page, query) => `#${page}?${new URLSearchParams(query)}`;
export const batchLink = (unit, batch) => batch && h("a", { href: address("batch", { unit, batch }) }, batch);

// Keep a form's fields in the page's address, so that Back, a reload and a link all find them again.
// Returns a function that gives the query as it stands.
export function filters(page, form, query) {
  for (const field of form.elements) if (field.name in query) field.value = query[field.name];
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = () => {
    query = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(history.state, "", address(page, query));
    changed();
  };
  return () => query;
}

export function paging(page, query, records) {
  const { before, ...newest } = query;
  const link = (text, target) => h("a", { class: "button", href: address(page, target) }, text);
  return [before && link("Newest", newest), records.length === PAGE_SIZE && !records.last && link("Older", { ...query, before: records.at(-1).id })];
}
