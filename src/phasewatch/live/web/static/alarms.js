// The alarm list, its journal, and the dialog in which operators act on an alarm.

import { explain, get, send } from "./api.js";
import { badge } from "./condition.js";
import { $, PAGE_SIZE, batchLink, h, paging, row, show, table } from "./dom.js";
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
    const [alarms, entries] = await Promise.all([get("/api/alarms"), get("/api/journal", { ...query, limit: PAGE_SIZE })]);
    show(listed, table(["State", "Raised", "Unit", "Batch", "What", ""], alarms.map(alarmRow), "There are no alarms."));
    show(journal, table(["Time", "Event", "Unit", "Batch", "What", "By", "Comment"], entries.map(journalRow), "Nothing has happened yet."));
    show(pages, paging("alarms", query, entries));
  };
}

export function actionButtons({ id, state, unit, batch, message }) {
  const subject = `${[unit, batch].filter(Boolean).join(", ")}: ${message}`;
  const button = (action) => h("button", { "data-action": action, "data-alarm": id, "data-subject": subject, class: action === "Acknowledge" ? "primary" : null }, action);
  return h("div", { class: "buttons" }, ACTIONS[state].map(button));
}

function alarmRow(alarm) {
  const [tone, urgent] = [TONES[alarm.kind] ?? "partial", alarm.state === "unacknowledged"];
  const words = {
    unacknowledged: "Unacknowledged",
    acknowledged: "Acknowledged, still active",
    returned: "Cleared, unacknowledged",
    shelved: `Shelved until ${clock(alarm.shelved_until)}${alarm.active ? ", still active" : ""}`,
  };
  const state = badge(alarm.active && alarm.state !== "shelved" ? tone : "normal", words[alarm.state], urgent);
  const cells = [state, moment(alarm.raised), alarm.unit, batchLink(alarm.unit, alarm.batch), alarm.message, actionButtons(alarm)];
  return row(cells, { class: urgent ? `urgent ${tone}` : null });
}

const journalRow = (entry) =>
  row([moment(entry.at), entry.event, entry.unit, batchLink(entry.unit, entry.batch), entry.message, entry.operator, entry.comment]);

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
    const minutes = action === "Shelve" ? Number(form.minutes.value) : undefined;
    try {
      await send("POST", `/api/alarms/${alarm}/${action.toLowerCase()}`, { comment: form.comment.value || null, minutes });
      dialog.close();
      dispatchEvent(new Event("changed"));
    } catch (error) {
      show($("dialog .error"), explain(error));
    }
  };
  dialog.showModal();
});
