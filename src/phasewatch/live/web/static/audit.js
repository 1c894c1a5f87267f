// The audit trail: reading it, exporting it, and checking that it is whole.

import { explain, get, getPage } from "./api.js";
import { field } from "./ask.js";
import { $, batchLink, filters, h, paging, row, show, table } from "./dom.js";
import { moment, stampOf } from "./format.js";

const BEHIND = { token: "with the token", program: "a program" };

export function auditPage(given) {
  const day = { type: "date", max: "9998-12-31" };
  const search = field("Find", "search", { type: "search", maxlength: 200, placeholder: "Person, action, unit or batch" });
  const form = h("form", { class: "filters" }, search, field("From", "from", day), field("To", "to", day));
  const [checked, check] = [h("output"), h("button", {}, "Check the trail")];
  const [download, list, pages] = [h("a", { class: "button", download: "audit-trail.csv" }, "Export"), h("div"), h("div", { id: "paging", class: "buttons" })];
  $("main").append(form, h("div", { class: "buttons" }, checked, check, download), h("section", {}, list, pages));
  const query = filters("audit", form, given);

  check.onclick = async () => {
    show(checked, "Checking…");
    show(checked, await get("/api/audit/check", {}, 600).then(checkWords, (error) => h("span", { class: "error" }, explain(error))));
  };

  return async () => {
    const asked = query();
    const { from, to, before, ...wanted } = asked;
    if (from) wanted.since = new Date(`${from}T00:00`) / 1000;
    if (to) wanted.until = new Date(`${to}T24:00`) / 1000;
    download.href = `/api/audit/trail.csv?${new URLSearchParams(wanted)}`;
    const entries = await getPage("/api/audit", before ? { ...wanted, before } : wanted);
    if (asked !== query()) return;
    const rows = entries.map((entry) => row([entry.id, moment(entry.at), who(entry), entry.action, concerning(entry), changeOf(entry), entry.why], { "data-key": entry.id }));
    show(list, table(["No.", "Time", "Who", "What", "Of", "Change", "Why"], rows, Object.keys(asked).length ? "No entry matches." : "Nothing has been changed yet."));
    show(pages, paging("audit", asked, entries));
  };
}

function checkWords({ entries, digest, broken_at }) {
  if (broken_at) return h("span", { class: "error" }, `Entry ${broken_at} has been altered or removed in the database.`);
  return [`All ${entries} entries follow on from each other. `, digest && ["The last one's digest is ", h("code", {}, digest)]].flat();
}

export const who = ({ who, role, via }) => [who, (BEHIND[via] ?? role) && h("div", { class: "muted" }, BEHIND[via] ?? role)].filter(Boolean);

const concerning = ({ unit, batch, subject }) => h("div", {}, unit, unit && batch && " · ", unit && batchLink(unit, batch), subject && h("div", { class: unit ? "muted" : null }, inWords(subject)));

// Of two records, only the parts that differ.
export function changeOf({ old, new: now }) {
  const pair = (before, after) => (old == null ? inWords(after) : `${inWords(before)} → ${inWords(after)}`);
  const isRecord = (value) => value == null || (typeof value === "object" && !Array.isArray(value));
  if (!isRecord(old) || !isRecord(now)) return pair(old, now);
  const keys = Object.keys({ ...old, ...now }).filter((key) => inWords(old?.[key]) !== inWords(now?.[key]));
  const valueOf = (record, key) => (key.endsWith("_until") && record?.[key] ? stampOf(record[key]) : record?.[key]);
  return h("div", {}, keys.map((key) => h("div", {}, h("span", { class: "muted" }, `${key.replaceAll("_", " ")} `), pair(valueOf(old, key), valueOf(now, key)))));
}

// The export has the digests in full.
function inWords(value) {
  if (value == null || value === "") return "none";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map(inWords).join(", ") || "none";
  if (typeof value === "object") return Object.entries(value).map(([key, each]) => `${key} ${inWords(each)}`).join("; ") || "none";
  return /^[0-9a-f]{64}$/.test(value) ? value.slice(0, 12) : String(value);
}
