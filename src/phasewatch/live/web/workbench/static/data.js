// The first step: a data set's files, the reader's questions, and how it read them.

import { Refusal } from "../api.js";
import { labelled, select } from "../ask.js";
import { flag, h, row, show, table } from "../dom.js";
import { UNNAMED } from "./home.js";
import { ROOT, attempt, button, counted, facts, link, note, number, once, section, send, sentence, slots, startJob } from "./parts.js";
import { HOLDS, guessed, limitsOf, size, stemOf, upload } from "./uploading.js";

const MOST_FILES = 30; // that are listed, of those with data
const MOST_TAGS = 300;

export function dataStep(body, path) {
  const [asking, adding, progress, listing, result, options] = slots(6);
  const files = section("Files", adding, progress, listing);
  body.append(asking, files, result, options);
  let dataset, bench, stopping;

  const read = (answers) => startJob(`${path}/read`, answers ? { options: answers } : {});

  async function add(chosen) {
    if (stopping) return;
    stopping = new AbortController();
    const tell = (words, share) => show(progress, h("div", { class: "job" }, h("p", {}, words), h("progress", { value: share }), button("Stop", "stop")));
    const holding = (file) => (dataset.unit && guessed(file) === "data" ? "labels" : guessed(file));
    const first = chosen.find((file) => holding(file) === "data");
    try {
      if (first && dataset.name.startsWith(UNNAMED)) await send("PUT", path, { name: stemOf(first).slice(0, 90) });
      await upload(path, chosen, holding, bench.limits, tell, stopping.signal);
    } catch (error) {
      throw stopping.signal.aborted ? new Refusal("the upload was stopped") : error;
    } finally {
      stopping = null;
      show(progress);
    }
    if (dataset.batches || dataset.files.some(({ holds }) => holds === "data") || first) await read();
  }

  files.ondragover = (event) => event.preventDefault();
  files.ondrop = (event) => {
    event.preventDefault();
    attempt(adding, () => add([...event.dataTransfer.files]));
  };

  async function load(given) {
    ({ dataset, bench } = given);
    const preview = await given.part("preview.json");
    const { question, fields } = dataset;
    const first = fields.filter(({ name }) => question?.fields.includes(name) || ["start", "end"].includes(name));
    const key = JSON.stringify([dataset.options, question, preview?.header]);
    once(asking, key, () => (question || first.length > 0) && askingOf(dataset, first, preview));
    once(adding, "files", () => pickers(dataset, bench.limits));
    show(listing, fileList(dataset));
    show(result, given.summary && resultOf(dataset, given.summary));
    once(options, key, () => (given.summary || question) && optionsOf(dataset, fields.filter((each) => !first.includes(each)), preview));
  }

  const actions = {
    async add(_, input) {
      const chosen = [...input.files];
      input.value = "";
      await add(chosen);
    },
    stop: () => stopping?.abort(),
    reassign: ({ id }, { value }) => send("PUT", `${ROOT}/files/${id}`, { holds: value }).then(() => read().catch(() => {})),
    remove: ({ id }) => send("DELETE", `${ROOT}/files/${id}`),
    read: () => read(dataset.options),
    offer: ({ name, value }) => read({ ...dataset.options, [name]: value }),
    answer: () => read(answersIn(body, dataset.fields)),
  };
  return { load, actions };
}

function pickers({ unit }, limits) {
  const picker = (text, attributes) => h("label", { class: "button picker" }, text, h("input", { type: "file", multiple: "", "data-do": "add", ...attributes }));
  const what = unit ? "Add tables of labels, specs, lab results or starting conditions, if you have them." : "Drop exports here, as they are: CSV, text, Excel or Parquet. Add a table of labels too, if you have one.";
  return h(
    "div",
    { class: "drop changes" },
    h("p", {}, what),
    h("div", { class: "choices" }, picker("Choose files", { name: "files" }), !unit && picker("Choose a folder", { name: "folder", webkitdirectory: "" })),
    note(`Up to ${limitsOf(limits)}.`),
  );
}

function fileList({ files, batches, question, unit }) {
  const isPlain = ({ holds, received, size }) => holds === "data" && received === size;
  const hidden = new Set(files.filter(isPlain).slice(MOST_FILES));
  const rows = files.filter((file) => !hidden.has(file)).map((file) => {
    const { id, name, holds, received, note: said, failed } = file;
    const remark = received < file.size ? `Only ${size(received)} has arrived.` : said;
    const purpose = select({ class: "editable", "data-do": "reassign", "data-with": JSON.stringify({ id }), "aria-label": `What ${name} holds` }, HOLDS, holds);
    const cells = [name, size(file.size), purpose, remark && h("span", { class: failed ? "error" : "muted" }, remark), button("Remove", "remove", { id })];
    return row(cells, { "data-key": `${id} ${holds}` });
  });
  return [
    rows.length > 0 && table(["File", "Size", "Holds", "", ""], rows),
    hidden.size > 0 && note(`And ${counted(hidden.size, "more file")} of batch data.`),
    !batches && !question && (unit || files.length > 0) && h("div", { class: "choices when-idle" }, button("Read", "read", {}, "primary")),
  ];
}

