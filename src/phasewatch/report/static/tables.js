// Keeps every table on the screen, with nothing asked of whoever makes it. Long names wrap; and a table
// that is still too wide becomes a list of records, each value under its heading. See shared.css.

const needs = new WeakMap(); // by table: the width that it would take as a table
const sized = new ResizeObserver(() => requestAnimationFrame(fitTables));

export function fitTables() {
  document.querySelectorAll("table").forEach(fit);
}

function fit(table) {
  const { paddingLeft, paddingRight } = getComputedStyle(table.parentElement);
  const room = table.parentElement.clientWidth - parseFloat(paddingLeft) - parseFloat(paddingRight);
  // Measuring a stacked table anew would shorten the page for a moment, and lose the reader's place.
  if (room <= 0 || (table.dataset.fit === "stacked" && room < needs.get(table))) return;
  delete table.dataset.fit;
  needs.set(table, table.offsetWidth);
  if (table.offsetWidth > room + 1) table.dataset.fit = "stacked";
}

function mark(table) {
  const headings = [...(table.tHead?.rows[0]?.cells ?? [])].flatMap((cell) => [cell.textContent, ...Array(cell.colSpan - 1).fill("")]);
  for (const row of table.rows) {
    let column = 0;
    for (const cell of row.cells) {
      const text = cell.querySelector("button, select") && !cell.querySelector(".link") ? "" : cell.textContent.trim();
      const kind = text.length > 40 && text.split(" ").length > 4 ? "prose" : /\S{19}/.test(text) ? "name" : "short";
      if (cell.dataset.fit !== kind) cell.dataset.fit = kind;
      if (cell.dataset.fitLabel !== (headings[column] ?? "")) cell.dataset.fitLabel = headings[column] ?? "";
      column += cell.colSpan;
    }
  }
}

function attend(tables) {
  tables.forEach(mark);
  for (const table of tables) {
    fit(table);
    sized.observe(table.parentElement);
  }
}

new MutationObserver((changes) => {
  const added = changes.flatMap(({ addedNodes }) => [...addedNodes]).filter((node) => node instanceof HTMLElement);
  const within = changes.map(({ target }) => target.closest?.("table"));
  const tables = new Set([...within, ...added.flatMap((node) => [node.closest("table"), ...node.querySelectorAll("table")])]);
  attend([...tables].filter((table) => table?.isConnected));
}).observe(document.body, { childList: true, subtree: true });

attend([...document.querySelectorAll("table")]);
