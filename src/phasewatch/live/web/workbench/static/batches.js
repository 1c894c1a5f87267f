// The second step: compare the batches on any tag, and label them.

import { Refusal, explain, get } from "../api.js";
import { labelled, select } from "../ask.js";
import { flag, h, row, show, table } from "../dom.js";
import { showCharts } from "../plot.js";
import { explorationOf } from "./exploration.js";
import { clockOf, editorOf, tallyOf, wordsFor } from "./labelling.js";
import { link, note, number, once, section, send, slots, startJob } from "./parts.js";

const MOST_CHARTED = 12;
const PAGE = 100;
const BANDS = [[false, "All the other batches"], [true, "Those that ran just before and after"]];
const KINDS = [["", "All, oldest first"], ["odd", "All, oddest first"], ["none", "With no label"], ["good", "Good"], ["bad", "Faulty or left out"]];

export function batchesStep(body, path) {
  const [tally, explored, chooser, remark, finder, editor, list] = slots(7);
  const [charts, order] = slots(2, { class: "plots" });
  const comparing = section("Compare", chooser, charts, remark);
  body.append(tally, explored, h("div", { class: "halves beside" }, section("Batches", finder, list), h("div", { class: "stack" }, comparing, editor)));
  const chosen = new Map(); // each with the label that it had when it was ticked
  let dataset, summary, labels, found, findings, drawn;
  let [limit, drawing] = [PAGE, Promise.resolve()];
  const control = (name) => body.querySelector(`[name=${name}]`);
  const choose = (batch) => chosen.set(batch, labels.has(batch) ? { label: labels.get(batch).label, onset: labels.get(batch).onset } : null);
  const oddness = ({ batch }) => findings.get(batch)?.oddness ?? (findings.get(batch)?.odd ? Number.MAX_VALUE : 0);

  function matching() {
    const [text, kind] = [control("find").value.toLowerCase(), control("only").value];
    const kindOf = ({ batch }) => (!labels.has(batch) ? "none" : labels.get(batch).label === "normal" ? "good" : "bad");
    const wordsOf = ({ batch, campaign }) => `${batch} ${wordsFor(labels.get(batch)?.label) ?? ""} ${campaign ?? ""}`.toLowerCase();
    const some = summary.batches.filter((each) => wordsOf(each).includes(text) && [kindOf(each), "", "odd"].includes(kind));
    return kind === "odd" ? some.sort((a, b) => oddness(b) - oddness(a)) : some;
  }

  function columns() {
    const { unit, length } = clockOf(summary);
    const box = (batch) => h("input", { type: "checkbox", "data-do": "choose", "data-with": JSON.stringify({ batch }), checked: flag(chosen.has(batch)) });
    const oddCell = ({ odd, oddness, finding } = {}) => h("span", { class: odd ? "error" : "", title: finding }, oddness == null ? odd && "odd" : number(oddness, 2));
    const labelCell = (own) => {
      if (!own) return h("span", { class: "muted" }, "none");
      const onset = own.onset != null && h("span", { class: "muted" }, ` after\u00a0${number(own.onset / length)}\u00a0${unit}`);
      return h("span", { title: `By ${own.labelled_by}` }, h("span", { class: wordsFor(own.label) === own.label ? "error" : "" }, wordsFor(own.label)), onset);
    };
    return [
      ["Batch", ({ batch }) => h("label", { class: "tick" }, box(batch), h("span", {}, batch))],
      summary.timestamps && ["Began", ({ began }) => began],
      summary.campaigns.length > 0 && ["Campaign", ({ campaign }) => campaign],
      ["Lasted", ({ duration }) => `${number(duration / length)} ${unit}`],
      found && ["Oddness", ({ batch }) => oddCell(findings.get(batch))],
      ["Label", ({ batch }) => labelCell(labels.get(batch))],
    ].filter(Boolean);
  }

  function draw() {
    const [some, shown] = [matching(), columns()];
    const pick = (text, action) => h("button", { type: "button", "data-do": action }, text);
    const rows = some.slice(0, limit).map((each) => row(shown.map(([, cell]) => cell(each)), { "data-key": each.batch }));
    show(
      list,
      h("div", { class: "choices" }, pick(`Tick all ${some.length}`, "all"), chosen.size > 0 && pick("Untick all", "none")),
      h("div", { class: "long" }, table(shown.map(([title]) => title), rows, "No batch matches.")),
      some.length > limit && h("div", { class: "choices" }, pick(`Show more of the other ${some.length - limit}`, "more")),
    );
    for (const box of list.querySelectorAll("[type=checkbox]")) box.checked = box.hasAttribute("checked");
    show(editor, chosen.size > 0 && editorOf([...chosen.keys()], labels, clockOf(summary)));
    drawing = drawing.then(drawChart);
  }

  async function drawChart() {
    const [tag, near, shown] = [control("tag").value, control("near").value, [...chosen.keys()].slice(-MOST_CHARTED)];
    const wanted = JSON.stringify([tag, near, shown, dataset.labels, dataset.parts.batches]);
    if (wanted === drawn || !charts.isConnected) return;
    try {
      const chart = await get(`${path}/chart`, [["tag", tag], ["near", near], ...shown.map((batch) => ["batch", batch])], 120);
      await showCharts(charts, { overlay: chart });
      drawn = wanted;
      const words = chosen.size > MOST_CHARTED ? `The last ${MOST_CHARTED} that you ticked are drawn.` : !chosen.size && "Tick batches to draw them, and to label them.";
      const odd = shown.map((batch) => findings.get(batch)).filter((each) => each?.finding).slice(-3);
      show(remark, note(words, " The grey band is of batches that are good or have no label."), odd.map(({ batch, finding }) => h("p", {}, h("b", {}, `${batch}: `), finding)));
    } catch (error) {
      show(remark, h("p", { class: "error" }, `The chart is not up to date. ${explain(error)}`));
    }
  }

  async function save(label, onset) {
    const cause = label ? { label, onset: onset ? onset * clockOf(summary).length : null } : null;
    const wanted = Object.fromEntries([...chosen.keys()].map((batch) => [batch, cause]));
    try {
      await send("PUT", `${path}/labels`, { labels: wanted, seen: Object.fromEntries(chosen), reason: control("reason").value || null });
    } catch (error) {
      // Once told of a colleague's label, one may overrule it.
      if (error instanceof Refusal) for (const { batch, label, onset } of (await get(path)).labels) if (chosen.has(batch)) chosen.set(batch, { label, onset });
      throw error;
    }
    chosen.clear();
    draw();
  }

  async function load(given) {
    found = await given.part("exploration.json");
    ({ dataset, summary } = given);
    labels = new Map(dataset.labels.map((each) => [each.batch, each]));
    findings = new Map(found?.batches.map((each) => [each.batch, each]));
    const { words, none } = tallyOf(dataset, summary);
    show(tally, section(null, h("div", { class: "bar" }, h("p", {}, words), link("Next: make a model", { dataset: dataset.id, step: "fit" }, { class: "button primary" }))));
    once(explored, `${dataset.parts["exploration.json"]} ${none}`, () => explorationOf(found, path, none, order));
    const tags = select({ name: "tag", "data-do": "draw" }, summary.tags.map(({ tag }) => [tag, tag]));
    once(chooser, dataset.parts.batches, () => h("div", { class: "fields" }, labelled("Tag", tags), labelled("Against", select({ name: "near", "data-do": "draw" }, BANDS))));
    const search = h("input", { type: "search", name: "find", placeholder: "Find a batch or label", "aria-label": "Find a batch or label" });
    const kinds = KINDS.filter(([kind]) => found || kind !== "odd");
    once(finder, `${kinds.length}`, () => h("div", { class: "choices" }, search, select({ name: "only", "data-do": "draw", "aria-label": "Which batches" }, kinds, found && "odd")));
    finder.oninput = draw;
    draw();
    if (found) await showCharts(order, { order: found.chart });
  }

  const redrawing = (change) => (...given) => (change(...given), draw());
  const actions = {
    draw,
    choose: redrawing(({ batch }, box) => (box.checked ? choose(batch) : chosen.delete(batch))),
    all: redrawing(() => matching().forEach(({ batch }) => choose(batch))),
    none: redrawing(() => chosen.clear()),
    more: redrawing(() => (limit += 5 * PAGE)),
    only: redrawing(({ members, tag }) => {
      chosen.clear();
      members.forEach(choose);
      if (summary.tags.some((each) => each.tag === tag)) control("tag").value = tag;
      comparing.scrollIntoView({ block: "center" });
    }),
    label: ({ label }) => save(label),
    fault: () => save(control("label").value, control("onset").value),
    explore: () => startJob(`${path}/explore`),
    draft() {
      const bare = found.batches.filter(({ batch }) => !labels.has(batch));
      const each = (cause) => Object.fromEntries(bare.map(({ batch, label }) => [batch, cause(label)]));
      return send("PUT", `${path}/labels`, { labels: each((label) => ({ label })), seen: each(() => null), reason: "drafted from the odd batches" });
    },
  };
  return { load, actions };
}
