// What stands still on the map: the fence, the ground within reach of a vehicle adrift, pads and landing places.
const MOST_CALLOUTS = 6;

function drawGround() {
  if (hasDrift && shown("drift")) drawDrift();
  line(replay.area, { fill: "ground", stroke: "line", width: 1.5 }, true);
  line(keepIn, { stroke: "bad", dash: [7, 5], alpha: 0.7, width: 1.2 }, true);
  for (const zone of keepOuts) {
    const style = { fill: "bad", fillAlpha: 0.14, stroke: "bad", alpha: 0.7 };
    if (zone.centre) circle(zone.centre, zone.radius_m * view.scale, style);
    else line(zone.outline, style, true);
    if (keepOuts.length <= 20) label(zone.name, view.pixel(zone.centre ?? middleOf(box(zone.outline))), 0, "bad");
  }
  drawPads();
  const metres = roundStep(50 / view.scale);
  pen.beginPath();
  pen.rect(4, view.height - 6, metres * view.scale, 2);
  paint({ fill: "soft" });
  label(`${metres} m`, [4 + (metres * view.scale) / 2, view.height - 15]);
  label("N ↑", [view.width - 14, 8]);
}

// The outer half of a wide round stroke along the fence is all the ground within that distance.
function drawDrift() {
  pen.save();
  line(keepIn, {}, true);
  pen.rect(0, 0, view.width, view.height);
  pen.clip("evenodd");
  line(keepIn, { stroke: "warn", alpha: 0.16, width: 2 * replay.drift_m * view.scale }, true);
  pen.restore();
}

// Names that would overlap are left out, but never that of a marked vehicle's pad.
function drawPads() {
  const pads = replay.pads.flatMap((pad, vehicle) => (pad ? [{ pad, vehicle }] : []));
  const named = [];
  for (const { pad, vehicle } of pads.sort((a, b) => marked.has(b.vehicle) - marked.has(a.vehicle))) {
    const [x, y] = view.pixel(pad);
    const size = crowd ? Math.max(2.5, Math.min(6, view.scale)) : 7;
    pen.beginPath();
    [[0, -1], [1, 0], [0, 1], [-1, 0]].forEach(([across, down]) => pen.lineTo(x + size * across, y + size * down));
    pen.closePath();
    paint({ stroke: vehicleColour(vehicle), fill: "card", width: 1.2 });
    if (named.every((other) => Math.abs(other.x - x) > 40 || Math.abs(other.y - y) > 12)) named.push({ x, y, vehicle });
  }
  for (const { x, y, vehicle } of named) label(`pad ${vehicle}`, [x, y], crowd ? 13 : 17);
}

// A vehicle in trouble has its mark throughout. The others get theirs as they land.
function drawLandings(time) {
  const troubled = replay.away.filter((landing) => landing.troubled).length;
  for (const { vehicle, time_s, east_m, north_m, lat_deg, lon_deg, troubled: urgent } of replay.away) {
    if (!urgent && time < time_s) continue;
    const [place, size, colour] = [[east_m, north_m], crowd && !urgent ? 5 : 9, urgent ? "bad" : "soft"];
    const [x, y] = view.pixel(place);
    pen.beginPath();
    for (const slope of [-1, 1]) {
      pen.moveTo(x - size, y - slope * size);
      pen.lineTo(x + size, y + slope * size);
    }
    paint({ stroke: colour, width: urgent ? 2.5 : 1.2 });
    if (!marked.has(vehicle) && !(urgent && troubled <= MOST_CALLOUTS)) continue;
    callout(`${vehicle} down at ${time_s.toFixed(1)} s`, place, 20, colour);
    callout(`${lat_deg.toFixed(6)}, ${lon_deg.toFixed(6)}`, place, 33, colour);
  }
}
