// How far each unit has moved from its model, and accepting a sudden change as the new normal.

import { get, send, unitPath } from "./api.js";
import { ask, reasonField } from "./ask.js";
import { badge } from "./condition.js";
import { $, address, batchLink, h, row, show, table } from "./dom.js";
import { percent, score } from "./format.js";
import { showCharts } from "./plot.js";

const HEADINGS = ["Unit", "State", "Drift; 1 is the limit", "Led by", "Recent batches that alarmed"];
const EARLIER = "Drifted earlier, now within its limit";
const MOST_LINKED = 12;

export const driftLink = (unit, text) => h("a", { href: address("drift", { unit }) }, text);

// For a unit's card.
export const driftLine = ({ drift, drift_tag: tag, drifted, sudden_change: sudden }) =>
  (sudden || drifted) && h("p", { class: "off-spec" }, sudden ? "◐ A sudden change" : drift > 1 ? `◐ Drifted from its model, led by ${tag}` : `◐ ${EARLIER}`);

const rank = ({ sudden_change: sudden, drifted }) => 2 * sudden + drifted;

function stateBadge({ sudden_change: sudden, drifted, drift, alarm_share: share }) {
  if (sudden || drifted) return badge("partial", sudden ? "Sudden change" : drift > 1 ? "Drifted" : EARLIER);
  return badge("normal", drift != null ? "Within its limit" : share == null ? "No batch has ended" : "Not measured");
}

function unitRow(each, chosen) {
  const cells = [driftLink(each.unit, each.unit), stateBadge(each), score(each.drift), each.drift_tag, each.alarm_share != null && percent(each.alarm_share)];
  return row(cells, { "data-key": each.unit, "aria-current": each.unit === chosen ? "true" : null });
}

function story({ unit, frozen, batches, backlog, drift, drifted, change }) {
  const advice = drift?.score > 1 ? " If that is as it should be, learn a new model." : drifted ? " It was past the limit earlier, as the chart shows, so its drift alarm stands until the unit has a new model." : "";
  const links = change?.batches.slice(-MOST_LINKED).flatMap((batch) => [" ", batchLink(unit, batch)]);
  const accept = h("button", { name: "accept", class: "primary", "data-needs": "engineer" }, "Accept as the new normal");
  const kind = frozen ? "It is frozen: batches are judged against the fitted model alone." : "Its baseline follows the batches that raise no alarm, or are called normal.";
  return [
    h("h1", {}, unit),
    change && h("div", { class: "bar" }, h("div", {}, h("p", { class: "off-spec" }, change.words), h("p", {}, "Look at", links)), accept),
    drift && h("p", { class: drifted ? "off-spec" : null }, drift.words ?? `Its drift is within the limit, at ${score(drift.score)}, and is led by ${drift.tag}.`, advice),
    h("p", { class: "muted" }, `${batches} ${batches === 1 ? "batch has" : "batches have"} ended under this model. ${kind}`, backlog > 0 && ` ${backlog} are still being taken in.`),
  ];
}

function accept(path, { unit, change }) {
  const warning = `These ${change.batches.length} batches will be labelled normal, and batches like them will no longer alarm. To undo that, change their causes.`;
  const content = [change.words, warning, reasonField({ placeholder: "such as a new probe" })];
  ask(`Accept a new normal on ${unit}`, content, "Accept", ({ reason }) => send("POST", `${path}/accept`, { batches: change.batches, reason: reason.trim() || null }));
}

export function driftPage(query) {
  const [told, charts, list] = [h("section", { class: "story" }), h("div", { class: "charts" }), h("section")];
  $("main").append(told, charts, list);
  let [unit, baseline, drawn] = [query.unit];
  told.onclick = ({ target }) => target.name === "accept" && accept(`${unitPath(unit)}/baseline`, baseline);
  return async () => {
    const units = (await get("/api/units")).sort((a, b) => rank(b) - rank(a) || (b.drift ?? 0) - (a.drift ?? 0));
    unit ??= units[0]?.unit;
    told.hidden = !unit;
    show(list, table(HEADINGS, units.map((each) => unitRow(each, unit)), "There are no units yet."));
    if (!unit) return;
    const path = `${unitPath(unit)}/baseline`;
    show(told, story((baseline = await get(path))));
    const wanted = JSON.stringify([baseline.baseline, baseline.batches, baseline.backlog]);
    if (wanted === drawn) return;
    const chart = await get(`${path}/chart`);
    drawn = wanted;
    // Not awaited: the page must not count as lost while plotly is fetched.
    showCharts(charts, chart ? { drift: { title: "Batch by batch", ...chart } } : {}).catch(() => (drawn = null));
  };
}
