// Draw the forecasts and the error by horizon. Plotly and the numbers are stored gzipped.
const element = (id) => document.getElementById(id);
const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const unzip = (id) => {
  const stream = new Blob([bytes(element(id).text)]).stream();
  return new Response(stream.pipeThrough(new DecompressionStream("gzip"))).text();
};
const [library, json] = await Promise.all([unzip("plotly"), unzip("chart-data")]);
document.head.append(Object.assign(document.createElement("script"), { text: library }));
const { models, curves, samples } = JSON.parse(json);

const MISSING = -32768;
const MOST_LINES = 6; // further models start switched off in the legend
// Plotly reads tags in any text.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const shownModels = () => models.filter(([model]) => !hiddenModels().has(model));

function offer(id, names) {
  const select = element(id);
  const before = select.value;
  select.replaceChildren(...names.map((name) => new Option(name, name)));
  if (names.map(String).includes(before)) select.value = before;
  return select.selectedIndex;
}

function draw(id, traces, layout) {
  const axis = { gridcolor: "#eef0f3", zeroline: false, automargin: true };
  return Plotly.react(
    id,
    traces,
    {
      font: { family: "system-ui, sans-serif", size: 12, color: "#1c2430" },
      margin: { l: 10, r: 10, t: 40, b: 10 },
      hovermode: "x unified",
      hoverlabel: { namelength: -1 },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      ...layout,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
    },
    { responsive: true, displayModeBar: false },
  );
}

// The values of one window and variate, from an array [windows, variates, steps].
function decode(sample, text, place) {
  const values = new Int16Array(bytes(text).buffer);
  const length = values.length / sample.centre.length;
  const exponent = sample.exponent[place];
  const digits = Math.min(Math.max(-exponent, 0), 100);
  return Array.from(values.subarray(place * length, (place + 1) * length), (value) =>
    value === MISSING ? null : +(sample.centre[place] + value * 10 ** exponent).toFixed(digits),
  );
}

function drawForecast(task) {
  const own = samples.filter((sample) => sample.task === task);
  const sample = own[offer("horizon", own.map((sample) => sample.horizon))];
  const variate = offer("variate", sample?.variates ?? []);
  element("forecast").hidden = !sample;
  element("start").value = sample ? "" : "This dataset's runs have no forecasts here.";
  if (!sample) return;
  element("window").max = sample.starts.length - 1;
  const start = element("window").valueAsNumber;
  element("start").value = `${start + 1} of ${sample.starts.length}, from ${sample.starts[start]}`;
  const place = start * sample.variates.length + variate;
  const line = (name, text, x0, color, width) => {
    const y = decode(sample, text, place);
    const mode = y.length > 1 ? "lines" : "markers";
    return { name: plain(name), y, x0, dx: 1, mode, line: { color, width } };
  };
  const forecasts = shownModels()
    .filter(([model]) => Object.hasOwn(sample.forecasts, model))
    .map(([model, colour], index) => ({
      ...line(model, sample.forecasts[model], 1, colour, 1.6),
      visible: index < MOST_LINES || "legendonly",
    }));
  const truth = line("Truth", sample.truth, 1 - sample.past, "#111", 2);
  const past = { type: "rect", x0: 1 - sample.past, x1: 0.5, yref: "paper", y0: 0, y1: 1 };
  draw("forecast", [truth, ...forecasts], {
    xaxis: { title: { text: "steps ahead" } },
    yaxis: { title: { text: plain(sample.variates[variate]) }, hoverformat: "~r" },
    shapes: [{ ...past, layer: "below", fillcolor: "#8881", line: { width: 0 } }],
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", uirevision: "kept" },
  });
}

function drawCurve({ points }) {
  const own = points.filter(([metric]) => metric === chosenMetric());
  const horizons = [...new Set(own.map(([, , horizon]) => horizon))];
  element("curve").hidden = horizons.length < 2 && !element("forecast").hidden;
  const traces = shownModels().map(([model, color]) => {
    const mine = own.filter(([, name]) => name === model);
    const [x, y] = [2, 3].map((index) => mine.map((point) => point[index]));
    return { name: plain(model), x, y, mode: "lines+markers", line: { color, width: 1.6 } };
  });
  if (element("curve").hidden) return;
  draw("curve", traces, {
    showlegend: element("forecast").hidden,
    xaxis: { title: { text: "horizon (steps)" }, tickvals: horizons },
    yaxis: { title: { text: plain(chosenMetric()) } },
  });
}

function drawCharts() {
  const curve = curves[offer("task", curves.map(({ task }) => task))];
  drawForecast(curve.task);
  drawCurve(curve);
  // One chart's width depends on whether the other is shown.
  for (const chart of all(".js-plotly-plot:not([hidden])")) Plotly.Plots.resize(chart);
}

element("charts").addEventListener("input", drawCharts);
controls.addEventListener("change", drawCharts);
drawCharts();
