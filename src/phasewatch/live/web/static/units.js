// All units at a glance, the worst first.

import { get } from "./api.js";
import { WORDS, badge, conditionBadge, messages, progress, scoreFigure } from "./condition.js";
import { $, address, h, show } from "./dom.js";

export function unitsPage() {
  const [search, tally, cards, more] = ["[type=search]", "#tally", "#cards", "#more"].map($);

  async function refresh() {
    const { counts, found, entries } = await get("/api/overview", { search: search.value });
    if (!found && !search.value) return location.replace("#workbench"); // a plant with no unit begins there
    const present = Object.entries(counts).filter(([, count]) => count);
    show(tally, present.map(([condition, count]) => badge(condition, `${WORDS[condition]}: ${count}`)));
    show(cards, entries.map(card));
    show(more, !found && "Nothing matches.", found > entries.length && `${found - entries.length} more, none worse than these.`);
  }

  search.oninput = () => dispatchEvent(new Event("changed"));
  return refresh;
}

function card(entry) {
  const { unit, batch } = entry;
  return h(
    "a",
    { class: `card ${entry.condition}`, href: batch ? address("batch", { unit, batch }) : address("batches", { unit }) },
    h("div", { class: "bar" }, h("h2", {}, unit), conditionBadge(entry)),
    batch && h("p", { class: "muted" }, [batch, ...progress(entry)].join(" · ")),
    messages(entry),
    entry.verdict && h("div", { class: "trend" }, sparkline(entry.silence ? [] : entry.scores), scoreFigure(entry)),
  );
}

// The limit is at the same height on every card: linear below it, and logarithmic above, up to 10.
function sparkline(scores) {
  const height = (score) => (score <= 1 ? 60 - 30 * score : 30 - 30 * Math.min(1, Math.log10(score))).toFixed(1);
  const steps = scores.map((score, index) => {
    if (score == null) return "";
    return `${scores[index - 1] == null ? "M" : "L"}${index + 60 - scores.length},${height(score)}h0`;
  });
  return h(
    "svg",
    { viewBox: "0 0 59 60", preserveAspectRatio: "none", role: "img", "aria-label": "Recent scores against the limit" },
    h("path", { class: "limit", d: "M0,30H59" }),
    h("path", { d: steps.join("") }),
  );
}
