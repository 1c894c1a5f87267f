// One batch, running or past: its charts, its diagnosis and its true cause.

import { alarmLine } from "./alarms.js";
import { batchPath, explain, get, send } from "./api.js";
import { ask } from "./ask.js";
import { endOf, outcome, startOf } from "./batches.js";
import { causeForm } from "./cause.js";
import { conditionBadge, messages, progress, scoreFigure } from "./condition.js";
import { $, address, changed, h, row, show, table } from "./dom.js";
import { ZONE, percent, reading } from "./format.js";
import { outlookLines, outlookSection } from "./outlook.js";
import { loadPlotly, showCharts } from "./plot.js";
import { sheets } from "./sheets.js";

const CHART_SHARE = 0.25; // of the time, at most, goes into drawing: a long batch is redrawn less often

export function batchPage({ unit, batch }) {
  const [headline, charts, findings, cause] = ["#headline", "#charts", "#findings", "#cause"].map($);
  const path = batchPath(unit, batch);
  const followCause = causeForm(cause, path);
  const followSheets = sheets($("#sheets"), path);
  let [tag, drawn, nextDrawing] = ["", null, 0];

  async function draw(summary) {
    const wanted = JSON.stringify([summary.now?.verdict, summary.ended, summary.conditions, summary.quality, tag]);
    if (wanted === drawn || Date.now() < nextDrawing) return;
    const began = Date.now();
    nextDrawing = Infinity;
    try {
      const [view] = await Promise.all([get(`${path}/charts`, { tag, zone: ZONE }, 60), loadPlotly()]);
      if (!charts.isConnected) return;
      if (view) {
        show(findings, findingsOf(view, tag, summary));
        await drawCharts(charts, view, tag);
      }
      drawn = wanted;
    } catch (error) {
      show(findings, h("p", { class: "error" }, `The charts are not up to date. ${explain(error)}`));
    } finally {
      nextDrawing = began + Math.min((Date.now() - began) / CHART_SHARE, Date.now() - began + 2000);
    }
  }

  headline.onclick = ({ target }) => {
    if (target.name === "end") ask(`End batch ${batch}?`, ["It will take no more samples, and this cannot be undone."], "End it", () => send("POST", `${path}/end`));
  };

  findings.onclick = ({ target }) => {
    if (!target.dataset.tag) return;
    [tag, nextDrawing] = [target.dataset.tag === tag ? "" : target.dataset.tag, 0];
    changed();
    charts.querySelector("#tags")?.scrollIntoView({ block: "nearest" });
  };

  return async () => {
    const asked = performance.now();
    const summary = await get(`${path}/summary`);
    followCause(summary, asked);
    followSheets(summary);
    show(headline, headlineOf(summary));
    draw(summary); // not awaited: the headline must not wait for the charts
  };
}

function headlineOf(summary) {
  const { unit, batch, now, alarms } = summary;
  const title = h("h1", {}, `${unit} · ${batch} `, now ? conditionBadge(now) : outcome(summary));
  const times = now ? progress(now).map((part) => ` · ${part}`) : [" · ended ", endOf(summary)];
  const about = h("div", {}, title, now && messages(now), now && outlookLines(now), h("p", { class: "muted" }, "Started ", startOf(summary), times, " · ", h("a", { href: address("report", { unit, batch }) }, "Report")));
  const ending = h("p", { class: "muted", "data-needs": "operator" }, "If its samples come again, judging goes on. If it is over for good: ", h("button", { name: "end" }, "End batch"));
  const own = [batch, null].flatMap((whose) => alarms.filter((alarm) => alarm.batch === whose));
  const earlier = alarms.length - own.length;
  const others = earlier > 0 && h("p", {}, h("a", { href: "#alarms" }, `${earlier} of this unit's earlier batches ${earlier > 1 ? "are" : "is"} still on the alarm list`));
  const listed = h("div", { class: "alarms", "data-key": "alarms" }, own.map(alarmLine), others, now?.silence && ending);
  return h("div", { class: `headline ${now?.condition ?? "idle"}` }, about, now && scoreFigure(now), listed);
}

function drawCharts(parent, { charts }, tag) {
  if (tag) Object.assign(charts.tags, { title: "The chosen tag, and its expected range" }).layout.uirevision = tag;
  return showCharts(parent, charts);
}

function findingsOf(view, chosen, summary) {
  const section = (title, ...content) => h("section", { "data-key": title.split(" ")[0] }, h("h2", {}, title), ...content);
  // An order that holds still, or a tag would move from under the pointer.
  const urgent = (each) => view.alarm && !each.muted && mark(each) !== "";
  const readings = [...view.readings].sort((a, b) => urgent(b) - urgent(a) || a.tag.localeCompare(b.tag, "en", { numeric: true }));
  const meter = (share) => h("div", { class: "meter" }, h("div", { style: `width: ${percent(share)}` }));
  const ranking = view.ranking.filter(([, share]) => share >= 0.005).map(([fault, share]) => row([fault, meter(share), percent(share)]));
  const remark = view.status && view.status !== "ok";
  const story = [view.finding && h("p", {}, h("b", {}, `${view.finding}.`)), ...view.evidence.map((line) => h("p", {}, line)), remark && h("p", { class: "muted" }, `Status: ${view.status}.`)];
  return [
    ranking.length > 0 &&
      section("Diagnosis", h("table", {}, ranking), view.second_fault && h("p", {}, `Both ${view.ranking[0][0]} and ${view.second_fault} seem to be there.`), view.drivers.length > 0 && h("p", { class: "muted" }, `Judged mostly by ${view.drivers.join(", ")}.`)),
    (view.finding || remark) && section("What happened", story),
    outlookSection(view, summary),
    section(
      `Tags at ${view.time}`,
      table(["Tag", "Reading", "Expected"], readings.map((each) => readingRow(each, chosen, urgent(each)))),
      h("p", { class: "muted" }, "Choose a tag to chart it."),
    ),
  ];
}

const mark = ({ value, low, high }) => (value == null ? "" : value > high ? " ▲" : value < low ? " ▼" : "");

function readingRow({ tag, value, low, high, unit, muted, spec }, chosen, urgent) {
  const figure = (text) => h("span", { class: "figure" }, text);
  const digits = (number) => reading(number, high - low);
  const name = h("button", { class: "link", "data-tag": tag, "aria-pressed": tag === chosen }, tag);
  const read = value == null ? "missing" : `${digits(value)} ${unit}${mark({ value, low, high })}`;
  const limits = spec && (spec.low == null ? `≤ ${spec.high}` : spec.high == null ? `≥ ${spec.low}` : `${spec.low} to ${spec.high}`);
  const notes = [muted && "muted", spec && `spec ${limits}`].filter(Boolean).join(", ");
  return row([h("div", {}, name, notes && h("div", { class: "muted" }, notes)), figure(read), figure(`${digits(low)} to ${digits(high)}`)], { "data-key": tag, class: urgent ? "outside" : null });
}
