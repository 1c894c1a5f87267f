// How a batch is expected to end: on its card, in its headline, and with the reasons on its page.

import { h, row } from "./dom.js";
import { percent, reading } from "./format.js";

const MOST_ON_A_CARD = 3;
const MOST_REASONS = 3;
const USUAL_RANGE = ["nothing", "untested"]; // the bases of a forecast that knows no more than that
const LONGER = { ms: ["s", 1000], s: ["min", 60], min: ["h", 60] };

const withUnit = (text, unit) => (unit ? `${text} ${unit}` : text);
const widthOf = ({ forecast, low, high }) => high - low || Math.abs(forecast) / 100 || 1;

// In the unit of time that reads best.
function readable(span) {
  const [unit, length] = LONGER[span.unit] ?? [];
  if (!unit || span.high < 3 * length) return span;
  const reasons = span.reasons?.map((each) => ({ ...each, effect: each.effect / length }));
  return readable({ forecast: span.forecast / length, low: span.low / length, high: span.high / length, unit, reasons });
}

function figures(each, width = widthOf(each)) {
  const [forecast, low, high] = [each.forecast, each.low, each.high].map((value) => reading(value, width));
  return [withUnit(forecast, each.unit), low === high ? null : `${low} to ${high}`];
}

function timeLeft(left) {
  const span = readable(left);
  const [time, range] = figures(span, Math.max(widthOf(span), span.high / 5));
  return [h("b", {}, `About ${time}`), " left", range && h("span", { class: "muted" }, ` (${range})`)];
}

const chance = ({ in_spec: share }) => share != null && `${share > 0.99 ? "over 99%" : share < 0.01 ? "under 1%" : percent(share)} chance to meet its spec`;

function forecastLine([target, each]) {
  const [value, range] = figures(each);
  const more = [range && ` (${range})`, each.in_spec != null && `, ${chance(each)}`];
  if (USUAL_RANGE.includes(each.basis) && range && target !== "duration")
    return h("p", { class: "muted" }, `${target} cannot be forecast; it is usually ${withUnit(range, each.unit)}`);
  const warning = each.off_spec && "◐ Likely off spec: ";
  return h("p", { class: each.off_spec ? "off-spec" : null }, warning, `${target} `, h("b", {}, value), h("span", { class: each.off_spec ? null : "muted" }, more));
}

// Those that are least likely to meet their spec come first.
export function outlookLines({ forecasts = {}, time_left: left }) {
  const quality = Object.entries(forecasts).filter(([target, each]) => target !== "duration" && each.forecast != null);
  quality.sort(([, a], [, b]) => (a.in_spec ?? 1) - (b.in_spec ?? 1));
  const more = quality.length - MOST_ON_A_CARD;
  return h("div", { class: "outlook" }, quality.slice(0, MOST_ON_A_CARD).map(forecastLine), more > 0 && h("p", { class: "muted" }, `and ${more} more`), left && h("p", {}, timeLeft(left)));
}

function reasonRow({ name, effect, phase, value, usual, unit }, target) {
  const width = Math.abs(value - usual) || Math.abs(value) / 100 || 1;
  const text = (given) => (typeof given === "number" ? reading(given, width) : given);
  const what = phase ? `${name}, in phase ${phase}` : name;
  const against = value != null && h("div", { class: "muted" }, withUnit(text(value), unit), usual != null && `, usually ${text(usual)}`);
  const size = withUnit(`${effect > 0 ? "+" : "−"}${Number(Math.abs(effect).toPrecision(2))}`, target.unit);
  return row([h("div", {}, what, against), h("span", { class: "figure" }, size)]);
}

// `results` are the lab's, once it has reported.
export function outlookSection({ forecasts, time }, { ended, quality: results }) {
  const shown = Object.entries(forecasts).filter(([target, each]) => each.forecast != null && !(ended && target === "duration"));
  const parts = [...shown.slice(ended ? 0 : 1), ...shown.slice(0, ended ? 0 : 1)].map(([target, given]) => {
    const each = target === "duration" ? readable(given) : given;
    const reasons = each.reasons.filter(({ effect }) => Math.abs(effect) >= widthOf(each) / 20).slice(0, MOST_REASONS);
    const found = results?.[target] != null && h("p", {}, "The lab found ", h("b", {}, withUnit(results[target], each.unit)), ".");
    return h("div", { class: "forecast", "data-key": target }, forecastLine([target, each]), found, reasons.length > 0 && h("table", {}, reasons.map((reason) => reasonRow(reason, each))));
  });
  const note = h("p", { class: "muted" }, "With 90% intervals, and what moves each most from the usual.");
  return parts.length > 0 && h("section", { "data-key": "Forecasts" }, h("h2", {}, `Forecasts at ${time}`), parts, note);
}
