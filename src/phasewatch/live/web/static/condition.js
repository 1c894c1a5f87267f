// How a running batch is doing, in words and marks. The overview and the batch's page share these.

import { h } from "./dom.js";
import { duration, percent, score } from "./format.js";

export const WORDS = { alarm: "Alarm", silent: "No data", partial: "Partly judged", normal: "Normal", idle: "Idle" };

export const badge = (tone, text, solid) => h("span", { class: `badge ${tone}${solid ? " solid" : ""}` }, text);

export function conditionBadge({ condition, alarm_state: state }) {
  const abnormal = condition === "alarm" || condition === "silent";
  const handled = abnormal && (state === "acknowledged" || state === "shelved");
  return badge(condition, WORDS[condition] + (handled ? `, ${state}` : ""), abnormal && !handled);
}

export function messages({ condition, verdict, silence, caution, alarm_state: state }) {
  const lines = [];
  if (condition === "alarm") {
    const named = verdict.fault !== "unknown";
    lines.push(named ? `Likely ${verdict.fault} (${percent(verdict.confidence)})` : "Abnormal, cause unknown");
  }
  if (silence) lines.push(silence);
  else if (verdict && verdict.status !== "ok") lines.push(verdict.status);
  else if (!verdict) lines.push(condition === "idle" ? "No batch is running" : "Waiting for the first sample");
  return [
    ...lines.map((line) => h("p", { class: "message" }, line)),
    condition === "alarm" && verdict.tag && h("p", {}, "Leading tag: ", h("b", {}, verdict.tag)),
    caution && h("p", { class: "muted" }, caution),
    state === "returned" && h("p", { class: "error" }, "An earlier alarm is not yet acknowledged"),
  ];
}

export const progress = ({ verdict, age }) => (verdict ? [`phase ${verdict.phase}`, `last sample ${duration(age)} ago`] : []);

// An old score is not shown as if it were today's.
export const scoreFigure = ({ verdict, silence }) =>
  h("div", { class: "score" }, h("b", {}, score(silence ? null : verdict?.score)), "score, limit 1");
