// The map: north is up.
const canvas = byId("map");
const pen = canvas.getContext("2d");
const shown = (layer) => byId(`show-${layer}`).checked;
const crowd = replay.vehicles > 8;
const keepIn = replay.fence?.keep_in ?? [];
const keepOuts = replay.fence?.keep_out ?? [];
const isSquare = (kind) => kind === "node" || kind === "vertiport";
const trailSeconds = crowd ? 10 : mission?.sees_ground ? 60 : Infinity; // whole trails would hide the ground
const NEAREST_LINKS = 2; // in a crowd, all links would hide the map

const box = (points) => [0, 1].map((axis) => extent(points.filter(Boolean).map((point) => point[axis])));
const longestSide = (sides) => Math.max(...sides.map(([low, high]) => high - low));
const middleOf = (sides) => sides.map(([low, high]) => (low + high) / 2);

// The task's area, every track and the fence, unless the fence is so large that the flight would be a dot.
const flown = [...replay.area, ...tracks.flat(), mission?.base];
const fenced = box([...flown, ...keepIn]);
const bounds = longestSide(fenced) < 2.5 * longestSide(box(flown)) ? fenced : box(flown);
const hasDrift = replay.drift_m > 0 && keepIn.length > 0;
const reach = box(keepIn).map(([low, high]) => [low - replay.drift_m, high + replay.drift_m]);
const driftBounds = hasDrift && box([...flown, ...[0, 1].map((end) => [reach[0][end], reach[1][end]])]);
const marked = new Set(); // the vehicles of the line that was last clicked
// The view that follows the swarm holds it at its widest, so that its scale never changes.
const swarmWidth = Math.max(20, extent(times.map((_, frame) => longestSide(box(tracks.map((track) => track[frame])))))[1]);

const view = {
  pixel: ([e, n]) => [view.width / 2 + (e - view.centre[0]) * view.scale, view.height / 2 - (n - view.centre[1]) * view.scale],
  colour: (name) => (name.startsWith("#") ? name : view.style.getPropertyValue(`--${name}`)),
};

