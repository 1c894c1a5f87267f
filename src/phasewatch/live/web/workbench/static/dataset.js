// One data set, in three steps.

import { get } from "../api.js";
import { ask, field } from "../ask.js";
import { h, show } from "../dom.js";
import { batchesStep } from "./batches.js";
import { dataStep } from "./data.js";
import { fitStep } from "./fit.js";
import { ROOT, button, heading, link, note, place, section, send, slots } from "./parts.js";

const STEPS = { data: ["1. Data", dataStep], batches: ["2. Batches", batchesStep], fit: ["3. Model", fitStep] };

export function datasetView(root, query, jobs) {
  const [top, body] = slots(2);
  root.append(top, jobs, body);
  const path = `${ROOT}/datasets/${encodeURIComponent(query.dataset)}`;
  const fetched = {};
  let [name, step, dataset] = [Object.hasOwn(STEPS, query.step ?? "") ? query.step : null];

  // What a job left is fetched once, as it never changes.
  async function part(file) {
    const blob = dataset.parts[file];
    return blob ? (fetched[blob] ??= await get(`${path}/parts/${file}`, {}, 60)) : null;
  }

  async function load(bench) {
    dataset = await get(path, {}, 30);
    name ??= dataset.batches ? "batches" : "data";
    const tabs = Object.entries(STEPS).map(([key, [title]]) => link(title, { dataset: dataset.id, step: key }, { "aria-current": key === name ? "step" : null }));
    show(top, heading(dataset.name, button("Rename", "rename"), button("Delete", "delete")), h("div", { class: "steps" }, tabs));
    if (name !== "data" && !dataset.batches) {
      step = null;
      return body.replaceChildren(section(null, note("These batches have not been read yet. ", link("Go to their data.", { dataset: dataset.id, step: "data" }))));
    }
    if (!step) {
      body.replaceChildren();
      step = STEPS[name][1](body, path);
      Object.assign(actions, step.actions);
    }
    await step.load({ bench, dataset, summary: await part("summary.json"), part });
  }

  const actions = {
    rename() {
      ask("Rename this data set", [field("Name", "name", { value: dataset.name, required: "", maxlength: 100 })], "Rename", (fields) => send("PUT", path, fields));
    },
    delete() {
      const text = "Its files and labels are deleted for good. Models that were made of it stay.";
      ask(`Delete ${dataset.name}?`, [text], "Delete", async () => {
        await send("DELETE", path);
        location.hash = place({});
      });
    },
  };
  return {
    load,
    actions,
    owns: (job) => job.dataset === query.dataset,
    ended: (job) => step?.ended?.(job),
  };
}
