// A chart is drawn when it comes near the screen, when the page is printed, or when there is time to spare.

const PAGE_HEIGHT = 1260; // of Letter, the shorter paper, in the pixels of page.css
const SHOWN = ".chart:not(details:not([open]) *, [hidden] *)";
const shownCharts = () => document.querySelectorAll(SHOWN);

function draw(chart) {
  if (isDrawn(chart)) refit(chart);
  else drawChart(chart, JSON.parse(chart.nextElementSibling.textContent));
}

const watcher = new IntersectionObserver(
  (entries) => entries.forEach(({ isIntersecting, target }) => isIntersecting && draw(target)),
  { rootMargin: "400px" },
);

async function unzipped(script) {
  const bytes = Uint8Array.from(atob(script.textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

async function unpack(batch) {
  const packed = batch.querySelector(":scope > script[type='application/gzip']");
  if (packed) {
    packed.remove();
    batch.insertAdjacentHTML("beforeend", await unzipped(packed));
  }
  batch.querySelectorAll(".chart").forEach((chart) => watcher.observe(chart));
}

// The chart of the option that was chosen goes above its chooser, and stays until it is removed.
async function addChosen(select) {
  const [chooser, index] = [select.closest(".chooser"), select.selectedIndex - 1];
  select.selectedIndex = 0;
  const charts = JSON.parse(await unzipped(chooser.querySelector("script")));
  const figure = chooser.querySelector("template").content.firstElementChild.cloneNode(true);
  figure.querySelector("button").onclick = () => figure.remove();
  chooser.before(figure);
  drawChart(figure.querySelector(".chart"), charts[index]);
}

async function drawAtLeisure() {
  for (const chart of shownCharts()) {
    await new Promise((resume) => (window.requestIdleCallback ?? setTimeout)(resume));
    if (!isDrawn(chart) && chart.matches(SHOWN)) draw(chart);
  }
}

function reveal(hash) {
  document.getElementById(hash.slice(1))?.setAttribute("open", "");
}

function find(input) {
  const text = input.value.trim().toLowerCase();
  const named = [...document.querySelectorAll("[data-name]")];
  for (const each of named) each.hidden = !each.dataset.name.toLowerCase().includes(text);
  const found = new Set(named.filter(({ hidden }) => !hidden).map(({ dataset }) => dataset.name));
  input.previousElementSibling.value = text ? `${found.size || "None"} found` : "";
  if (text) named.find(({ dataset, localName }) => localName === "details" && dataset.name.toLowerCase() === text)?.setAttribute("open", "");
}

// No chart is parted from its batch's name: a batch is shrunk a little to fit its page, or names itself again.
function paginate(batch) {
  const shrink = Math.max(0.8, Math.min(1, PAGE_HEIGHT / batch.offsetHeight));
  batch.style.setProperty("--shrink", shrink);
  let top = batch.offsetTop;
  for (const part of [...batch.children].filter(({ offsetHeight }) => offsetHeight)) {
    if (shrink * (part.offsetTop + part.offsetHeight - top) <= PAGE_HEIGHT + 1) continue;
    const heading = Object.assign(document.createElement("h2"), { className: "continued", textContent: `${batch.dataset.name}, continued` });
    part.before(heading);
    top = heading.offsetTop;
  }
}

function prepareForPrint() {
  for (const input of document.querySelectorAll(".finder input")) find(Object.assign(input, { value: "" }));
  document.body.classList.add("printing");
  fitTables();
  shownCharts().forEach(draw);
  document.querySelectorAll(".batch[open]").forEach(paginate);
  const note = document.getElementById("unprinted");
  const [alarmed, open] = [Number(note?.dataset.alarmed), document.querySelectorAll(".batch.alarmed[open]").length];
  if (note) note.textContent = open < alarmed ? `This printout has the charts of ${open} of the ${alarmed} alarmed batches: those that were open on the screen.` : "";
}

addEventListener("input", ({ target }) => target.closest(".finder") && find(target));
addEventListener("load", drawAtLeisure);
addEventListener("change", ({ target }) => target.closest(".chooser") && addChosen(target));
addEventListener("toggle", ({ target }) => target.open && unpack(target), { capture: true });
addEventListener("beforeprint", prepareForPrint);
addEventListener("afterprint", () => {
  document.body.classList.remove("printing");
  document.querySelectorAll(".continued").forEach((heading) => heading.remove());
});
addEventListener("click", ({ target }) => {
  reveal(target.closest("a")?.hash ?? "");
  if ("open" in target.dataset) {
    document.querySelectorAll("details").forEach((batch) => (batch.open = Boolean(target.dataset.open)));
  }
});

// A batch may have been opened while the page was still loading.
document.querySelectorAll("details[open]").forEach(unpack);
reveal(location.hash);
shownCharts().forEach((chart) => watcher.observe(chart));
