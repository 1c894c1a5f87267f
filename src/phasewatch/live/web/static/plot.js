// Charts in the dashboard. plotly is large, so it is fetched when the first one is needed.

import { drawChart } from "./charts.js";
import { h, show } from "./dom.js";

let plotly;
export const loadPlotly = () =>
  (plotly ??= new Promise((onload, fail) => {
    const onerror = (error) => ((plotly = null), fail(error));
    document.head.append(Object.assign(h("script", { src: "/static/plotly.js" }), { onload, onerror }));
  }));

// Fill `parent` with a section for each chart, {key: {title, data, layout}}, or bring those up to date.
// They fit any width, and zoom together in time.
export async function showCharts(parent, charts) {
  await loadPlotly();
  parent.dataset.zoomGroup = "";
  for (const old of [...parent.children].filter(({ id }) => !Object.hasOwn(charts, id))) {
    Plotly.purge(old.lastChild);
    old.remove();
  }
  for (const [index, [id, { title, data, layout }]] of Object.entries(charts).entries()) {
    if (!parent.isConnected) return;
    const section = parent.children.namedItem(id) ?? parent.insertBefore(h("section", { id }, h("h2"), h("div")), parent.children[index] ?? null);
    show(section.firstChild, title);
    await drawChart(section.lastChild, { data, layout });
  }
}
