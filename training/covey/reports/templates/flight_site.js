// What stands still on the map: the fence, the ground within reach of a vehicle adrift, pads and landing places.
const LINE_PIXELS = 13;
const padPixels = () => (crowd ? Math.max(2.5, Math.min(6, view.scale)) : 7);

function drawGround(time) {
  if (hasDrift && shown("drift")) drawDrift();
  if (mission) drawMissionGround(time);
  else line(replay.area, { fill: "ground", stroke: "line", width: 1.5 }, true);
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

function drawPads() {
  replay.pads.forEach((pad, vehicle) => {
    if (!pad) return;
    const size = padPixels();
    polygon(pad, [[0, -size], [size, 0], [0, size], [-size, 0]], { stroke: vehicleColour(vehicle), fill: "card", width: 1.2 });
  });
}

// A vehicle in trouble has its mark throughout. The others get theirs as they land.
function drawLandings(time) {
  for (const { time_s, east_m, north_m, troubled: urgent } of replay.away) {
    if (!urgent && time < time_s) continue;
    const [place, size, colour] = [[east_m, north_m], crowd && !urgent ? 5 : 11, urgent ? "bad" : "soft"];
    const [x, y] = view.pixel(place);
    pen.beginPath();
    for (const slope of [-1, 1]) {
      pen.moveTo(x - size, y - slope * size);
      pen.lineTo(x + size, y + slope * size);
    }
    paint({ stroke: colour, width: urgent ? 2.5 : 1.2 });
  }
}

// Each name takes the first free side of its place, most urgent first. One that finds none is left out.
function drawNames(time, positions) {
  const around = ([x, y], pixels) => ({ x, y, across: pixels, down: pixels });
  const urgent = replay.away.filter((landing) => landing.troubled || (marked.has(landing.vehicle) && landing.time_s <= time));
  const pads = replay.pads.flatMap((pad, vehicle) => (pad ? [{ pad, vehicle }] : []));
  const markedFirst = (a, b) => marked.has(b.vehicle) - marked.has(a.vehicle);
  const taken = urgent.map((landing) => around(view.pixel([landing.east_m, landing.north_m]), 9));
  const name = (lines, position, gap, colour, weight) => {
    const [x, y] = view.pixel(position);
    if (x < 0 || x > view.width || y < 0 || y > view.height) return;
    pen.font = `${weight} 11px system-ui, sans-serif`;
    const across = Math.max(...lines.map((text) => pen.measureText(text).width)) / 2 + 2;
    const down = (lines.length * LINE_PIXELS) / 2;
    const spot = [[0, 1], [0, -1], [1, 0], [-1, 0]]
      .map(([right, below]) => ({
        x: Math.min(Math.max(x + right * (gap + across), across), view.width - across),
        y: Math.min(Math.max(y + below * (gap + down), down), view.height - down),
      }))
      .find((at) => taken.every((box) => Math.abs(box.x - at.x) >= box.across + across || Math.abs(box.y - at.y) >= box.down + down));
    if (!spot) return;
    taken.push({ ...spot, across, down });
    lines.forEach((text, row) => label(text, [spot.x, spot.y - down], (row + 0.5) * LINE_PIXELS, colour, weight));
  };
  for (const { vehicle, time_s, east_m, north_m, lat_deg, lon_deg, troubled } of urgent.sort(markedFirst)) {
    const lines = [`${vehicle} down at ${time_s.toFixed(1)} s`, `${lat_deg.toFixed(6)}, ${lon_deg.toFixed(6)}`];
    name(lines, [east_m, north_m], 14, troubled ? "bad" : "ink", 600);
  }
  for (const vehicle of crowd ? marked : []) if (positions[vehicle]) name([`vehicle ${vehicle}`], positions[vehicle], 14, "ink", 600);
  taken.push(...pads.map(({ pad }) => around(view.pixel(pad), padPixels() - 1)));
  if (mission) nameMissionMarks(time, name, (spot) => taken.push(around(view.pixel(spot), 7)));
  // On a large site the pads are one heap, and a number beside it would mislead.
  const heap = box(pads.map(({ pad }) => pad));
  if (mission && pads.length > 1 && longestSide(heap) * view.scale < pads.length * padPixels())
    return name(["pads"], middleOf(heap), padPixels() + 6, "soft", 400);
  for (const { pad, vehicle } of pads.sort(markedFirst)) name([`pad ${vehicle}`], pad, padPixels() + 2, vehicleColour(vehicle), 400);
}
