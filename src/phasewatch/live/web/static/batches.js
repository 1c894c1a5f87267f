// Past and running batches, and the export of the labelled ones.

import { get, unitPath } from "./api.js";
import { badge } from "./condition.js";
import { $, PAGE_SIZE, address, batchLink, h, paging, row, show, table } from "./dom.js";
import { moment, score } from "./format.js";

const HEADINGS = ["Batch", "Unit", "Started", "Ended", "Samples", "Peak score", "Outcome", "Diagnosis", "True cause"];

export function batchesPage(query) {
  const [chooser, exports, list, pages] = ["#unit", "#exports", "#table", "#paging"].map($);
  chooser.onchange = () => (location.hash = address("batches", chooser.value ? { unit: chooser.value } : {}));
  return async () => {
    const asked = [get("/api/units"), get("/api/alarms"), get("/api/batches", { ...query, limit: PAGE_SIZE })];
    const [units, alarms, batches] = await Promise.all(asked);
    for (const record of batches.filter(({ ended }) => !ended))
      record.alarmed = alarms.some(({ active, unit, batch }) => active && unit === record.unit && batch === record.batch);
    const chosen = units.find(({ unit }) => unit === query.unit || units.length === 1);
    const options = units.map(({ unit }) => h("option", { selected: unit === query.unit ? "" : null }, unit));
    show(chooser, h("option", { value: "" }, "All"), options);
    show(exports, exportLinks(chosen?.unit));
    show(list, table(HEADINGS, batches.map(batchRow), "No batch has started yet."));
    show(pages, paging("batches", query, batches));
  };
}

export function outcome({ ended, samples, scored, alarmed }) {
  if (!ended) return alarmed ? badge("alarm", "Running, in alarm") : badge("normal", "Running");
  if (alarmed) return badge("alarm", "Alarmed");
  if (!scored) return badge("silent", "Not scored");
  return scored < samples ? badge("partial", `No alarm, ${samples - scored} not scored`) : badge("normal", "No alarm");
}

function batchRow(record) {
  const { unit, batch, started, ended } = record;
  const cause = record.label ?? (ended && h("a", { class: "muted", href: address("batch", { unit, batch }) }, "Record"));
  const figures = ended ? [moment(ended), record.samples, score(record.peak_score)] : ["", "", ""];
  return row([batchLink(unit, batch), unit, moment(started), ...figures, outcome(record), record.fault, cause]);
}

function exportLinks(unit) {
  const note = (text) => h("span", { class: "muted" }, text);
  if (!unit) return note("Choose a unit to export its labelled batches.");
  const link = (file) => h("a", { class: "button", href: `${unitPath(unit)}/export/${file}`, download: file }, file);
  return [note("Batches with a true cause, for phasewatch learn:"), link("batches.csv"), link("labels.csv")];
}
