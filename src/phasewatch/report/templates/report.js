// A chart is drawn when it comes near the screen, when the page is printed, or when there is time to spare.

const SHOWN = ".chart:not(details:not([open]) *)";
const shownCharts = () => document.querySelectorAll(SHOWN);

function draw(chart) {
  const width = chart.clientWidth;
  if (!chart.layout) {
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
    Plotly.newPlot(chart, data, { ...layout, width }, PLOTLY_CONFIG);
  } else if (chart.layout.width !== width) {
    Plotly.relayout(chart, { width });
  }
}

const watcher = new IntersectionObserver(
  (entries) => entries.forEach(({ isIntersecting, target }) => isIntersecting && draw(target)),
  { rootMargin: "400px" },
);

// Observing a chart anew reports it again, so those in view follow a change of width.
function watch() {
  watcher.disconnect();
  shownCharts().forEach((chart) => watcher.observe(chart));
}

async function unpack(batch) {
  const packed = batch.querySelector("script[type='application/gzip']");
  if (packed) {
    packed.remove();
    const bytes = Uint8Array.from(atob(packed.textContent), (letter) => letter.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    batch.insertAdjacentHTML("beforeend", await new Response(stream).text());
  }
  batch.querySelectorAll(".chart").forEach((chart) => watcher.observe(chart));
}

async function drawAtLeisure() {
  for (const chart of shownCharts()) {
    await new Promise((resume) => (window.requestIdleCallback ?? setTimeout)(resume));
    if (!chart.layout && chart.matches(SHOWN)) draw(chart);
  }
}

function reveal(hash) {
  document.getElementById(hash.slice(1))?.setAttribute("open", "");
}

addEventListener("load", drawAtLeisure);
addEventListener("resize", watch);
addEventListener("toggle", ({ target }) => target.open && unpack(target), { capture: true });
addEventListener("beforeprint", () => {
  document.body.classList.add("printing");
  shownCharts().forEach(draw);
});
addEventListener("afterprint", () => {
  document.body.classList.remove("printing");
  watch();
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
watch();
