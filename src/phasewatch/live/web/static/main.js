// Choose the page, refresh it every second, and say loudly when that fails.

import { accountsPage } from "./accounts.js";
import { alarmsPage } from "./alarms.js";
import { Refusal, Unavailable, get } from "./api.js";
import { auditPage } from "./audit.js";
import { reportPage } from "./batch-report.js";
import { batchPage } from "./batch.js";
import { batchesPage } from "./batches.js";
import { $, h, show } from "./dom.js";
import { driftPage } from "./drift.js";
import { ZONE, clock, duration } from "./format.js";
import { unitsPage } from "./units.js";
import { workbenchPage } from "./workbench/index.js";

const REFRESH_EVERY = 1000; // milliseconds, as is the next
const LOST_AFTER = 4000;

// A page fills in its template, or else `main`, and returns a function that refreshes it.
const PAGES = { units: unitsPage, alarms: alarmsPage, batches: batchesPage, batch: batchPage, drift: driftPage, workbench: workbenchPage, report: reportPage, audit: auditPage, accounts: accountsPage };

const places = new Map(); // how far each visit to a page was scrolled, for Back and Forward

let refreshPage, visit, returnTo;
let status = { alarms: {}, troubles: [] };
let lastUpdate = Date.now();
let lastStatus = 0;

function navigate() {
  places.set(visit, scrollY);
  const [asked, query] = location.hash.slice(1).split("?");
  const name = Object.hasOwn(PAGES, asked) ? asked : "units";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}`;
  for (const plot of document.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
  $("main").replaceChildren($(`template#${name}`)?.content.cloneNode(true) ?? "");
  refreshPage = PAGES[name](Object.fromEntries(new URLSearchParams(query)));
  showRefusal(null);
  scrollTo(0, 0);
  if (!history.state?.visit) history.replaceState({ visit: Math.random() + 1 }, "");
  visit = history.state.visit;
  returnTo = places.get(visit);
}

// The page stays, hidden, as the next answer may be another: a batch may be about to start.
function showRefusal(message) {
  $("main").hidden = Boolean(message);
  show($("#refusal"), message && [h("p", { class: "error" }, message), h("p", { class: "muted" }, "This page will show it as soon as that changes.")]);
}

async function refresh() {
  const page = refreshPage;
  try {
    status = await get("/api/status");
    lastStatus = Date.now();
    document.body.dataset.role = status.role;
    let refusal = null;
    await page().catch((error) => {
      if (!(error instanceof Refusal) || error instanceof Unavailable) throw error;
      refusal = error.message;
    });
    if (page === refreshPage) {
      showRefusal(refusal);
      if (returnTo) scrollTo(0, returnTo);
      returnTo = null;
      dispatchEvent(new Event("refreshed"));
    }
    lastUpdate = Date.now();
  } catch (error) {
    console.warn(error);
  }
  showStatus();
}

function showStatus() {
  const age = Date.now() - lastUpdate;
  const lost = age > LOST_AFTER;
  const { unacknowledged = 0, acknowledged = 0, returned = 0 } = status.alarms;
  const frozen = `NO CONNECTION for ${duration(age / 1000)}. This screen is frozen: it does not show the plant as it is now.`;
  const banners = [lost && frozen, ...(Date.now() - lastStatus > LOST_AFTER ? [] : status.troubles)].filter(Boolean);
  document.body.classList.toggle("lost", lost);
  document.title = lost ? "NO CONNECTION · phasewatch" : `${unacknowledged ? `▲ ${unacknowledged} · ` : ""}phasewatch`;
  show($("#banners"), banners.map((text) => h("p", {}, text)));
  show($("#clock"), status.time && `${lost ? "Frozen at" : "Updated"} ${clock(lastUpdate / 1000)} (${ZONE})`);
  show($("#operator"), status.operator);
  show($("#alarm-count"), unacknowledged + acknowledged + returned || null);
  $("#alarm-count").classList.toggle("urgent", unacknowledged > 0);
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => (navigate(), refresh()));
addEventListener("visibilitychange", refresh);
addEventListener("changed", refresh);
setInterval(showStatus, REFRESH_EVERY / 4);
navigate();
for (;;) {
  await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH_EVERY));
}
