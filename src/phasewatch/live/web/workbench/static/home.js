// Everything in the workbench, and the ways to begin.

import { h, row, show, table } from "../dom.js";
import { moment } from "../format.js";
import { ROOT, button, counted, link, note, place, section, send, slots } from "./parts.js";

const ORIGINS = { files: "Uploaded files", sample: "Simulated", source: "History of", reviewed: "Reviewed batches of" };

export const UNNAMED = "New data set"; // until its first file names it

const originOf = ({ origin, unit }) => `${ORIGINS[origin]} ${unit ?? ""}`.trim();

// Make a data set and open it. Those that need no answer first are read at once.
export async function begin({ origin, unit }) {
  const today = new Date().toLocaleDateString("sv-SE");
  const name = { files: UNNAMED, sample: "Sample fermenter" }[origin] ?? `${originOf({ origin, unit })}, ${today}`;
  const { id } = await send("POST", `${ROOT}/datasets`, { name, origin, unit });
  if (["sample", "reviewed"].includes(origin)) await send("POST", `${ROOT}/datasets/${id}/read`, {});
  location.hash = place({ dataset: id, step: "data" });
}

export const unitStarts = ({ unit, history, reviewed }, kind) => [
  history && button("Fetch its history", "begin", { origin: "source", unit }),
  reviewed > 0 && button(`Learn from ${counted(reviewed, "reviewed batch")}`, "begin", { origin: "reviewed", unit }, kind),
];

export function homeView(root, _, jobs) {
  const [start, units, datasets, models] = slots(4);
  root.append(h("h1", {}, "Workbench"), jobs, start, units, datasets, models);

  function load(bench) {
    const isNew = !bench.datasets.length && !bench.candidates.length;
    show(start, startOf(isNew, bench.may_change));
    show(units, bench.units.length > 0 && section("Units", table(["Unit", "Its model", "Samples come by", ""], bench.units.map(unitRow))));
    show(datasets, !isNew && section("Data sets", table(["Data set", "From", "Batches", "Made", "By"], bench.datasets.map(datasetRow), "None yet.")));
    const rows = bench.candidates.map((each) => modelRow(each, bench.units));
    show(models, !isNew && section("Models", table(["Model", "Made of", "On", "Made", "By"], rows, "None yet. Open a data set to fit one.")));
  }

  return { load, actions: { begin }, owns: () => true };
}

function startOf(isNew, mayChange) {
  const steps = [
    ["Bring past batches", "Upload your historian's exports as they are. Twenty good batches or more is best."],
    ["Say which were good", "Compare the batches on any tag, and name what went wrong in the bad ones."],
    ["Fit a model", "See how it would have done on the later batches, beside the model in use."],
    ["Put it on a unit", "It judges the unit's next batch. You can go back to an earlier model at any time."],
  ];
  return section(
    isNew ? "From past batches to a monitored unit" : "Make a model",
    isNew && h("ol", { class: "outline" }, steps.map(([title, text]) => h("li", {}, h("b", {}, title), note(text)))),
    h("div", { class: "choices" }, button("Upload exports", "begin", { origin: "files" }, "primary"), button("Try sample data", "begin", { origin: "sample" })),
    !mayChange && note("You can look at everything here. Changing it needs the role engineer."),
  );
}

function unitRow(entry) {
  const { unit, model, source } = entry;
  const cells = [link(unit, { unit }), model?.name ?? h("span", { class: "error" }, "None yet"), source === "http" ? "HTTP" : source];
  return row([...cells, h("div", { class: "choices" }, unitStarts(entry))], { "data-key": unit });
}

function datasetRow(dataset) {
  const { id, name, batches, question, created, created_by } = dataset;
  const state = batches?.toLocaleString("en") ?? (question ? h("span", { class: "error" }, "Needs an answer") : "Not read yet");
  return row([link(name, { dataset: id }), originOf(dataset), state, moment(created), created_by], { "data-key": id });
}

function modelRow({ id, name, digest, dataset_name, created, created_by }, units) {
  const on = units.filter(({ model }) => model?.digest === digest).map(({ unit }) => unit);
  return row([link(name, { model: id }), dataset_name, on.join(", "), moment(created), created_by], { "data-key": id });
}
