// What stands out among a data set's batches, with a way from each finding to the batches and their labels.

import { h } from "../dom.js";
import { button, counted, note, section } from "./parts.js";

const MOST_LEADS = 3; // of each outcome; the report has the rest
const ended = (text) => text.replace(/[^.]$/, "$&."); // with no capital, as it may begin with a tag

// `drafted` counts the batches that have no label yet.
export function explorationOf(found, path, drafted, plots) {
  if (!found) {
    const offer = note("Not sure which batches were good? phasewatch can rank them by how odd they are, group recurring problems, and draft the labels.");
    return h("div", { class: "changes" }, section(null, h("div", { class: "bar" }, offer, button("Find the odd batches", "explore"))));
  }
  const { headline, problems, campaigns, drifts, contrasts, notes, batches } = found;
  const pick = (members, tag) => h("button", { type: "button", "data-do": "only", "data-with": JSON.stringify({ members, tag }) }, `Show ${members.length > 1 ? `these ${members.length}` : "it"}`);
  const finding = (title, text, ...more) => h("li", {}, h("span", {}, h("b", {}, title), " ", text), ...more);
  const grouped = new Set(problems.flatMap(({ members }) => members));
  const alone = batches.filter(({ odd, batch }) => odd && !grouped.has(batch));
  const leadsOf = ({ outcome, description, leads }) => finding(`${outcome}:`, [description, ...leads.slice(0, MOST_LEADS).map((lead) => lead.description)].map(ended).join(" "));
  const report = h("a", { class: "button", href: `${path}/parts/exploration.html`, target: "_blank" }, "Full report");
  const odd = [
    ...problems.map(({ name, description, members, tag }) => finding(`${name}:`, ended(description), pick(members, tag))),
    alone.length > 0 && finding("On their own:", `${counted(alone.length, "odd batch")} that fit no recurring problem.`, pick(alone.map(({ batch }) => batch), alone[0].tag)),
  ];
  const changes = [
    ...(campaigns.length > 1 ? campaigns : []).map(({ name, description }) => finding(`Campaign ${name}:`, ended(description))),
    ...drifts.map(({ description }) => finding("Drift:", ended(description))),
  ];
  const led = contrasts.filter(({ leads }) => leads.length);
  const fold = (title, items, ...more) => items.length > 0 && h("details", {}, h("summary", {}, title), h("ul", { class: "found" }, items), ...more);
  const words = [
    h("ul", { class: "found" }, odd),
    fold("Campaigns and drift, which are no faults", changes),
    fold("What goes with the labels and lab results", led.map(leadsOf), note(found.no_proof)),
    ...notes.map((text) => note(text)),
  ];
  const buttons = [drafted > 0 && button(`Draft labels for the ${counted(drafted, "batch")} with none`, "draft"), button("Look again", "explore"), report];
  return section(null, h("div", { class: "bar" }, h("h2", {}, headline), h("div", { class: "choices" }, buttons)), h("div", { class: "halves" }, h("div", { class: "stack" }, words), plots));
}
