// A batch's report, to read, print and sign. It holds still while it is read: a signature is of what was seen.

import { messageOf } from "./alarms.js";
import { batchPath, get, send } from "./api.js";
import { ask, choice, field } from "./ask.js";
import { changeOf, who } from "./audit.js";
import { outcome } from "./batches.js";
import { badge, diagnosis } from "./condition.js";
import { $, address, h, row, show, table } from "./dom.js";
import { ZONE, moment, percent, score, stampOf } from "./format.js";

const ENDINGS = { call: "by a call", tag: "by its batch tag", silence: "as it fell silent", removal: "as its unit was removed" };

export function reportPage({ unit, batch }) {
  const [page, path] = [$("main").appendChild(h("div", { class: "sections report" }, h("p", { class: "muted" }, "Making the report…"))), batchPath(unit, batch)];
  let shown, loading, failure;

  // Not awaited by a refresh, as a long batch takes a while.
  function load() {
    loading ??= get(`${path}/report`, {}, 300)
      .then((found) => show(page, sectionsOf((shown = found), path)), (error) => (failure = error))
      .finally(() => (loading = null));
  }

  page.onclick = ({ target }) => {
    if (target.name === "print") print();
    if (target.name === "reload") load();
    if (target.name !== "sign") return;
    const { digest } = shown;
    ask(`Sign the report of ${batch}`, [
      choice("I have", "meaning", ["reviewed", "approved", "rejected"]),
      field("Comment", "comment", { maxlength: 1000 }),
      field("Your password", "password", { type: "password", required: "" }, "A signature cannot be taken back."),
    ], "Sign", (fields) => send("POST", `${path}/signatures`, { ...fields, digest }, 300).finally(load));
  };

  return async () => {
    const error = failure;
    failure = null;
    if (!shown) load();
    if (error) throw error;
  };
}