function fitMap() {
  Object.assign(view, { width: canvas.clientWidth, height: canvas.clientHeight, style: getComputedStyle(canvas) });
  [canvas.width, canvas.height] = [view.width * devicePixelRatio, view.height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
}

function aim(positions) {
  const following = shown("close") && positions.some(Boolean);
  const whole = hasDrift && shown("drift") ? driftBounds : bounds;
  const [across, along] = following ? [swarmWidth, swarmWidth] : whole.map(([low, high]) => high - low || 1);
  view.centre = middleOf(following ? box(positions) : whole);
  view.scale = Math.min((view.width - 52) / across, (view.height - 52) / along);
}

function paint({ stroke, fill, width = 1, dash = [], alpha = 1, fillAlpha = alpha }) {
  if (fill) {
    Object.assign(pen, { fillStyle: view.colour(fill), globalAlpha: fillAlpha });
    pen.fill();
  }
  if (stroke) {
    Object.assign(pen, { strokeStyle: view.colour(stroke), globalAlpha: alpha, lineWidth: width, lineJoin: "round" });
    pen.setLineDash(dash);
    pen.stroke();
  }
}

function line(points, style, closed = false) {
  pen.beginPath();
  points.forEach((point, index) => point && pen[points[index - 1] ? "lineTo" : "moveTo"](...view.pixel(point)));
  if (closed) pen.closePath();
  paint(style);
}

function circle(centre, pixels, style) {
  pen.beginPath();
  pen.arc(...view.pixel(centre), pixels, 0, 2 * Math.PI);
  paint(style);
}

function square(centre, pixels, style) {
  const [x, y] = view.pixel(centre);
  pen.beginPath();
  pen.roundRect(x - pixels, y - pixels, 2 * pixels, 2 * pixels, 2);
  paint(style);
}

// `corners` are pixels right of and below the centre.
function polygon(centre, corners, style) {
  const [x, y] = view.pixel(centre);
  pen.beginPath();
  for (const [right, below] of corners) pen.lineTo(x + right, y + below);
  pen.closePath();
  paint(style);
}

function label(text, [x, y], below = 0, colour = "soft", weight = 400) {
  Object.assign(pen, { fillStyle: view.colour(colour), globalAlpha: 1, textAlign: "center", textBaseline: "middle" });
  pen.font = `${weight} 11px system-ui, sans-serif`;
  if (below) {
    // A halo keeps the text readable over lines.
    Object.assign(pen, { strokeStyle: view.colour("ground"), lineWidth: 3 });
    pen.setLineDash([]);
    pen.strokeText(text, x, y + below, 160);
  }
  pen.fillText(text, x, y + below, 160);
}

function drawMarkers({ markers, links }) {
  for (const link of links) line(link, { stroke: "good", width: 2, alpha: 0.7 });
  for (const { kind, name, position, status, radius } of markers) {
    const colour = { idle: "soft", served: "good", out: "bad" }[status];
    const style = { stroke: colour, fill: status === "served" ? colour : "card", width: 1.5 };
    if (radius && shown("discs")) circle(position, radius * view.scale, { stroke: colour, fill: colour, alpha: 0.35, fillAlpha: 0.04 });
    if (isSquare(kind)) square(position, kind === "node" ? 5 : 8, style);
    else circle(position, markers.length > 300 ? 1.5 : markers.length > 12 ? 3.5 : 5, style);
    if (markers.length <= 12) label(name, view.pixel(position), 16, status === "out" ? "bad" : "soft");
  }
}

// A link is solid where both vehicles heard each other, dotted where one did, and red where neither did.
function drawRadio({ heard, active }, positions) {
  const flying = positions.flatMap((position, vehicle) => (position && bit(active, vehicle) ? [vehicle] : []));
  const apart = (a, b) => Math.hypot(positions[a][0] - positions[b][0], positions[a][1] - positions[b][1]);
  const styles = [
    { stroke: "bad", dash: [2, 6], alpha: 0.6 },
    { stroke: "soft", dash: [2, 4], alpha: 0.7 },
    { stroke: "soft", alpha: 0.4 },
  ];
  for (const one of flying) {
    const others = crowd
      ? flying.filter((other) => other !== one).sort((a, b) => apart(one, a) - apart(one, b)).slice(0, NEAREST_LINKS)
      : flying.filter((other) => other > one);
    for (const other of others) {
      const ways = bit(heard, one * replay.vehicles + other) + bit(heard, other * replay.vehicles + one);
      line([positions[one], positions[other]], styles[ways]);
    }
  }
}

function drawVehicles(time, positions) {
  const size = crowd ? Math.max(2, Math.min(5, view.scale)) : 8;
  const spans = replay.spans.filter(([from, until]) => from - 0.2 <= time && time <= until + 0.4 && shown("filter"));
  for (const position of new Set(spans.map(([, , vehicle]) => positions[vehicle]).filter(Boolean)))
    circle(position, size * 1.7, { stroke: "warn", fill: "warn", fillAlpha: 0.25, width: crowd ? 1 : 2 });
  positions.forEach((position, vehicle) => {
    if (!position) return;
    const height = replay.has_truth ? position[2] : Math.abs(position[2] - replay.pads[vehicle][2]);
    const [colour, landed] = [vehicleColour(vehicle), height < (replay.has_truth ? 0.3 : 1)];
    circle(position, size, { fill: landed ? "card" : colour, stroke: landed ? colour : "card", width: crowd ? 1 : 1.5 });
    if (marked.has(vehicle)) circle(position, size + 6, { stroke: "ink", width: 2 });
    if (crowd) return;
    label(vehicle, view.pixel(position), 0, landed ? colour : "#fff", 700);
    if (replay.has_heights) label(`${position[2].toFixed(1)} m`, view.pixel(position), -18, colour, 600);
  });
}

function drawMap(time, part, scene) {
  pen.clearRect(0, 0, view.width, view.height);
  const positions = positionsAt(time);
  aim(positions);
  if (view.scale <= 0) return; // a window can have no size for a moment
  drawGround(time);
  const [first, last] = [Math.max(part.from, time - trailSeconds), time].map((t) => Math.max(lastAtMost(times, t), 0));
  positions.forEach((position, vehicle) => {
    const stroke = vehicleColour(vehicle);
    if (position && scene?.running && scene.radius_m && bit(scene.active, vehicle) && shown("discs"))
      circle(position, scene.radius_m * view.scale, { fill: stroke, fillAlpha: crowd ? 0.03 : 0.08, stroke, alpha: 0.3 });
    if (scene && shown("trained")) {
      const trained = part.episode.trained_positions.slice(0, scene.step + 1).map((team) => team[vehicle]);
      line(trained, { stroke, dash: [4, 4], width: 1.2 });
      if (trained.length) circle(trained.at(-1), crowd ? 2 : 6, { stroke, width: 1.2 });
    }
    if (shown("trails")) line([...tracks[vehicle].slice(first, last + 1), position], { stroke, width: crowd ? 1 : 2, alpha: 0.6 });
  });
  if (scene?.running && scene.heard && shown("radio")) drawRadio(scene, positions);
  if (scene && !mission?.sees_ground) drawMarkers(scene.running ? scene : { ...scene, links: [] });
  if (mission) drawMissionMarks(time, scene);
  drawLandings(time);
  drawVehicles(time, positions);
  drawNames(time, positions);
}
