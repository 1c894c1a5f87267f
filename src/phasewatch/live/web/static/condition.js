// How a running batch is doing, in words and marks. The overview and the batch's page share these.

import { h } from "./dom.js";
import { duration, percent, score } from "./format.js";

export const WORDS = { alarm: "Alarm", silent: "No data", partial: "Partly judged", held: "On hold", normal: "Normal", idle: "Idle" };

export const badge = (tone, text, solid) => h("span", { class: `badge ${tone}${solid ? " solid" : ""}` }, text);

// Nothing reads as plainly normal while an alarm waits to be acknowledged.
export function conditionBadge({ condition, alarm_state: state, unacknowledged }, opening) {
  const abnormal = condition === "alarm" || condition === "silent";
  const handled = abnormal && (state === "acknowledged" || state === "shelved");
  const waiting = unacknowledged.length > 0 && (!abnormal || handled);
  const own = !opening ? [WORDS[condition]] : [opening, condition !== "normal" && WORDS[condition].toLowerCase()];
  const words = [...own, handled && !waiting && state, waiting && (abnormal ? "more to acknowledge" : "alarm to acknowledge")].filter(Boolean).join(", ");
  return badge(waiting && !abnormal ? "alarm" : condition, words, abnormal && !handled);
}

export const diagnosis = ({ fault, second_fault: second }) => (second ? `${fault}, together with ${second}` : fault);

export function messages({ condition, verdict, second_fault, out_of_spec, silence, caution }) {
  const lines = [];
  if (condition === "alarm") {
    const named = verdict.fault !== "unknown";
    if (named) lines.push(`Likely ${diagnosis({ fault: `${verdict.fault} (${percent(verdict.confidence)})`, second_fault })}`);
    else if (silence || !out_of_spec.length) lines.push("Abnormal, cause unknown");
  }
  if (silence) lines.push(silence);
  else if (verdict && verdict.status !== "ok" && verdict.status !== WORDS[condition].toLowerCase()) lines.push(verdict.status);
  else if (!verdict) lines.push(condition === "idle" ? "No batch is running" : "Waiting for the first sample");
  return [
    ...lines.map((line) => h("p", { class: "message" }, line)),
    condition === "alarm" && verdict.tag && h("p", {}, "Leading tag: ", h("b", {}, verdict.tag)),
    caution && h("p", { class: "muted" }, caution),
  ];
}

export const progress = ({ verdict, age }) => (verdict ? [`phase ${verdict.phase}`, `last sample ${duration(age)} ago`] : []);

// An old score is not shown as if it were today's.
export const scoreFigure = ({ verdict, silence }) =>
  h("div", { class: "score" }, h("b", {}, score(silence ? null : verdict?.score)), "score, limit 1");
