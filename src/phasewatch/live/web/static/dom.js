// Building the page. Text always goes in as text, never as markup.

export const $ = (selector) => document.querySelector(selector);

export function h(name, attributes = {}, ...children) {
  const drawn = name === "svg" || name === "path";
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) if (value != null) node.setAttribute(key, value);
  node.append(...present(children));
  return node;
}

// Change only what differs, so that a click or the focus survives each refresh.
export function show(parent, ...children) {
  const nodes = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
  nodes.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.nodeName !== node.nodeName || node instanceof Text) old.replaceWith(node);
    else {
      for (const key of old.getAttributeNames()) if (!node.hasAttribute(key)) old.removeAttribute(key);
      for (const { name, value } of node.attributes) old.setAttribute(name, value);
      show(old, ...node.childNodes);
    }
  });
}

const present = (children) => children.flat().filter((child) => child != null && child !== false && child !== "");

export const row = (cells, attributes = {}) => h("tr", attributes, cells.map((cell) => h("td", {}, cell)));

export function table(headings, rows, whenEmpty) {
  if (!rows.length) return h("p", { class: "muted" }, whenEmpty);
  return h("table", {}, h("thead", {}, h("tr", {}, headings.map((text) => h("th", {}, text)))), h("tbody", {}, rows));
}

export const address = (page, query) => `#${page}?${new URLSearchParams(query)}`;
export const batchLink = (unit, batch) => batch && h("a", { href: address("batch", { unit, batch }) }, batch);

export const PAGE_SIZE = 100;

export function paging(page, query, records) {
  const { before, ...newest } = query;
  const link = (text, target) => h("a", { class: "button", href: address(page, target) }, text);
  return [before && link("Newest", newest), records.length === PAGE_SIZE && link("Older", { ...query, before: records.at(-1).id })];
}
