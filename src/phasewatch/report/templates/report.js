// A chart is drawn when it comes near the screen, or when the page is printed.

const charts = [...document.querySelectorAll(".chart")];
const isShown = (chart) => !chart.closest("details:not([open])");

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
  charts.forEach((chart) => watcher.observe(chart));
}

function reveal(hash) {
  document.getElementById(hash.slice(1))?.setAttribute("open", "");
}

addEventListener("resize", watch);
addEventListener("beforeprint", () => {
  document.body.classList.add("printing");
  charts.filter(isShown).forEach(draw);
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
reveal(location.hash);
watch();
