// One model: how it did beside the one in use, what it holds, and putting it on a unit.

import { Refusal, get } from "../api.js";
import { ask, labelled, reasonField, select } from "../ask.js";
import { h, row, show, table } from "../dom.js";
import { moment } from "../format.js";
import { wordsFor } from "./labelling.js";
import { ROOT, button, facts, heading, link, note, once, place, section, send, slots } from "./parts.js";

export function candidateView(root, { model: id }) {
  const [top, test, where, placing, holds] = slots(5);
  root.append(top, test, section("Put it on a unit", where, placing), holds);
  const path = `${ROOT}/candidates/${encodeURIComponent(id)}`;
  let candidate, units, found;

  async function load(bench) {
    [candidate, units] = [bench.candidates.find((each) => each.id === id), bench.units];
    if (!candidate) throw new Refusal("There is no such model. It may have been deleted.");
    found ??= await get(`${path}/parts/facts.json`, {}, 30);
    const { name, dataset, dataset_name, created, created_by, digest, recipe } = candidate;
    const source = bench.datasets.some((each) => each.id === dataset) ? link(dataset_name, { dataset, step: "fit" }) : dataset_name;
    const files = [
      h("a", { class: "button", href: `${path}/parts/report.html`, target: "_blank" }, "Report"),
      h("a", { class: "button", href: `${path}/parts/model.pwm`, download: `${name}.pwm` }, "Download"),
    ];
    const how = recipe.learn ? `${found.rival.name}, taught with ` : "Fitted on ";
    show(top, heading(name, files, button("Delete", "delete")), note(how, source, ` by ${created_by}, `, moment(created), `. Digest ${digest.slice(0, 12)}.`));
    once(test, id, () => testOf(found));
    once(holds, id, () => holdsOf(found));
    const [on, off] = [true, false].map((has) => units.filter(({ model }) => (model?.digest === digest) === has));
    show(where, on.length > 0 && h("p", {}, "It is on ", on.flatMap(({ unit }, index) => [index ? ", " : "", link(unit, { unit })]), "."));
    once(placing, JSON.stringify(off.map(({ unit }) => unit)), () => formOf(off, recipe.unit ?? bench.datasets.find((each) => each.id === dataset)?.unit));
  }

  const actions = {
    target(_, { value, form }) {
      form.elements.made.closest("label").hidden = form.elements.made.disabled = Boolean(value);
    },
    place(_, form) {
      const { unit: chosen, made } = Object.fromEntries(new FormData(form));
      const unit = chosen || made.trim();
      const had = units.find((each) => each.unit === unit)?.model;
      const tested = !had || had.digest === found.rival?.digest;
      const text = had
        ? `It takes the place of ${had.name} from the unit's next batch.${tested ? "" : " It was not tested beside that model."} A running batch keeps its model, and you can go back.`
        : "It judges the unit's batches from now on.";
      ask(`Put ${candidate.name} on ${unit}?`, [text, reasonField({ required: "" })], "Put it on", async ({ reason }) => {
        await send("PUT", `${ROOT}/units/${encodeURIComponent(unit)}/model`, { model: candidate.digest, seen: had?.digest, reason });
        location.hash = place({ unit });
      });
    },
    delete() {
      ask(`Delete ${candidate.name}?`, ["A unit that has it, or once had it, keeps its own copy."], "Delete", async () => {
        await send("DELETE", path);
        location.hash = place({});
      });
    },
  };
  return { load, actions };
}

function formOf(units, wanted) {
  const chosen = units.find(({ unit }) => unit === wanted)?.unit;
  const name = h("input", { name: "made", required: "", maxlength: 64, pattern: "[\\p{L}\\p{N}_][\\p{L}\\p{N}_ .\\-]*", placeholder: "such as Reactor 1", autocomplete: "off" });
  const made = labelled("The new unit's name", name, "Letters, digits, spaces, and . _ -");
  made.hidden = name.disabled = Boolean(chosen);
  const target = units.length > 0 && labelled("Unit", select({ name: "unit", "data-do": "target" }, [["", "A new unit"], ...units.map(({ unit }) => [unit, unit])], chosen));
  return h("form", { class: "stack changes", "data-do": "place" }, h("div", { class: "fields" }, target, made), h("div", { class: "choices" }, h("button", { class: "primary" }, "Put it on the unit")));
}

function testOf({ test, rival }) {
  const { headlines, notes, sides, figures, batches } = test;
  const named = sides.map((side, index) => (index ? `${side} on ${rival.unit}` : side));
  const batchRow = ({ batch, label, cells }) => row([batch, wordsFor(label), ...cells.map(({ text, wrong }) => h("span", { class: wrong ? "error" : "" }, text))]);
  return section(
    "How it would have done",
    headlines.map((text) => h("p", { class: "lead" }, text)),
    figures && h("div", {}, table(["", ...named], figures.map((cells) => row(cells)))),
    h("ul", { class: "muted" }, notes.map((text) => h("li", {}, text))),
    batches && h("details", {}, h("summary", {}, "Batch by batch"), h("div", { class: "long" }, table(["Batch", "Label", ...named], batches.map(batchRow)))),
  );
}

function holdsOf({ facts: own, rival }) {
  const one = section("What it holds", facts(own));
  return rival ? h("div", { class: "halves" }, one, section(`What ${rival.name} holds`, facts(rival.facts))) : one;
}
