// Batteries, and who was in reach of the base.
function drawMissionCharts(part) {
  // Between two spans in reach, the base knows only the two ends.
  const batteries = mission.batteries.flatMap((points, vehicle) => {
    const span = ([time]) => lastAtMost(mission.in_reach[vehicle], time, ([from]) => from);
    const [heard, unheard] = [[], []];
    points.forEach((point, index) => {
      if (index && span(point) !== span(points[index - 1])) {
        heard.push([point[0], null]);
        unheard.push(points[index - 1], point, [point[0], null]);
      }
      heard.push(point);
    });
    const colour = vehicleColour(vehicle);
    return [{ points: unheard, colour, dashed: true, width: 0.8 }, { points: heard, colour, width: crowd ? 1 : 1.8 }];
  });
  const reserve = [part.from, part.to].map((time) => [time, 100 * mission.reserve]);
  drawChart(byId("battery-chart"), part, [{ points: reserve, colour: "var(--bad)", dashed: true, width: 1.2 }, ...batteries], { fromZero: true });

  const svg = byId("reach-chart");
  const axes = drawChart(svg, part, [], { valueTicks: false });
  if (!axes) return;
  const pitch = (axes.bottom - MARGIN.top) / replay.vehicles;
  mission.in_reach.forEach((spans, vehicle) => {
    const y = MARGIN.top + (vehicle + 0.5) * pitch;
    const bars = (name, rows, stroke, width) => {
      const d = rows.map(([from, until]) => `M${axes.x(from ?? part.from)} ${y}H${axes.x(until ?? part.to)}`).join("");
      svg.prepend(add(svg, "path", { class: name, d, stroke, "stroke-width": width }));
    };
    bars("failed", mission.failed[vehicle], "var(--bad)", Math.min(2, pitch / 3));
    bars("heard", spans, vehicleColour(vehicle), 0.65 * pitch);
    bars("unheard", [[part.from, part.to]], "var(--line)", 1);
    if (vehicle % Math.ceil(11 / pitch) === 0) add(svg, "text", { x: MARGIN.left - 6, y: y + 4, "text-anchor": "end" }, vehicle);
  });
}

// The curves lie on top of one another, so each battery is also given in figures, as last heard.
function showCharges(time) {
  const charges = mission.batteries.map((points, vehicle) => {
    const percent = points[lastAtMost(points, time, ([heard_s]) => heard_s)]?.[1];
    const inReach = mission.in_reach[vehicle].some(([from, until]) => from <= time && time <= until + 1);
    const charge = document.createElement("span");
    charge.textContent = `${vehicle}: ${percent === undefined ? "–" : `${Math.round(percent)}%`}`;
    charge.className = percent < 100 * mission.reserve ? "bad" : inReach ? "" : "soft";
    charge.style.borderLeft = `3px ${inReach ? "solid" : "dotted"} ${vehicleColour(vehicle)}`;
    return charge;
  });
  byId("charges").replaceChildren(...charges);
}
