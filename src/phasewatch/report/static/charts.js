// Draws a chart of style.py at whatever width it is given. The reports and the dashboard share this.
//
// Charts within one element that has `data-zoom-group` zoom together in time.

const NARROW = 560; // pixels, as is the next
const LEAST_PANEL = 280;
const TOUCH = matchMedia("(pointer: coarse)").matches;

const drawn = new WeakMap(); // by element: its chart, and the width that it was fitted to
const zooms = new WeakMap(); // by group: the stretch of time shown, and a count of its resets
const resizing = new ResizeObserver((entries) => requestAnimationFrame(() => entries.forEach(({ target }) => refit(target))));

// Call it again with newer data: the zoom stays.
export function drawChart(element, chart) {
  const first = !drawn.has(element);
  drawn.set(element, { chart });
  element.classList.add("chart");
  const done = render(element);
  if (first) listen(element);
  return done;
}

export const isDrawn = (element) => drawn.has(element);

export function refit(element) {
  const width = element.isConnected && element.clientWidth;
  if (width && width !== drawn.get(element).width) render(element);
}

function render(element) {
  const state = drawn.get(element);
  const { range, resets } = zoomOf(element);
  state.width = element.clientWidth || 700;
  const { data, layout } = fitted(structuredClone(state.chart), state.width);
  for (const axis of timeAxes(layout)) Object.assign(axis, range && { range: [...range] }, { uirevision: `${range} ${resets}` });
  element.style.height = `${layout.height}px`;
  element.classList.toggle("zoomed", Boolean(range));
  const reset = { name: "Show all", icon: Plotly.Icons.home, click: () => zoom(element, null) };
  const tools = { modeBarButtons: [["toImage", "zoom2d", "pan2d", "autoScale2d", reset]], displayModeBar: TOUCH || innerWidth < NARROW ? false : "hover" };
  const touch = TOUCH && { dragmode: false }; // so that a swipe scrolls the page
  const revision = `${layout.uirevision} ${resets}`;
  return Plotly.react(element, data, { ...layout, ...touch, uirevision: revision }, { ...tools, doubleClick: false, showTips: false });
}

function listen(element) {
  const showAll = Object.assign(document.createElement("button"), { type: "button", className: "show-all", textContent: "Show all" });
  showAll.onclick = () => zoom(element, null);
  element.append(showAll);
  element.on("plotly_doubleclick", () => setTimeout(showAll.onclick));
  element.on("plotly_afterplot", () => hideOverprinted(element));
  element.on("plotly_relayout", (change) => {
    const key = Object.keys(change).find((each) => /^xaxis\d*\.(auto)?range/.test(each));
    const name = key?.split(".")[0];
    if (!timeAxes(drawn.get(element).chart.layout).includes(drawn.get(element).chart.layout[name])) return;
    if (key.endsWith("autorange")) zoom(element, null, element);
    else zoom(element, [...element.layout[name].range]);
  });
  if (TOUCH) listenForPinch(element);
  hideOverprinted(element);
  resizing.observe(element);
}

// Zoom.

const groupOf = (element) => element.closest("[data-zoom-group]") ?? element;
const zoomOf = (element) => zooms.get(groupOf(element)) ?? { range: null, resets: 0 };
const axes = (layout, side) => Object.keys(layout).filter((key) => key.startsWith(`${side}axis`)).map((key) => layout[key]);
const timeAxes = (layout) => axes(layout, "x").filter((axis) => axis.uirevision === "time");

// `autoscaled` is a chart that has just been fitted to its data, and keeps that.
function zoom(element, range, autoscaled) {
  const group = groupOf(element);
  zooms.set(group, { range, resets: zoomOf(element).resets + (range || autoscaled ? 0 : 1) });
  for (const chart of [group, ...group.querySelectorAll(".chart")]) if (drawn.has(chart) && chart !== autoscaled) render(chart);
  autoscaled?.classList.remove("zoomed");
}

// The times that were under two fingers end up under them.
function listenForPinch(element) {
  let from, to;
  const across = ({ touches }) => {
    const { left, width } = (touches[0].target.closest(".nsewdrag") ?? element).getBoundingClientRect();
    return [...touches].map(({ clientX }) => (clientX - left) / width).sort((a, b) => a - b);
  };
  const on = (name, action) => element.addEventListener(name, action, { capture: true, passive: true });
  on("touchstart", (event) => (from = to = event.touches.length === 2 ? across(event) : null));
  on("touchmove", (event) => from && event.touches.length === 2 && (to = across(event)));
  on("touchend", () => {
    const whole = timeAxes(drawn.get(element).chart.layout)[0]?.range;
    if (whole && from !== to && Math.min(from[1] - from[0], to[1] - to[0]) > 0.02) {
      const [start, end] = zoomOf(element).range ?? whole;
      const span = ((end - start) * (from[1] - from[0])) / (to[1] - to[0]);
      const first = Math.min(Math.max(start + (end - start) * from[0] - span * to[0], whole[0]), whole[1] - span);
      zoom(element, span < whole[1] - whole[0] ? [first, first + span] : null);
    }
    from = to = null;
  });
}

