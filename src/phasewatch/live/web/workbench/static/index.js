// The workbench's pages, and what they share: they load again when anything has changed, and show its jobs.

import { get } from "../api.js";
import { $, h, show } from "../dom.js";
import { candidateView } from "./candidate.js";
import { datasetView } from "./dataset.js";
import { homeView } from "./home.js";
import { jobLine } from "./jobs.js";
import { ROOT, listen } from "./parts.js";
import { unitView } from "./unit.js";

document.head.append(h("link", { rel: "stylesheet", href: "/static/workbench/workbench.css" }));

// A view builds its frame in `root`. It returns `load(bench)`, `actions` by name, and which jobs are its own.
export function workbenchPage(query) {
  const [jobs, root] = [h("div", { class: "jobs" }), h("div", { class: "stack" })];
  const page = $(".workbench");
  page.append(root);
  const view = (query.dataset ? datasetView : query.model ? candidateView : query.unit ? unitView : homeView)(root, query, jobs);
  listen(page, view.actions);
  let [revision, failure, mayChange, loading] = [null, null, false, Promise.resolve()];

  async function load() {
    try {
      const bench = await get(ROOT, {}, 30);
      mayChange = bench.may_change;
      page.classList.toggle("read-only", !mayChange);
      await view.load(bench);
      failure = null;
    } catch (error) {
      [revision, failure] = [null, error];
    }
  }

  return async () => {
    const now = await get(`${ROOT}/jobs`);
    if (now.revision !== revision) {
      revision = now.revision;
      // Not awaited: a large data set must not make the screen look frozen.
      loading = loading.then(load);
    }
    if (failure) throw failure;
    const own = now.jobs.filter((job) => view.owns?.(job));
    const latest = own.filter((job, index) => !own.slice(index + 1).some(({ dataset }) => dataset === job.dataset));
    for (const job of own) if (job.state === "done") view.ended?.(job);
    page.classList.toggle("busy", own.some(({ state }) => ["waiting", "running"].includes(state)));
    show(jobs, latest.filter(({ state }) => state !== "done").map((job) => jobLine(job, mayChange, !query.dataset)));
  };
}
