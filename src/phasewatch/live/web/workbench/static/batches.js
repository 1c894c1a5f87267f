// The second step: compare the batches on any tag, and label them.

import { Refusal, explain, get, send } from "../api.js";
import { h, row, show, table } from "../dom.js";
import { showCharts } from "../plot.js";
import { button, choice, counted, field, flag, link, note, number, once, section, slots } from "./parts.js";

const MOST_CHARTED = 12;
const PAGE = 100;

export function batchesStep(body, path) {
  const [tally, chooser, remark, finder, editor, list] = slots(6);
  const charts = h("div", { class: "plots" });
  body.append(tally, h("div", { class: "halves beside" }, section("Batches", finder, list), h("div", { class: "stack pinned" }, section("Compare", chooser, charts, remark), editor)));
  const chosen = new Set();
  let dataset, summary, labels, seen, drawn;
  let [limit, drawing] = [PAGE, Promise.resolve()];
  const valueOf = (name) => body.querySelector(`[name=${name}]`).value;

  // Timestamps are shown as the time since a batch's start, in a unit that suits it.
  function clock() {
    const longest = summary.batches.reduce((most, { duration }) => Math.max(most, duration), 0);
    if (!summary.timestamps) return { unit: summary.time_unit, length: 1 };
    return longest <= 300 ? { unit: "s", length: 1 } : longest <= 18_000 ? { unit: "min", length: 60 } : { unit: "h", length: 3600 };
  }

  function matching() {
    const [text, kind] = [valueOf("find").toLowerCase(), valueOf("only")];
    const kindOf = ({ batch }) => (!labels.has(batch) ? "none" : labels.get(batch).label === "normal" ? "good" : "bad");
    const wordsOf = ({ batch, campaign }) => `${batch} ${labels.get(batch)?.label ?? ""} ${campaign ?? ""}`.toLowerCase();
    return summary.batches.filter((each) => wordsOf(each).includes(text) && [kindOf(each), ""].includes(kind));
  }

  function batchRow({ batch, began, duration, first_time, campaign }) {
    const [own, { unit, length }] = [labels.get(batch), clock()];
    const box = h("input", { type: "checkbox", "data-do": "choose", "data-with": JSON.stringify({ batch }), checked: flag(chosen.has(batch)) });
    const onset = own?.onset != null && h("span", { class: "muted" }, ` from ${number((own.onset - first_time) / length)} ${unit ?? ""}`);
    const label = own ? h("span", { class: own.label === "normal" ? "" : "error", title: `By ${own.labelled_by}` }, own.label) : h("span", { class: "muted" }, "none");
    const cells = [h("label", { class: "tick" }, box, h("span", {}, batch)), summary.timestamps && began, summary.campaigns.length > 0 && (campaign ?? ""), `${number(duration / length)} ${unit ?? ""}`];
    return row([...cells.filter((cell) => cell !== false), h("span", {}, label, onset)], { "data-key": batch });
  }

  function draw() {
    const found = matching();
    const headings = ["Batch", summary.timestamps && "Began", summary.campaigns.length > 0 && "Campaign", "Lasted", "Label"].filter(Boolean);
    const pick = (text, action) => h("button", { type: "button", "data-do": action }, text);
    show(
      list,
      h("div", { class: "choices" }, pick(`Tick all ${found.length}`, "all"), chosen.size > 0 && pick("Untick all", "none")),
      h("div", { class: "long" }, table(headings, found.slice(0, limit).map(batchRow), "No batch matches.")),
      found.length > limit && h("div", { class: "choices" }, pick(`Show more of the other ${found.length - limit}`, "more")),
    );
    for (const box of list.querySelectorAll("[type=checkbox]")) box.checked = box.hasAttribute("checked");
    once(editor, JSON.stringify([...chosen]), editorOf);
    drawing = drawing.then(drawChart);
  }

  function editorOf() {
    seen = Object.fromEntries([...chosen].map((batch) => [batch, labels.has(batch) ? { label: labels.get(batch).label, onset: labels.get(batch).onset } : null]));
    if (!chosen.size) return null;
    const names = new Set([...labels.values()].map(({ label }) => label).filter((name) => name !== "normal"));
    const { unit } = clock();
    const form = h(
      "form",
      { class: "stack", "data-do": "fault" },
      h("div", { class: "fields" },
        field("Or name the fault", h("input", { name: "label", list: "faults", required: "", maxlength: 100, autocomplete: "off", placeholder: "such as fouled cooler" })),
        field(`It began after${unit ? ` (${unit})` : ""}`, h("input", { name: "onset", type: "number", step: "any", min: 0, placeholder: "if known" })),
        field("Why", h("input", { name: "reason", maxlength: 1000, autocomplete: "off", placeholder: "for the audit trail" })),
      ),
      h("datalist", { id: "faults" }, [...names].map((value) => h("option", { value }))),
      h("div", { class: "choices" }, h("button", { class: "primary" }, "Save the fault")),
    );
    const quick = [button("Good", "label", { label: "normal" }), button("Leave out of the model", "label", { label: "unknown" }), button("No label", "label")];
    const node = section(`Label ${chosen.size > 1 ? counted(chosen.size, "ticked batch") : [...chosen][0]}`, h("div", { class: "choices" }, quick), form);
    node.classList.add("changes");
    return node;
  }

  async function drawChart() {
    const shown = [...chosen].slice(-MOST_CHARTED);
    const wanted = JSON.stringify([valueOf("tag"), shown, dataset.labels, dataset.parts.batches]);
    if (wanted === drawn || !charts.isConnected) return;
    try {
      const chart = await get(`${path}/chart`, [["tag", valueOf("tag")], ...shown.map((batch) => ["batch", batch])], 120);
      await showCharts(charts, { overlay: { title: "", ...chart } });
      drawn = wanted;
      const words = chosen.size > MOST_CHARTED ? `The last ${MOST_CHARTED} that you ticked are drawn.` : !chosen.size && "Tick batches to draw them, and to label them.";
      show(remark, note(words, " The grey band is of the other batches that are good or have no label."));
    } catch (error) {
      show(remark, h("p", { class: "error" }, `The chart is not up to date. ${explain(error)}`));
    }
  }

  async function save(label, onset) {
    const firstTimes = new Map(summary.batches.map(({ batch, first_time }) => [batch, first_time]));
    const cause = (batch) => (label ? { label, onset: onset ? firstTimes.get(batch) + onset * clock().length : null } : null);
    try {
      await send("PUT", `${path}/labels`, { labels: Object.fromEntries([...chosen].map((batch) => [batch, cause(batch)])), seen, reason: valueOf("reason") || null });
    } catch (error) {
      // Once told of a colleague's label, one may overrule it.
      if (error instanceof Refusal) for (const { batch, label, onset } of (await get(path)).labels) if (chosen.has(batch)) seen[batch] = { label, onset };
      throw error;
    }
    chosen.clear();
    draw();
  }

  function load(given) {
    ({ dataset, summary } = given);
    const ids = new Set(summary.batches.map(({ batch }) => batch));
    labels = new Map(dataset.labels.filter(({ batch }) => ids.has(batch)).map((each) => [each.batch, each]));
    show(tally, section(null, h("div", { class: "bar" }, h("p", {}, tallyOf(dataset, summary).words), link("Next: make a model", { dataset: dataset.id, step: "fit" }, { class: "button primary" }))));
    once(chooser, dataset.parts.batches, () => field("Tag", choice({ name: "tag", "data-do": "draw" }, summary.tags.map(({ tag }) => [tag, tag]))));
    const kinds = [["", "All batches"], ["none", "With no label"], ["good", "Good"], ["bad", "Faulty or left out"]];
    once(finder, "finder", () => h("div", { class: "choices" }, h("input", { type: "search", name: "find", placeholder: "Find a batch or label", "aria-label": "Find a batch or label" }), choice({ name: "only", "data-do": "draw", "aria-label": "Which batches" }, kinds)));
    finder.oninput = draw;
    draw();
  }

  const redrawing = (change) => (...given) => (change(...given), draw());
  const actions = {
    draw,
    choose: redrawing(({ batch }, box) => (box.checked ? chosen.add(batch) : chosen.delete(batch))),
    all: redrawing(() => matching().forEach(({ batch }) => chosen.add(batch))),
    none: redrawing(() => chosen.clear()),
    more: redrawing(() => (limit += 5 * PAGE)),
    label: ({ label }) => save(label),
    fault: () => save(valueOf("label"), valueOf("onset")),
  };
  return { load, actions };
}

export function tallyOf({ labels }, { batches }) {
  const names = new Map(labels.map(({ batch, label }) => [batch, label]));
  const count = (wanted) => batches.filter(({ batch }) => names.get(batch) === wanted).length;
  const [good, out, none] = [count("normal"), count("unknown"), count(undefined)];
  const faulty = batches.length - good - out - none;
  const parts = [good && `${good} good`, faulty && `${faulty} faulty`, out && `${out} left out`, none && `${none} with no label`];
  return { good, none, words: `${counted(batches.length, "batch")}: ${parts.filter(Boolean).join(", ")}.` };
}
