// Past and running batches, found by name, outcome and date, and the export of the labelled ones.

import { get, getPage, unitPath } from "./api.js";
import { badge, conditionBadge, diagnosis } from "./condition.js";
import { $, address, batchLink, filters, h, paging, row, show, table } from "./dom.js";
import { moment, percent, score } from "./format.js";

const HEADINGS = ["Batch", "Unit", "Started", "Ended", "Samples", "Peak score", "Outcome", "Diagnosis", "True cause"];
const NOTABLE = 0.02; // of a batch's time, as in its finding

export function batchesPage(query) {
  const [form, exports, list, pages] = ["#filters", "#exports", "#table", "#paging"].map($);
  const offer = (units) => show(form.unit, h("option", { value: "" }, "All"), units.map((unit) => h("option", { "data-key": unit }, unit)));
  offer(query.unit ? [query.unit] : []);
  const current = filters("batches", form, query);
  return async () => {
    const asked = current();
    const { from, to, ...others } = asked;
    const days = { ...(from && { since: midnight(from, 0) }), ...(to && { until: midnight(to, 1) }) };
    const [units, batches] = await Promise.all([get("/api/units"), getPage("/api/batches", { ...others, ...days })]);
    if (asked !== current()) return;
    const names = [...new Set([...units.map(({ unit }) => unit), ...(asked.unit ? [asked.unit] : [])])];
    const none = asked.before ? "There are no older batches." : Object.keys(asked).length ? "No batch matches." : "No batch has started yet.";
    offer(names);
    show(exports, exportLinks(names.length === 1 ? names[0] : asked.unit, batches));
    show(list, table(HEADINGS, batches.map(batchRow), none));
    show(pages, paging("batches", asked, batches));
  };
}

// The start of a day, or of a later one, with this browser's offset then.
function midnight(day, later) {
  const date = new Date(`${day}T00:00`);
  date.setDate(date.getDate() + later);
  const offset = new Date(60_000 * Math.abs(date.getTimezoneOffset())).toISOString().slice(11, 16);
  return `${date.toLocaleDateString("sv-SE").padStart(10, "0")}T00:00${date.getTimezoneOffset() > 0 ? "-" : "+"}${offset}`;
}

export function outcome({ ended, samples, scored, held, unseen, alarmed, now }) {
  if (!ended) return now ? conditionBadge(now, "Running") : badge("normal", "Running");
  if (alarmed) return badge("alarm", "Alarmed");
  if (!scored) return badge("silent", "Not scored");
  if (unseen >= NOTABLE) return badge("partial", `No alarm, ${percent(unseen)} not seen`);
  return scored + held < samples ? badge("partial", `No alarm, ${samples - scored - held} not scored`) : badge("normal", "No alarm");
}

// By the batch's own clock. One whose times are plain numbers has only the service's, and says so.
const timeOf = (own, arrival, zoned) => (own == null ? h("span", {}, moment(arrival), h("small", { class: "muted" }, " received")) : moment(own, zoned));
export const startOf = ({ first_at, started, zoned }) => timeOf(first_at, started, zoned);
export const endOf = ({ last_at, ended, zoned }) => timeOf(last_at, ended, zoned);

function batchRow(record) {
  const { id, unit, batch, ended } = record;
  const cause = record.label ?? (ended && h("a", { class: "muted", href: address("batch", { unit, batch }) }, "Record"));
  const figures = ended ? [endOf(record), record.samples, score(record.peak_score)] : ["", "", ""];
  return row([batchLink(unit, batch), unit, startOf(record), ...figures, outcome(record), diagnosis(record), cause], { "data-key": id });
}

function exportLinks(unit, batches) {
  const note = (text) => h("span", { class: "muted" }, text);
  if (!unit) return note("Choose a unit to export its labelled batches.");
  const link = (file) => h("a", { class: "button", href: `${unitPath(unit)}/export/${file}`, download: file }, file);
  const sheets = ["quality", "conditions"].filter((sheet) => batches.some((each) => each[sheet] && (each.label || (each.quality && each.alarmed === 0))));
  const teach = h("a", { class: "button", href: address("workbench", { unit }) }, "Teach its model");
  return [teach, note(`Batches with a true cause${sheets.length ? ", or a lab result and no alarm" : ""}, for phasewatch learn:`), ...["batches", "labels", ...sheets].map((name) => link(`${name}.csv`))];
}