const section = (title, ...content) => h("section", {}, h("h2", {}, title), ...content);
const facts = (pairs) => h("dl", {}, pairs.filter(([, value]) => value != null && value !== "").flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
const code = (digest) => digest && h("code", {}, digest);
const timeOf = (time) => (typeof time === "string" && /(Z|[+-]\d\d:?\d\d)$/.test(time) ? stampOf(Date.parse(time) / 1000) : time);

function sectionsOf({ report, digest, signatures }, path) {
  const { batch, data, model, verdicts, cause, specs, alarms, changes, ...told } = report;
  const about = h("div", {}, h("h1", {}, `Report of ${batch.unit} · ${batch.batch} `, outcome({ ...batch, ...data, ...verdicts })), h("p", { class: "muted" }, `As of ${stampOf(Date.now() / 1000)}. Times are in ${ZONE} time.`));
  const buttons = [
    h("a", { class: "button", href: address("batch", { unit: batch.unit, batch: batch.batch }) }, "Charts"),
    h("button", { name: "reload" }, "Refresh"),
    h("button", { name: "print" }, "Print"),
    batch.ended && h("button", { name: "sign", class: "primary", "data-needs": "engineer" }, "Sign"),
  ];
  const missed = specs.filter(({ met }) => met === false).length;
  return [
    h("div", { class: "bar" }, about, h("div", { class: "buttons" }, buttons)),
    section("Signatures", table(["Signed as", "By", "Time", "Comment", "Report"], signatures.map(signatureRow), batch.ended ? "Nobody has signed it." : "It can be signed once the batch has ended."), facts([["This report's digest", code(digest)]])),
    section("Outcome", facts([
      ["First heard of", [moment(batch.started), batch.joined ? ", when it was already running" : ""]],
      ["Ended", batch.ended ? [moment(batch.ended), `, ${ENDINGS[batch.ended_by] ?? batch.ended_by}`] : "It is still running."],
      ["Samples", `${data.samples}: ${verdicts.scored} judged, ${verdicts.held ? `${verdicts.held} in a hold, ` : ""}${verdicts.alarmed} in alarm`],
      ["Not seen", verdicts.unseen ? `${percent(verdicts.unseen)} of its time` : null],
      ["Peak score", `${score(verdicts.peak_score)}, where the limit is 1`],
      ["Diagnosis", diagnosis(verdicts)],
      ["True cause", cause.label ? `${cause.label}${cause.onset == null ? "" : `, from ${timeOf(cause.onset)}`}, recorded by ${cause.labelled_by}` : "None is recorded."],
      ...Object.entries({ "Lab results": told.quality, Conditions: told.conditions }).map(([name, values]) => [name, Object.entries(values ?? {}).map((pair) => pair.join(" ")).join(", ")]),
    ])),
    section(missed ? `Specs: ${missed} not met` : "Specs", table(["Name", "Spec", "Read", "Result"], specs.map(specRow), "Its model has no specs, so none was checked.")),
    section("Alarms", table(["Time", "Alarm", "Event", "What", "By", "Comment"], alarms.map(alarmRow), "There were none.")),
    section("Changes to its record", table(["Time", "Who", "What", "Change", "Why"], changes.map((each) => row([moment(each.at), who(each), each.action, changeOf(each), each.why])), "There were none.")),
    section("Data and model", facts([
      ["Times", data.first != null ? `${timeOf(data.first)} to ${timeOf(data.last)}` : null],
      ["Tags", data.columns.join(", ")],
      ["Muted", model.muted.join(", ")],
      ["Data and verdicts", data.digest ? h("a", { href: `${path}/data.jsonl`, download: `${batch.batch}.jsonl` }, code(data.digest)) : ["They were deleted at ", moment(data.deleted)]],
      ["Model", `${model.detector}, fitted ${timeOf(model.fitted)} on ${model.good_batches} good batches`],
      ["Model file", code(model.digest)],
      ["Its history", code(model.history_digest)],
      ["Unit's baseline", model.frozen ? "None: it was judged against the fitted model alone." : (code(model.baseline_digest) ?? "The model's own")],
    ]), h("p", { class: "muted" }, "The digests are SHA-256.")),
  ];
}

function signatureRow({ id, meaning, name, full_name, role, at, comment, digest, changed }) {
  const kept = h("a", { href: `/api/signatures/${id}/report.json`, download: `report-${digest.slice(0, 12)}.json` }, changed.length ? "An earlier one" : "This one");
  const state = badge(meaning === "rejected" ? "alarm" : changed.length ? "partial" : "normal", meaning);
  return row([state, [full_name || name, h("div", { class: "muted" }, full_name ? `${name}, ${role}` : role)], moment(at), comment, [kept, changed.length ? h("div", { class: "error" }, `Changed since: ${changed.join(", ")}`) : ""]]);
}

function specRow({ name, of, low, high, met, readings, outside, first_outside, least, most }) {
  const spec = low == null ? `at most ${high}` : high == null ? `at least ${low}` : `${low} to ${high}`;
  // Rounding must not put a reading on the other side of its bound.
  const digits = (value) => ((rounded) => ([low, high].some((bound) => bound != null && Math.sign(rounded - bound) !== Math.sign(value - bound)) ? value : rounded))(Number(value.toPrecision(6)));
  const read = !readings ? "" : least === most ? String(digits(least)) : `${digits(least)} to ${digits(most)}`;
  const words = of === "tag" ? `${outside} of ${readings} readings, the first at ${timeOf(first_outside)}` : "";
  const result = met == null ? badge("partial", of === "tag" ? "Not checked: no readings" : "Not checked: no result") : met ? badge("normal", "Met") : [badge("alarm", "Not met"), h("div", {}, words)];
  return row([name, spec, read, result]);
}

const alarmRow = ({ at, alarm, kind, event, operator, comment, ...told }) => row([moment(at), `${alarm}, ${kind}`, event, messageOf(told), operator, comment]);
