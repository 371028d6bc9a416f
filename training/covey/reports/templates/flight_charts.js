// Score, separation and height over the part of the flight that the map is showing.
const MARGIN = { left: 40, right: 10, top: 8, bottom: 20 };

function add(parent, tag, attributes, text) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return parent.appendChild(element);
}

function ticks(low, high, count) {
  const step = roundStep((high - low) / count);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => +((first + i) * step).toPrecision(8));
}

// Each curve is {points: [[time, value or null]], colour, dashed, width}. Each mark is a [from, until] in time.
function drawChart(svg, part, curves, { fromZero = false, marks = [], valueTicks = true } = {}) {
  svg.replaceChildren();
  const { width, height } = svg.getBoundingClientRect();
  if (!width) return;
  const values = curves.flatMap((curve) => curve.points.map((point) => point[1])).filter(Number.isFinite);
  let [low, high] = extent(fromZero || !values.length ? [0, ...values] : values);
  const pad = 0.06 * (high - low) || 0.5;
  [low, high] = [fromZero ? low : low - pad, high + pad];
  const [span, bottom, right] = [part.to - part.from || 1, height - MARGIN.bottom, width - MARGIN.right];
  const x = (time) => MARGIN.left + Math.min(Math.max((time - part.from) / span, 0), 1) * (right - MARGIN.left);
  const y = (value) => bottom - ((value - low) / (high - low)) * (bottom - MARGIN.top);
  for (const value of valueTicks ? ticks(low, high, height / 36) : []) {
    add(svg, "path", { d: `M${MARGIN.left} ${y(value)}H${right}`, stroke: "var(--line)" });
    add(svg, "text", { x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" }, value);
  }
  for (const time of ticks(part.from, part.from + span, width / 70))
    add(svg, "text", { x: Math.min(x(time), width - 18), y: height - 4, "text-anchor": "middle" }, `${time} s`);
  const marked = marks.map(([from, until]) => `M${x(from) - 0.5} ${bottom + 4}H${x(until) + 0.5}`);
  add(svg, "path", { d: marked.join(""), stroke: "var(--warn)", "stroke-width": 3 });
  for (const { points, colour, dashed, width: weight = 2 } of curves) {
    const known = (index) => Number.isFinite(points[index]?.[1]);
    const pieces = points.map(([time, value], index) =>
      known(index) ? `${known(index - 1) ? "L" : "M"}${x(time).toFixed(1)} ${y(value).toFixed(1)}h0` : "",
    );
    const style = { fill: "none", stroke: colour, "stroke-width": weight, "stroke-linecap": "round", "stroke-linejoin": "round" };
    add(svg, "path", { class: "curve", d: pieces.join(""), "stroke-dasharray": dashed ? "5 5" : "none", ...style });
  }
  const cursor = add(svg, "line", { y1: MARGIN.top, y2: bottom, stroke: "var(--ink)", opacity: 0.45 });
  svg.showTime = (time) => cursor.setAttribute("transform", `translate(${x(time)})`);
  svg.timeAt = (pixel) => part.from + Math.min(Math.max((pixel - MARGIN.left) / (right - MARGIN.left), 0.001), 1) * span;
  return { x, bottom };
}

function drawCharts(part) {
  const metric = byId("metric").value;
  const [start, ...steps] = part.episode?.instants ?? [];
  // Where training took more steps than the flight, they go on at the task's own pace.
  const stepTime = (index) =>
    steps[index]?.time_s ?? (steps.at(-1) ?? start).time_s + (index + 1 - steps.length) * replay.step_s;
  const trained = (part.episode?.trained_scores ?? []).map((scores, index) => [stepTime(index), scores[metric]]);
  drawChart(byId("score-chart"), part, [
    { points: trained.filter(([time]) => time <= part.to), colour: "var(--soft)", dashed: true },
    { points: steps.filter((step) => step.time_s <= part.to + replay.step_s).map((step) => [step.time_s, step.scores[metric]]), colour: "var(--accent)" },
  ]);

  const frames = [...times.keys()].slice(Math.max(lastAtMost(times, part.from), 0), lastAtMost(times, part.to) + 1);
  const over = (value) => frames.map((frame) => [times[frame], value(frame)]);
  const limit = (value) => ({ points: [[part.from, value], [part.to, value]], colour: "var(--bad)", dashed: true, width: 1.2 });
  const marks = replay.spans.filter(([from, until]) => until >= part.from && from <= part.to);
  const separation = { points: over((frame) => replay.separation_m[frame]), colour: "var(--accent)" };
  drawChart(byId("separation-chart"), part, [limit(replay.separation_limit_m), separation], { fromZero: true, marks });

  const heights = tracks.map((track, vehicle) => ({
    points: over((frame) => track[frame]?.[2]),
    colour: vehicleColour(vehicle),
    width: crowd ? 0.7 : 1.5,
  }));
  drawChart(byId("height-chart"), part, heights, { fromZero: true, marks: replay.vehicles > 1 ? [] : marks });
  if (mission) drawMissionCharts(part);
}
