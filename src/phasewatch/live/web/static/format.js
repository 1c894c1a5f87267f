// Numbers and times as operators read them.

import { h } from "./dom.js";

// Every time on a page is in this browser's zone, which the header names. The service is asked to use it too.
export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");
// In ISO order. A time that came with no zone is kept as UTC, and shown as it came.
export const stampOf = (seconds, zoned = true) => new Date(1000 * seconds).toLocaleString("sv-SE", zoned ? {} : { timeZone: "UTC" });
export const moment = (seconds, zoned = true) => h("time", {}, ...stampOf(seconds, zoned).split(/( )/).map((part) => h("span", {}, part)));
export const percent = (share) => `${Math.round(100 * share)}%`;

export function duration(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.floor(seconds))} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

export function score(value) {
  if (value == null) return "–";
  return value < 1e5 ? value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0) : value.toExponential(0);
}

// With the digits that matter beside a range of this width.
export function reading(value, width) {
  const decimals = 1 - Math.floor(Math.log10(width));
  return decimals > 6 || Math.abs(value) >= 1e9 ? value.toPrecision(3) : value.toFixed(Math.max(0, decimals)).replace(/^-(?=[0.]+$)/, "");
}
