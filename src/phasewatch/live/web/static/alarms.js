// The alarm list, its journal, and the dialog in which operators act on an alarm.

import { get, getPage, send } from "./api.js";
import { ask, field, labelled, select } from "./ask.js";
import { badge } from "./condition.js";
import { $, batchLink, h, paging, row, show, table } from "./dom.js";
import { driftLink } from "./drift.js";
import { clock, moment, stampOf } from "./format.js";

const TONES = { process: "alarm", silence: "silent", tags: "partial", loss: "silent", model: "partial" };
const SHELVINGS = [[15, "15 minutes"], [60, "1 hour"], [240, "4 hours"], [480, "8 hours"]];
const ACTIONS = {
  unacknowledged: ["Acknowledge", "Shelve"],
  acknowledged: ["Shelve"],
  returned: ["Acknowledge"],
  shelved: ["Unshelve"],
};

export function alarmsPage(query) {
  const [listed, journal, pages] = ["#listed", "#journal", "#paging"].map($);
  return async () => {
    const [alarms, entries] = await Promise.all([get("/api/alarms"), getPage("/api/journal", query)]);
    show(listed, table(["State", "Raised", "Unit", "Batch", "What", ""], alarms.map(alarmRow), "There are no alarms."));
    show(journal, table(["Time", "Event", "Unit", "Batch", "What", "By", "Comment"], entries.map(journalRow), query.before ? "There is nothing older." : "Nothing has happened yet."));
    show(pages, paging("alarms", query, entries));
  };
}

function actionButtons({ id, state, unit, batch, message }) {
  const subject = `${[unit, batch].filter(Boolean).join(", ")}: ${message}`;
  const button = (action) => h("button", { "data-key": action, "data-action": action, "data-alarm": id, "data-subject": subject, class: action === "Acknowledge" ? "primary" : null }, action);
  return h("div", { class: "buttons", "data-needs": "operator" }, ACTIONS[state].map(button));
}

// Of an alarm, or of an entry of the journal.
export const messageOf = ({ message, late_from: since }) => (since == null ? message : `Late, from ${stampOf(since)}: ${message}`);

const wordsOf = (alarm) => h("span", {}, messageOf(alarm), ["drift", "change"].includes(alarm.kind) && [" ", driftLink(alarm.unit, "See the unit")]);
const toneOf = ({ kind }) => TONES[kind] ?? "partial";

function stateBadge(alarm) {
  const words = {
    unacknowledged: "Unacknowledged",
    acknowledged: "Acknowledged, still active",
    returned: "Cleared, unacknowledged",
    shelved: `Shelved until ${clock(alarm.shelved_until)}${alarm.active ? ", still active" : ""}`,
  };
  return badge(alarm.active && alarm.state !== "shelved" ? toneOf(alarm) : "normal", words[alarm.state], alarm.state === "unacknowledged");
}

// For the page of a batch.
export const alarmLine = (alarm) =>
  h("div", { class: "bar listed", "data-key": alarm.id }, stateBadge(alarm), h("p", {}, wordsOf(alarm)), actionButtons(alarm));

function alarmRow(alarm) {
  const cells = [stateBadge(alarm), moment(alarm.raised), alarm.unit, batchLink(alarm.unit, alarm.batch), wordsOf(alarm), actionButtons(alarm)];
  return row(cells, { "data-key": alarm.id, class: alarm.state === "unacknowledged" ? `urgent ${toneOf(alarm)}` : null });
}

const journalRow = (entry) =>
  row([moment(entry.at), entry.event, entry.unit, batchLink(entry.unit, entry.batch), messageOf(entry), entry.operator, entry.comment], { "data-key": entry.id });

addEventListener("click", ({ target }) => {
  const { action, alarm, subject } = target.dataset ?? {};
  if (!action) return;
  const [told, overtaken] = [h("p", { class: "subject" }, subject), h("p", { class: "overtaken", role: "status" })];
  const duration = action === "Shelve" && labelled("For", select({ name: "minutes" }, SHELVINGS, 60));
  const dialog = ask(`${action} this alarm`, [told, overtaken, duration, field("Comment", "comment", { maxlength: 1000, autofocus: "" })], action, ({ comment, minutes }) =>
    send("POST", `/api/alarms/${alarm}/${action.toLowerCase()}`, { comment: comment || null, minutes: minutes && Number(minutes) }));
  const watch = () => {
    const offered = $(`[data-alarm="${alarm}"][data-action="${action}"]`);
    if (offered) show(told, offered.dataset.subject);
    show(overtaken, !offered && `Someone else has acted on this alarm, or it is over.${duration ? "" : " Your comment will still be recorded."}`);
  };
  addEventListener("refreshed", watch);
  dialog.addEventListener("close", () => removeEventListener("refreshed", watch));
});
