// One batch, running or past: its charts, its diagnosis and its true cause.

import { actionButtons } from "./alarms.js";
import { batchPath, explain, get, send } from "./api.js";
import { outcome } from "./batches.js";
import { conditionBadge, messages, progress, scoreFigure } from "./condition.js";
import { $, h, row, show, table } from "./dom.js";
import { ZONE, moment, percent, reading } from "./format.js";
import { loadPlotly, showCharts } from "./plot.js";

const CHART_SHARE = 0.25; // of the time, at most, goes into drawing: a long batch is redrawn less often

export function batchPage({ unit, batch }) {
  const [headline, charts, findings, cause] = ["#headline", "#charts", "#findings", "#cause"].map($);
  const path = batchPath(unit, batch);
  let [tag, drawn, nextDrawing] = ["", null, 0];

  async function draw(summary) {
    const wanted = JSON.stringify([summary.now?.verdict, summary.ended, tag]);
    if (wanted === drawn || Date.now() < nextDrawing) return;
    const began = Date.now();
    nextDrawing = Infinity;
    try {
      const [view] = await Promise.all([get(`${path}/charts`, { tag, zone: ZONE }, 60), loadPlotly()]);
      if (!charts.isConnected) return;
      if (view) {
        show(findings, findingsOf(view, tag));
        await drawCharts(charts, view, tag);
      }
      if (summary.ended && cause.hidden) offerCause(cause, path, summary, view);
      drawn = wanted;
    } catch (error) {
      show(findings, h("p", { class: "error" }, `The charts are not up to date. ${explain(error)}`));
    } finally {
      nextDrawing = began + Math.min((Date.now() - began) / CHART_SHARE, Date.now() - began + 2000);
    }
  }

  headline.onclick = ({ target }) => {
    if (target.name === "end" && confirm(`End batch ${batch}? It will take no more samples.`))
      send("POST", `${path}/end`).catch((error) => alert(explain(error)));
  };

  findings.onclick = ({ target }) => {
    if (!target.dataset.tag) return;
    [tag, nextDrawing] = [target.dataset.tag === tag ? "" : target.dataset.tag, 0];
    dispatchEvent(new Event("changed"));
  };

  return async () => {
    const summary = await get(`${path}/summary`);
    show(headline, headlineOf(summary));
    draw(summary); // not awaited: the headline must not wait for the charts
  };
}

function headlineOf(summary) {
  const { unit, batch, now, alarm } = summary;
  const title = h("h1", {}, `${unit} · ${batch}`, now ? conditionBadge(now) : outcome(summary));
  const times = now ? progress(now).map((part) => ` · ${part}`) : [" · ended ", moment(summary.ended)];
  const about = h("div", {}, title, now && messages(now), h("p", { class: "muted" }, "Started ", moment(summary.started), times));
  const end = now?.silence && h("button", { name: "end" }, "End batch");
  return h("div", { class: `headline ${now?.condition ?? "idle"}` }, about, end, alarm && actionButtons(alarm), now && scoreFigure(now));
}

function drawCharts(parent, { charts }, tag) {
  if (tag) Object.assign(charts.tags, { title: "The chosen tag, inside the envelope of good batches" }).layout.uirevision = tag;
  return showCharts(parent, charts);
}

function findingsOf(view, chosen) {
  const section = (title, ...content) => h("section", {}, h("h2", {}, title), ...content);
  // An order that holds still, or a tag would move from under the pointer.
  const urgent = (each) => view.alarm && mark(each) !== "";
  const readings = [...view.readings].sort((a, b) => urgent(b) - urgent(a) || a.tag.localeCompare(b.tag, "en", { numeric: true }));
  const meter = (share) => h("div", { class: "meter" }, h("div", { style: `width: ${percent(share)}` }));
  const ranking = view.ranking.filter(([, share]) => share >= 0.005).map(([fault, share]) => row([fault, meter(share), percent(share)]));
  const story = [view.finding && h("p", {}, h("b", {}, `${view.finding}.`)), ...view.evidence.map((line) => h("p", {}, line))];
  return [
    ranking.length > 0 &&
      section("Diagnosis", h("table", {}, ranking), view.drivers.length > 0 && h("p", { class: "muted" }, `Judged mostly by ${view.drivers.join(", ")}.`)),
    view.finding && section("What happened", story),
    section(
      `Tags at ${view.time}`,
      table(["Tag", "Reading", "Good batches"], readings.map((each) => readingRow(each, chosen, urgent(each)))),
      h("p", { class: "muted" }, "Choose a tag to chart it."),
    ),
  ];
}

const mark = ({ value, low, high }) => (value == null ? "" : value > high ? " ▲" : value < low ? " ▼" : "");

function readingRow({ tag, value, low, high, unit }, chosen, urgent) {
  const figure = (text) => h("span", { class: "figure" }, text);
  const digits = (number) => reading(number, high - low);
  const name = h("button", { class: "link", "data-tag": tag, "aria-pressed": tag === chosen }, tag);
  const read = value == null ? "missing" : `${digits(value)} ${unit}${mark({ value, low, high })}`;
  return row([name, figure(read), figure(`${digits(low)} to ${digits(high)}`)], { class: urgent ? "outside" : null });
}

function offerCause(section, path, summary, view) {
  const form = section.querySelector("form");
  const [note, stamped] = [form.querySelector("output"), view?.timestamps];
  const local = (time) => new Date(time).toLocaleString("sv-SE").replace(" ", "T");
  show(form.querySelector("datalist"), ["normal", ...summary.faults].map((name) => h("option", { value: name })));
  show(form.querySelector(".zone"), stamped && (view.zoned ? `(${ZONE} time)` : "(as in the data)"));
  form.onset.type = stamped ? "datetime-local" : "number";
  form.onset.value = summary.onset == null ? "" : stamped ? local(summary.onset) : summary.onset;
  form.label.value = summary.label ?? "";
  show(note, summary.label && `Recorded by ${summary.labelled_by}`);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const given = form.onset.value;
    const onset = !given ? null : !stamped ? Number(given) : view.zoned ? new Date(given).toISOString() : given;
    try {
      await send("PUT", `${path}/label`, { label: form.label.value.trim() || null, onset });
      show(note, "Saved");
    } catch (error) {
      show(note, h("span", { class: "error" }, explain(error)));
    }
  };
  section.hidden = false;
}
