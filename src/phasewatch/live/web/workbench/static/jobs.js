// A job's progress, or why it stopped.

import { h } from "../dom.js";
import { button, link, sentence } from "./parts.js";

export function jobLine(job, mayCancel, linked) {
  const { stage, doing, done, total } = job.progress;
  const title = h("b", {}, linked ? link(job.title, { dataset: job.dataset }) : job.title);
  const line = (...children) => h("div", { class: `job ${job.state}`, "data-key": job.id, role: "status" }, ...children);
  if (job.state === "failed") return line(h("p", {}, title, " failed. ", h("span", { class: "error" }, sentence(job.error))));
  if (job.state === "cancelled") return line(h("p", {}, title, " was cancelled."));
  const count = total ? `${done} of ${total}` : `${done.toLocaleString("en")} rows`;
  const words = job.state === "waiting" ? "Waiting for another job to end" : `${stage}${doing ? ` (${doing.toLowerCase()}: ${count})` : ""}`;
  return line(
    h("p", {}, title, h("br"), h("span", { class: "muted" }, `${words}. You can leave this page.`)),
    h("progress", total ? { max: total, value: done } : {}),
    mayCancel && button("Cancel", "cancel", { id: job.id }),
  );
}
