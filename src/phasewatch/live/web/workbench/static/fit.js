// The third step: say how the model is to be made, and make it.

import { labelled, reasonField, select } from "../ask.js";
import { flag, h, row, show, table } from "../dom.js";
import { moment } from "../format.js";
import { tallyOf } from "./labelling.js";
import { ROOT, counted, link, note, number, once, place, section, slots, startJob, tick } from "./parts.js";

const USUAL = { unit: null, learn: false, mute: [], hold: [], specs: {}, false_alarms: 0.05, detector: "trajectory", diagnoser: "signature" };
const DETECTORS = [["trajectory", "Trajectory (recommended)"], ["subperiod", "Sub-period nearest neighbours"], ["mpca", "Multiway PCA"]];
const DIAGNOSERS = [["signature", "Signature (recommended)"], ["unfolded", "Unfolded discriminant"]];

export function fitStep(body, path) {
  const [made, basis, settings] = slots(3);
  const form = h("form", { class: "stack", "data-do": "fit" }, basis, settings);
  body.append(made, form);
  let dataset, summary, bench, started;
  const all = (selector) => [...form.querySelectorAll(selector)];
  const modelOf = (name) => bench.units.find(({ unit }) => unit === name)?.model;

  function load(given) {
    ({ dataset, summary, bench } = given);
    const own = bench.candidates.filter((each) => each.dataset === dataset.id);
    const rows = own.map(({ id, name, created, created_by }) => row([link(name, { model: id }), moment(created), created_by], { "data-key": id }));
    show(made, own.length > 0 && section("Models made of these batches", table(["Model", "Made", "By"], rows)));
    const units = bench.units.filter(({ model }) => model);
    const suited = units.filter(({ model }) => model.tags.every((name) => summary.tags.some(({ tag }) => tag === name)));
    const unit = [dataset.recipe.unit, dataset.unit, suited[0]?.unit].find(modelOf) ?? null;
    const learn = Boolean(unit) && (dataset.recipe.learn ?? dataset.origin === "reviewed");
    // A first model of these batches starts from what the unit's has, so that no muted tag or spec is lost.
    const inherited = "mute" in dataset.recipe ? {} : modelOf(unit)?.recipe;
    const recipe = { ...USUAL, ...inherited, ...dataset.recipe, specs: { ...inherited?.specs, ...dataset.recipe.specs }, unit, learn };
    once(basis, dataset.parts.batches, () => basisOf(recipe, units, tallyOf(dataset, summary), `${dataset.name.slice(0, 85)}, model ${own.length + 1}`));
    once(settings, dataset.parts.batches, () => settingsOf(recipe, summary, dataset));
  }

  function recipeOf() {
    const { unit, way, false_alarms, detector, diagnoser, unlabelled } = Object.fromEntries(new FormData(form));
    const bound = (input) => (input.value === "" ? null : Number(input.value));
    const [lows, highs] = [all("[name=low]"), all("[name=high]")];
    const specs = lows.map((low, index) => [low.dataset.tag, [bound(low), bound(highs[index])]]).filter(([, [low, high]]) => low != null || high != null);
    const ticked = (name) => all(`[name=${name}]:checked`).map(({ value }) => value);
    const lists = { mute: ticked("mute"), hold: ticked("hold"), specs: Object.fromEntries(specs) };
    return { unit: unit || null, learn: Boolean(unit) && way === "learn", unlabelled_are_good: unlabelled !== "out", ...lists, false_alarms: false_alarms / 100, detector, diagnoser };
  }

  const actions = {
    unit(_, { value }) {
      const [recipe, theirs] = [recipeOf(), modelOf(value)?.recipe];
      form.querySelector(".ways").hidden = !theirs;
      if (!theirs) return;
      const merged = { ...recipe, ...theirs, mute: [...recipe.mute, ...theirs.mute], hold: [...recipe.hold, ...theirs.hold], specs: { ...theirs.specs, ...recipe.specs } };
      settings.replaceChildren(...settingsOf(merged, summary, dataset));
    },
    async fit() {
      const { name, reason } = Object.fromEntries(new FormData(form));
      ({ id: started } = await startJob(`${ROOT}/candidates`, { dataset: dataset.id, name, reason: reason || null, recipe: recipeOf() }));
    },
  };
  const ended = ({ id, result }) => id === started && result && (location.hash = place({ model: result }));
  return { load, actions, ended };
}

