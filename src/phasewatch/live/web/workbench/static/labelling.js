// Labels: their tally, and the form that gives them to the ticked batches.

import { labelled, reasonField } from "../ask.js";
import { h } from "../dom.js";
import { button, counted, section } from "./parts.js";

export const wordsFor = (label) => ({ normal: "good", unknown: "left out" })[label] ?? label;

export function tallyOf({ labels }, { batches }) {
  const names = new Map(labels.map(({ batch, label }) => [batch, label]));
  const count = (wanted) => batches.filter(({ batch }) => names.get(batch) === wanted).length;
  const [good, out, none] = [count("normal"), count("unknown"), count(undefined)];
  const faulty = batches.length - good - out - none;
  const parts = [good && `${good} good`, faulty && `${faulty} faulty`, out && `${out} left out`, none && `${none} with no label`];
  return { good, none, words: `${counted(batches.length, "batch")}: ${parts.filter(Boolean).join(", ")}.` };
}

// Timestamps are shown as the time since a batch's start, in a unit that suits the batches.
export function clockOf({ batches, timestamps, time_unit }) {
  if (!timestamps) return { unit: time_unit ?? "", length: 1 };
  const longest = batches.reduce((most, { duration }) => Math.max(most, duration), 0);
  return longest <= 300 ? { unit: "s", length: 1 } : longest <= 18_000 ? { unit: "min", length: 60 } : { unit: "h", length: 3600 };
}

export function editorOf(chosen, labels, { unit }) {
  const names = new Set([...labels.values()].map(({ label }) => label).filter((name) => wordsFor(name) === name));
  const form = h(
    "form",
    { class: "stack", "data-do": "fault" },
    h("div", { class: "fields" },
      labelled("Or name the fault", h("input", { name: "label", list: "faults", required: "", maxlength: 100, autocomplete: "off", placeholder: "such as fouled cooler" })),
      labelled(`It began after${unit && ` (${unit})`}`, h("input", { name: "onset", type: "number", step: "any", min: 0, placeholder: "if known" })),
    ),
    h("datalist", { id: "faults" }, [...names].map((value) => h("option", { value }))),
    h("div", { class: "choices" }, h("button", { class: "primary" }, "Save the fault")),
  );
  const quick = [button("Good", "label", { label: "normal" }), button("Leave out of the model", "label", { label: "unknown" }), button("No label", "label")];
  const title = `Label ${chosen.length > 1 ? counted(chosen.length, "ticked batch") : chosen[0]}`;
  return h("div", { class: "changes" }, section(title, reasonField(), h("div", { class: "choices" }, quick), form));
}