function askingOf(dataset, fields, preview) {
  const { question, unit } = dataset;
  const title = !question ? `Which batches of ${unit}?` : fields.length ? "The reader has a question" : "The data could not be read";
  const offers = question?.offers.map(({ name, value, text }) => button(text, "offer", { name, value })) ?? [];
  const form = h("form", { class: "stack changes", "data-do": "answer" }, fieldsOf(fields, dataset.options, preview), h("div", { class: "choices" }, h("button", { class: "primary" }, unit ? "Fetch" : "Read again")));
  const node = section(title, question && h("p", {}, sentence(question.message)), offers.length > 0 && h("div", { class: "choices" }, offers), fields.length > 0 && form, question && previewOf(preview));
  node.classList.toggle("question", Boolean(question));
  return node;
}

function optionsOf(dataset, fields, preview) {
  if (!fields.length) return section(null, note("Have more batches been reviewed since?"), h("div", { class: "choices" }, button("Gather them again", "read")));
  const names = h("datalist", { id: "columns" }, [...new Set(preview?.names)].filter(Boolean).map((value) => h("option", { value })));
  const form = h("form", { class: "stack", "data-do": "answer" }, note("Whatever you leave empty is worked out from the data."), fieldsOf(fields, dataset.options), names, h("div", { class: "choices" }, h("button", { class: "changes primary" }, "Read again")));
  const open = flag(fields.some(({ name }) => name in dataset.options) || (dataset.question && !dataset.question.fields.length));
  return section(null, h("details", { open }, h("summary", {}, "Not read as you meant? Tell the reader"), h("div", { class: "stack" }, !dataset.question && previewOf(preview), form)));
}

function fieldsOf(fields, options) {
  const control = ({ name, kind, choices }) => {
    const [own, value] = [{ name, "data-option": "" }, options[name]];
    if (choices.length) return select(own, [["", "Work it out"], ...choices], value);
    if (kind === "columns") return h("textarea", { ...own, rows: 2 }, value?.join("\n"));
    const numeric = { number: { type: "number", step: "any", min: 0 }, count: { type: "number", min: 0 } }[kind];
    return h("input", { ...own, value, list: kind === "column" ? "columns" : null, autocomplete: "off", ...numeric });
  };
  return h("div", { class: "fields" }, fields.map((each) => labelled(each.title, control(each), each.hint)));
}

function answersIn(body, fields) {
  const answers = fields.map(({ name, kind }) => {
    const text = body.querySelector(`[data-option][name=${name}]`)?.value.trim();
    return [name, text && kind === "columns" ? text.split("\n").map((line) => line.trim()).filter(Boolean) : text];
  });
  return Object.fromEntries(answers.filter(([, answer]) => answer));
}

// A row for each column, so that a wide file fits a narrow screen.
function previewOf(preview) {
  if (!preview) return null;
  const rows = preview.cells.map((cells, index) => row([preview.header[index] || `(column ${index + 1})`, cells.join("  ·  ")]));
  return h("details", { open: flag(rows.length <= 12) }, h("summary", {}, `The top of ${preview.source}`), table(["Column", "Its first cells"], rows));
}

function resultOf({ id }, summary) {
  const { batches, tags, time_unit: unit } = summary;
  const bySize = batches.toSorted((a, b) => a.samples - b.samples);
  const [shortest, usual, longest] = [bySize[0], bySize[bySize.length >> 1], bySize.at(-1)];
  const some = (names) => names.slice(0, 8).join(", ") + (names.length > 8 ? ` and ${names.length - 8} more` : "");
  const found = facts([
    ["Batches", some(batches.map(({ batch }) => batch))],
    ["Samples in a batch", shortest.samples === longest.samples ? `${usual.samples}` : `usually ${usual.samples}; from ${shortest.samples} (${shortest.batch}) to ${longest.samples} (${longest.batch})`],
    ["Sampled every", summary.period && `${summary.period} ${unit ?? ""}`],
    ["Times", summary.timestamps ? `timestamps (${summary.time_zone ?? "local time"}), from ${batches[0].began}` : "numbers"],
    ["Recipe steps", some(summary.steps)],
    ["Campaigns", some(summary.campaigns)],
    ...Object.entries(summary.read_as).map(([name, text]) => [name[0].toUpperCase() + name.slice(1), text]),
    ["Set aside", summary.set_aside.length ? h("ul", {}, summary.set_aside.map((text) => h("li", {}, text))) : "nothing"],
  ]);
  const share = (missing) => (missing ? `${number((100 * missing) / summary.samples, 2)}%` : "");
  const rows = tags.slice(0, MOST_TAGS).map((tag) => row([tag.tag, tag.unit, number(tag.min, 5), number(tag.max, 5), share(tag.missing)]));
  return section(
    null,
    h("div", { class: "bar" }, h("h2", {}, `Read as ${counted(batches.length, "batch")} of ${counted(tags.length, "tag")}`), link("Next: look at the batches", { dataset: id, step: "batches" }, { class: "button primary" })),
    h("div", { class: "halves" }, found, h("div", {}, table(["Tag", "Unit", "Lowest", "Highest", "Missing"], rows), tags.length > MOST_TAGS && note(`And ${tags.length - MOST_TAGS} more.`))),
  );
}
