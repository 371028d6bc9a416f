const PALETTE = ["#1f77d6", "#e0632b", "#0fa3a3", "#9b59c9", "#d6458f", "#7f9a18", "#a5722f", "#5a6acf"];
const colour = (index) => PALETTE[index % PALETTE.length];
const theme = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function plot(element, traces, xaxis, yaxis) {
  const axis = { gridcolor: theme("line"), zeroline: false, automargin: true };
  const layout = {
    height: 430,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger must be able to scroll the page
    margin: { l: 8, r: 8, t: 28, b: 8 },
    paper_bgcolor: theme("card"),
    plot_bgcolor: theme("card"),
    font: { color: theme("soft"), family: "system-ui, sans-serif" },
    legend: { orientation: "h", y: -0.17, tracegroupgap: 0 },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
  };
  Plotly.react(element, traces, layout, { responsive: true, displaylogo: false, showSendToCloud: false });
}

function curveTraces({ label, curves }, index, kind, axis) {
  const { mean, half_width: spread, [axis]: x } = curves[kind];
  const edge = (sign) => mean.map((value, point) => value + sign * spread[point]);
  const shared = { x, legendgroup: String(index), mode: "lines" };
  const band = { ...shared, line: { width: 0 }, showlegend: false, hoverinfo: "skip" };
  const dash = ["solid", "dash", "dot"][Math.floor(index / PALETTE.length) % 3];
  return [
    { ...band, y: edge(-1) },
    { ...band, y: edge(1), fill: "tonexty", fillcolor: `${colour(index)}22` },
    { ...shared, y: mean, name: label, mode: x.length < 3 ? "lines+markers" : "lines", line: { color: colour(index), dash } },
  ];
}

function finalTraces({ finals, interquartile_mean: middle, interquartile_interval: interval }, index) {
  const shared = { mode: "markers", showlegend: false, hoverinfo: "x" };
  const error_x = interval ? { array: [interval[1] - middle], arrayminus: [middle - interval[0]], color: colour(index) } : {};
  return [
    { ...shared, x: finals, y: finals.map(() => index + 0.18), marker: { color: colour(index), size: 5, opacity: 0.5 } },
    { ...shared, x: [middle], y: [index], error_x, marker: { color: colour(index), size: 10, symbol: "diamond" } },
  ];
}

JSON.parse(document.getElementById("charts").textContent).forEach(({ metric, variants }, task) => {
  const part = (name) => document.getElementsByClassName(name)[task];
  const drawCurves = () => {
    const [kind, axis] = [part("kind").value, part("axis").value];
    const traces = variants.flatMap((variant, index) => curveTraces(variant, index, kind, axis));
    plot(part("curves"), traces, { title: { text: axis === "step" ? "steps" : "seconds of training" } }, {});
  };
  part("kind").onchange = part("axis").onchange = drawCurves;
  drawCurves();
  const names = { tickvals: [...variants.keys()], ticktext: variants.map(({ label }) => label.replaceAll(", ", "<br>")) };
  plot(part("finals"), variants.flatMap(finalTraces), { title: { text: metric } }, { ...names, range: [variants.length - 0.5, -0.5] });
});