// Fitting to a width.

function fitted({ data, layout }, width) {
  layout.width = width;
  if (width < NARROW) narrow(data, layout);
  if (layout.grid) reflow(layout);
  return { data, layout };
}

function narrow(data, layout) {
  layout.margin = { ...layout.margin, l: Math.min(layout.margin?.l ?? 56, 104), r: Math.min(layout.margin?.r ?? 16, 34) };
  if (layout.coloraxis) layout.coloraxis.showscale = false;
  for (const axis of axes(layout, "y").filter(({ ticktext }) => ticktext?.some((text) => lettersOf(text).length > 14))) {
    axis.ticktext = axis.ticktext.map((text) => (lettersOf(text).length > 14 ? inTwoLines(text) : text));
    axis.tickfont = { size: 10 };
    if (!layout.grid) layout.height += 10 * axis.ticktext.length;
  }
  for (const axis of axes(layout, "x").filter(({ autotickangles }) => autotickangles)) {
    axis.autotickangles = [0, -90];
    layout.height += 3 * Math.max(0, ...(axis.ticktext ?? []).map((text) => lettersOf(text).length));
  }
  if (layout.showlegend) {
    const entries = data.filter(({ name, showlegend }) => name && showlegend !== false).length;
    layout.legend = { orientation: "h", x: 0, xref: "container", y: 0, yref: "container", yanchor: "bottom", font: { size: 11 } };
    layout.height += 10 + 20 * Math.ceil(entries / 2);
  }
}

// A grid of panels gets as many columns as there is room for.
function reflow(layout) {
  const { grid, margin, meta } = layout;
  const [xs, room] = [axes(layout, "x"), layout.width - margin.l - margin.r];
  const columns = Math.max(1, Math.min(grid.columns, Math.floor(room / LEAST_PANEL)));
  if (columns < grid.columns) {
    const [rows, title] = [Math.ceil(xs.length / columns), xs.at(-1).title];
    layout.height += (rows - grid.rows) * meta.pitch;
    Object.assign(grid, { rows, columns });
    xs.forEach((axis, index) => (axis.title = index + columns < xs.length ? { text: "" } : title));
    axes(layout, "y").forEach((axis, index) => index % columns || (axis.showticklabels = true));
  }
  for (const title of layout.annotations.filter(({ name }) => name === "title")) {
    const across = (room / columns) * (columns > 1 ? 0.92 : 1);
    if (columns === 1) Object.assign(title, { xref: "paper" });
    if (widthOf(title.text, layout.font.family) <= across) continue;
    title.text = inTwoLines(title.text);
    const widest = Math.max(...title.text.split("<br>").map((line) => widthOf(line, layout.font.family)));
    Object.assign(title, { align: "left", font: { ...title.font, size: Math.min(11, (12 * across) / widest) } });
  }
}

const lettersOf = (text) => text.match(/&#?\w+;|./gsu) ?? []; // an escape is one letter
const ruler = document.createElement("canvas").getContext("2d");

function widthOf(text, family) {
  ruler.font = `12px ${family}`;
  return ruler.measureText(text.replace(/&#?\w+;/g, "%")).width;
}

// Broken between words near the middle, if it has any there.
function inTwoLines(text) {
  const letters = lettersOf(text);
  const middle = Math.ceil(letters.length / 2);
  const near = [0, 1, -1, 2, -2, 3, -3, 4, -4].map((step) => middle + step);
  const around = (index) => `${letters[index - 1] ?? ""}${letters[index] ?? ""}`;
  const at = near.find((index) => /^[\s._:/…-].|^[a-z][A-Z]/.test(around(index))) ?? middle;
  return `${letters.slice(0, at).join("")}<br>${letters.slice(at).join("")}`;
}

// Of labels that would print over each other, the earlier one stays.
function hideOverprinted(element) {
  const labels = [...element.querySelectorAll(".annotation")];
  const boxes = labels.map((label) => label.querySelector("text")?.getBoundingClientRect());
  const kept = [];
  labels.forEach((label, index) => {
    const a = boxes[index];
    const hidden = a && kept.some((b) => a.left < b.right + 2 && b.left < a.right + 2 && a.top < b.bottom - 2 && b.top < a.bottom - 2);
    label.style.visibility = hidden ? "hidden" : "";
    if (a && !hidden) kept.push(a);
  });
}
