// The alarm list, its journal, and the dialog in which operators act on an alarm.

import { explain, get, getPage, send } from "./api.js";
import { badge } from "./condition.js";
import { $, batchLink, h, paging, row, show, table } from "./dom.js";
import { driftLink } from "./drift.js";
import { clock, moment } from "./format.js";

const TONES = { process: "alarm", silence: "silent", tags: "partial", loss: "silent", model: "partial" };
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

const wordsOf = ({ kind, unit, message }) => h("span", {}, message, (kind === "drift" || kind === "change") && [" ", driftLink(unit, "See the unit")]);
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
  row([moment(entry.at), entry.event, entry.unit, batchLink(entry.unit, entry.batch), entry.message, entry.operator, entry.comment], { "data-key": entry.id });

addEventListener("click", ({ target }) => {
  const { action, alarm, subject } = target.dataset ?? {};
  if (!action) return;
  const [dialog, form] = [$("dialog"), $("#action")];
  form.reset();
  show($("dialog h2"), `${action} this alarm`);
  show($("dialog .subject"), subject);
  show($("dialog .error"));
  show(form.confirm, action);
  $("dialog .duration").hidden = action !== "Shelve";
  form.cancel.onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.confirm.disabled) return;
    form.confirm.disabled = true; // a double click acts once
    const minutes = action === "Shelve" ? Number(form.minutes.value) : undefined;
    try {
      await send("POST", `/api/alarms/${alarm}/${action.toLowerCase()}`, { comment: form.comment.value || null, minutes });
      dialog.close();
      dispatchEvent(new Event("changed"));
    } catch (error) {
      show($("dialog .error"), explain(error));
    }
    form.confirm.disabled = false;
  };
  const watch = () => {
    const offered = document.querySelector(`[data-alarm="${alarm}"][data-action="${action}"]`);
    if (offered) show($("dialog .subject"), offered.dataset.subject);
    show($("dialog .overtaken"), !offered && `Someone else has acted on this alarm, or it is over.${action === "Shelve" ? "" : " Your comment will still be recorded."}`);
  };
  watch();
  addEventListener("refreshed", watch);
  dialog.onclose = () => removeEventListener("refreshed", watch);
  dialog.showModal();
});
