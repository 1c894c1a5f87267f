// A batch's conditions and lab results, and the dialogs in which they are recorded or corrected.

import { send } from "./api.js";
import { ask, field, reasonField } from "./ask.js";
import { h, row, show } from "./dom.js";
import { ZONE } from "./format.js";

const TITLES = { quality: "Lab results", conditions: "Conditions" };

// Those that the unit's model knows, then any others that the batch has.
function fieldsOf(summary, sheet) {
  const known = summary.sheets[sheet] ?? [];
  const others = Object.keys(summary[sheet] ?? {}).filter((name) => !known.some((each) => each.name === name));
  return [...known, ...others.map((name) => ({ name, unused: true }))];
}

const valueOf = (summary, sheet, name) => (Object.hasOwn(summary[sheet] ?? {}, name) ? summary[sheet][name] : null);
const misses = (value, spec) => spec && value != null && (value < (spec.low ?? -Infinity) || value > (spec.high ?? Infinity));
const button = (name, text) => h("button", { name, "data-needs": "operator" }, text);

function sheetOf(summary, sheet) {
  const rows = fieldsOf(summary, sheet).map(({ name, unit, spec, unused }) => {
    const value = valueOf(summary, sheet, name);
    const text = value == null ? h("span", { class: "muted" }, "not recorded") : `${value} ${unit ?? ""}${misses(value, spec) ? " ▲ off spec" : ""}`;
    const note = unused && h("span", { class: "muted" }, " (not in the model)");
    return row([h("span", {}, name, note), text], { "data-key": name, class: misses(value, spec) ? "outside" : null });
  });
  return h("div", { "data-key": sheet }, h("div", { class: "bar" }, h("h2", {}, TITLES[sheet]), button(sheet, summary[sheet] ? "Change" : "Enter")), h("table", {}, rows));
}

// Only what was edited is sent, so a colleague's other values stand.
function edit(path, summary, sheet) {
  const fields = fieldsOf(summary, sheet).map((each) => ({ ...each, old: String(valueOf(summary, sheet, each.name) ?? "") }));
  const inputs = fields.flatMap(({ name, unit, categories, old }, at) => [
    field(unit ? `${name} (${unit})` : name, `value${at}`, { value: old, maxlength: 100, list: categories && `categories${at}` }),
    categories && h("datalist", { id: `categories${at}` }, categories.map((value) => h("option", { value }))),
  ]);
  const another = h("div", { class: "pair" }, field("Another name", "another", { maxlength: 100 }), field("Its value", "its", { maxlength: 100 }));
  ask(`${TITLES[sheet]} of ${summary.batch}`, [...inputs, another, reasonField()], "Save", (given) => {
    const edited = fields.map(({ name, old }, at) => [name, given[`value${at}`].trim(), old]).filter(([, text, old]) => text !== old);
    if (given.another.trim() || given.its.trim()) edited.push([given.another, given.its.trim()]);
    const values = Object.fromEntries(edited.map(([name, text]) => [name, text && String(Number(text)) === text ? Number(text) : text]));
    return send("PUT", `${path}/${sheet}`, { values, reason: given.reason.trim() || null });
  });
}

function addLabSample(path, { batch, stamped, zoned, lab_tags: tags }) {
  const drawn = `Drawn at${!stamped ? "" : zoned ? ` (${ZONE} time)` : " (by the data's own clock)"}`;
  const inputs = tags.map((tag, at) => field(tag, `value${at}`, { type: "number", step: "any" }));
  const time = field(drawn, "time", { type: stamped ? "datetime-local" : "number", step: "any", required: "" }, "It counts from the next sample.");
  ask(`A lab sample of ${batch}`, [time, ...inputs, reasonField()], "Add", (given) => {
    const values = Object.fromEntries(tags.map((tag, at) => [tag, given[`value${at}`]]));
    const at = !stamped ? Number(given.time) : zoned ? new Date(given.time).toISOString() : given.time;
    return send("POST", `${path}/lab-samples`, { time: at, values, reason: given.reason.trim() || null });
  });
}

function labSamplesOf({ lab_tags: tags, lab_samples: samples, ended, stamped }) {
  const open = tags.length > 0 && !ended && stamped != null;
  const told = ({ values, joined }) => `${Object.entries(values).map((each) => each.join(" ")).join(", ")}${joined ? "" : " (not yet counted)"}`;
  const rows = (samples ?? []).slice(-5).map((each) => row([each.time, told(each)]));
  return (open || samples) && h("div", { "data-key": "lab" }, h("div", { class: "bar" }, h("h2", {}, "Late lab samples"), open && button("lab", "Add")), h("table", {}, rows));
}

// Returns a function that takes the batch's latest summary.
export function sheets(section, path) {
  let latest;
  section.onclick = ({ target }) => {
    if (target.name === "lab") addLabSample(path, latest);
    else if (Object.hasOwn(TITLES, target.name)) edit(path, latest, target.name);
  };
  return (summary) => show(section, Object.keys(TITLES).map((sheet) => sheetOf((latest = summary), sheet)), labSamplesOf(summary));
}
