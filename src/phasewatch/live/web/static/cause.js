// The form for a batch's true cause. It follows what colleagues save, and never replaces that unseen.

import { explain, send } from "./api.js";
import { changed, h, show } from "./dom.js";
import { ZONE, stampOf } from "./format.js";

// Returns a function that takes the batch's latest record.
export function causeForm(section, path) {
  const form = section.querySelector("form");
  const [note, save] = [form.querySelector("output"), form.querySelector("button")];
  let [latest, basis, filled] = []; // the record as stored, the one that the fields began from, and their text then
  let [saved, refusal, settled] = [false, null, 0];

  const fields = () => ({ label: form.label.value.trim(), onset: form.onset.value });
  const edited = () => differ(fields(), filled);
  const overtaken = () => differ(latest, basis);

  function fill(record) {
    const { label, onset, stamped, zoned } = (basis = record);
    form.onset.type = stamped ? "datetime-local" : "number";
    form.onset.value = onset == null ? "" : stamped ? stampOf(secondsOf(onset), zoned).replace(" ", "T") : onset;
    form.label.value = label ?? "";
    filled = fields();
    show(form.querySelector(".zone"), stamped && (zoned ? `(${ZONE} time)` : "(by the data's own clock)"));
  }

  function tell() {
    const theirs = latest.label ? `recorded “${latest.label}”` : "removed the cause";
    const problem = overtaken() ? `${latest.labelled_by} has meanwhile ${theirs}. Yours is not saved.` : refusal;
    const state = edited() ? "Not yet stored" : saved ? "Saved" : latest.label && `Recorded by ${latest.labelled_by}`;
    show(note, problem ? h("span", { class: "error" }, problem) : state);
    show(save, overtaken() ? "Replace it" : "Save");
  }

  function onsetOf({ onset }) {
    if (onset === filled.onset) return basis.onset; // as it was stored, with its seconds and its offset
    return !onset ? null : !basis.stamped ? Number(onset) : basis.zoned ? new Date(onset).toISOString() : onset;
  }

  form.oninput = () => ((refusal = null), tell());
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (settled === Infinity) return;
    const given = fields();
    const replaces = { label: latest.label, onset: latest.onset };
    settled = Infinity;
    try {
      latest = basis = await send("PUT", `${path}/label`, { label: given.label || null, onset: onsetOf(given), reason: form.reason.value.trim() || null, replaces });
      form.reason.value = "";
      [filled, saved, refusal] = [given, true, null];
    } catch (error) {
      refusal = explain(error);
    }
    settled = performance.now();
    tell();
    changed();
  };

  // `asked` is when the record was asked for: one from before a save would undo it on the screen.
  return (record, asked) => {
    section.hidden = !record.ended;
    if (!record.ended || asked < settled) return;
    latest = record;
    form.label.disabled = form.onset.disabled = !save.checkVisibility(); // for a role that may not save
    if (!basis || (overtaken() && !edited())) (fill(record), (saved = false));
    show(form.querySelector("datalist"), ["normal", ...record.faults].map((name) => h("option", { value: name })));
    tell();
  };
}

const differ = (a, b) => a.label !== b.label || a.onset !== b.onset;
const secondsOf = (time) => Date.parse(/[T ].*(Z|[+-][\d:]+)$/.test(time) ? time : `${time}Z`) / 1000;
