// Lays the batches that the reader chooses over the envelope of any tag.

const overlay = document.getElementById("overlay");
const { batches, colours, oddest } = JSON.parse(overlay.querySelector("script").textContent);
const [tagChoice, batchChoice] = overlay.querySelectorAll("select");
const chosen = new Set(); // rows of `batches`
const unpacked = [];
const MOST_IN_LEGEND = 12;

function readings(changes, step) {
  let level = 0;
  return changes.map((change) => (change === null ? null : (level += change) * step));
}

async function drawOverlay() {
  const index = tagChoice.selectedIndex;
  unpacked[index] ??= unzipped(overlay.querySelectorAll("script[type='application/gzip']")[index]).then(JSON.parse);
  const { chart, time, step, changes } = await unpacked[index];
  if (index !== tagChoice.selectedIndex) return;
  const campaigns = new Set([...chosen].map((row) => batches[row].campaign));
  const envelopes = chart.data.filter(({ meta }) => !chosen.size || campaigns.has(meta));
  const lines = [...chosen].map((row, n) => ({
    mode: "lines",
    name: batches[row].name,
    x: time,
    y: readings(changes[row], step),
    connectgaps: true,
    line: { color: colours[n % colours.length], width: 1.4 },
  }));
  const layout = { ...chart.layout, height: 360, uirevision: index, showlegend: chosen.size <= MOST_IN_LEGEND };
  drawChart(overlay.querySelector(".overlay"), { data: [...envelopes, ...lines], layout });
}

// The first batch brings the tag that is wrong with it.
function choose(rows) {
  const { tag } = batches[rows[0]];
  if (!chosen.size && [...tagChoice.options].some(({ value }) => value === tag)) tagChoice.value = tag;
  rows.forEach((row) => chosen.add(row));
  drawOverlay();
}

tagChoice.onchange = drawOverlay;
batchChoice.onchange = () => {
  const { row, group } = batchChoice.selectedOptions[0].dataset;
  batchChoice.selectedIndex = 0;
  choose(row ? [Number(row)] : batches.flatMap((batch, index) => (batch.group === group ? [index] : [])));
};
overlay.querySelector("button").onclick = () => (chosen.clear(), drawOverlay());
for (const chart of document.querySelectorAll("#overview .chart")) {
  draw(chart);
  chart.on("plotly_click", ({ points }) => {
    choose([points[0].customdata - 1]);
    overlay.scrollIntoView({ behavior: "smooth" });
  });
}
choose([oddest]);
