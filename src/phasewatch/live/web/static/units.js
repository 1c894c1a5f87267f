// All units at a glance, the worst first.

import { get } from "./api.js";
import { WORDS, badge, conditionBadge, messages, progress, scoreFigure } from "./condition.js";
import { $, address, filters, h, show } from "./dom.js";
import { driftLine } from "./drift.js";
import { outlookLines } from "./outlook.js";

export function unitsPage(query) {
  const [form, tally, cards, more] = ["#filters", "#tally", "#cards", "#more"].map($);
  const current = filters("units", form, query);
  return async () => {
    const asked = current();
    const { counts, found, entries } = await get("/api/overview", asked);
    if (asked !== current()) return;
    if (!found && !asked.search) return location.replace("#workbench"); // a plant with no unit begins there
    const present = Object.entries(counts).filter(([, count]) => count);
    show(tally, present.map(([condition, count]) => badge(condition, `${WORDS[condition]}: ${count}`)));
    show(cards, entries.map(card));
    show(more, !found && "Nothing matches.", found > entries.length && `${found - entries.length} more, none worse than these.`);
  };
}

function card(entry) {
  const { unit, batch } = entry;
  return h(
    "a",
    { class: `card ${entry.condition}`, "data-key": JSON.stringify([unit, batch]), href: batch ? address("batch", { unit, batch }) : address("batches", { unit }) },
    h("div", { class: "bar" }, h("h2", {}, unit), conditionBadge(entry)),
    batch && h("p", { class: "muted" }, [batch, ...progress(entry)].join(" · ")),
    messages(entry),
    waiting(entry),
    driftLine(entry),
    outlookLines(entry),
    entry.verdict && h("div", { class: "trend" }, sparkline(entry.silence ? [] : entry.scores), scoreFigure(entry)),
  );
}

// What is still to be acknowledged, unless the card tells of just that already.
function waiting({ condition, alarm_state: state, unacknowledged }) {
  const told = (condition === "alarm" || condition === "silent") && state === "unacknowledged" ? 1 : 0;
  const count = unacknowledged.length - told;
  if (count < 1) return null;
  return h("p", { class: "error" }, told || count > 1 ? `${count}${told ? " more" : " alarms"} to acknowledge` : `To acknowledge: ${unacknowledged[0]}`);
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