function basisOf(recipe, units, tally, name) {
  const way = (value, ...words) => tick({ type: "radio", name: "way", value, checked: flag(recipe.learn === (value === "learn")) }, ...words);
  const ways = h(
    "div",
    { class: "stack ways", hidden: flag(!recipe.unit) },
    way("fit", h("b", {}, "Start afresh"), " from these batches alone."),
    way("learn", h("b", {}, "Teach the unit's model."), " It keeps what it knows: good batches bring it up to date, and faulty ones teach it their faults."),
  );
  const areGood = recipe.unlabelled_are_good ?? tally.good < tally.none;
  const fates = [["good", "Take them as good"], ["out", "Leave them out"]];
  return section(
    "The new model",
    note(tally.words),
    h("div", { class: "fields" },
      labelled("Its name", h("input", { name: "name", value: name, required: "", maxlength: 100, autocomplete: "off" })),
      tally.none > 0 && labelled(`${counted(tally.none, "batch")} with no label`, select({ name: "unlabelled" }, fates, areGood ? "good" : "out")),
      units.length > 0 && labelled("Test it beside the model on", select({ name: "unit", "data-do": "unit" }, [["", "No unit"], ...units.map(({ unit }) => [unit, unit])], recipe.unit)),
    ),
    ways,
  );
}

function settingsOf(recipe, { tags, steps }, { files }) {
  const specs = new Map(Object.entries(recipe.specs));
  const bounds = (name) => ["low", "high"].map((side, index) => h("input", { name: side, type: "number", step: "any", "data-tag": name, value: specs.get(name)?.[index], "aria-label": `${side} spec of ${name}` }));
  const rows = tags.map(({ tag, unit, min, max }) => {
    const mute = h("input", { type: "checkbox", name: "mute", value: tag, checked: flag(recipe.mute.includes(tag)), "aria-label": `Mute ${tag}` });
    return row([tag, min == null ? "nothing" : `${number(min)} to ${number(max)} ${unit ?? ""}`, mute, ...bounds(tag)]);
  });
  const lab = files.filter(({ holds }) => holds === "quality").flatMap(({ names }) => names);
  const others = [...new Set([...lab, ...specs.keys()])].filter((name) => !tags.some(({ tag }) => tag === name));
  const holds = [...new Set([...steps, ...recipe.hold])].map((step) => tick({ name: "hold", value: step, checked: flag(recipe.hold.includes(step)) }, step));
  const share = h("input", { name: "false_alarms", type: "number", step: "any", min: 0.01, max: 50, required: "", value: number(100 * recipe.false_alarms) });
  return [
    section(
      "Tags",
      note("A muted tag is charted but raises no alarm: mute those that say nothing of the batch, such as the weather. A reading outside a spec always alarms."),
      h("div", { class: tags.length > 20 ? "long" : "" }, table(["Tag", "Read", "Mute", "Low spec", "High spec"], [...rows, ...others.map((name) => row([name, lab.includes(name) ? "by the lab" : "not a tag of this data", "", ...bounds(name)]))])),
    ),
    holds.length > 0 && section("Holds", note("Tick the recipe steps in which a batch only waits. Its clock stops during them."), h("div", { class: "choices" }, holds)),
    section(
      "Alarms",
      h("div", { class: "fields" },
        labelled("Good batches that may alarm (%)", share, "Fewer false alarms also means that small faults are caught later."),
        labelled("How samples are judged", select({ name: "detector" }, DETECTORS, recipe.detector)),
        labelled("How faults are named", select({ name: "diagnoser" }, DIAGNOSERS, recipe.diagnoser)),
        reasonField(),
      ),
      h("div", { class: "choices changes" }, h("button", { class: "primary" }, "Make and test the model"), note("No unit changes until you put the model on it.")),
    ),
  ].filter(Boolean);
}
