// A mission on the map: the prior, the ground seen so far, targets by idleness, the base and the finds.
const IDLENESS_COLOURS = [[16, 150, 120], [240, 200, 60], [190, 30, 90]];
const sheet = document.createElement("canvas"); // swaths are opaque here, so that overlaps do not darken
const wholeArea = mission.sees_ground === "repeatedly" && !mission.targets.length;
const sortieStart = mission.start_s ?? startTime;

// The colours end at the wait that nine in ten stay under.
const idlenessScale = (() => {
  const waits = mission.targets.flatMap(({ visits }) =>
    [...visits, [endTime]].map(([from], index) => from - (visits[index - 1]?.[1] ?? sortieStart)),
  );
  const long = waits.sort((a, b) => a - b)[Math.floor(0.9 * waits.length)] ?? (endTime - sortieStart) / 2;
  return 30 * Math.max(Math.ceil(long / 30), 1);
})();

function idlenessColour(idle_s) {
  const along = 2 * Math.min(Math.max(idle_s / idlenessScale, 0), 1);
  const first = Math.min(Math.floor(along), 1);
  const channels = between(IDLENESS_COLOURS[first], IDLENESS_COLOURS[first + 1], along - first);
  return `#${channels.map((value) => Math.round(value).toString(16).padStart(2, "0")).join("")}`;
}

// How long a target has waited, and whether it has been seen at all.
function idlenessAt({ visits }, time) {
  const visit = visits[lastAtMost(visits, time, ([from]) => from)];
  return { idle_s: Math.max(time - (visit?.[1] ?? sortieStart), 0), seen: Boolean(visit) };
}

const priorImage = mission.prior && (() => {
  const rows = mission.prior.levels.toReversed();
  const image = Object.assign(document.createElement("canvas"), { width: rows[0].length, height: rows.length });
  const pixels = new ImageData(image.width, image.height);
  // The root keeps a broad, faint cluster visible beside a sharp one.
  rows.flat().forEach((level, cell) => pixels.data.set([240, 140, 0, 235 * Math.sqrt(level / 255)], 4 * cell));
  image.getContext("2d").putImageData(pixels, 0, 0);
  return image;
})();

// The part of a swath between two times, as [time, east, north].
function swathBetween(swath, from, until) {
  if (swath[0][0] > until || swath.at(-1)[0] < from) return [];
  const at = (time) => {
    const index = lastAtMost(swath, time, (point) => point[0]);
    const [before, after] = [swath[Math.max(index, 0)], swath[index + 1]];
    return index < 0 || !after ? before : between(before, after, (time - before[0]) / (after[0] - before[0]));
  };
  return [at(from), ...swath.filter(([time]) => from < time && time < until), at(until)];
}

// Each band is [from, until, colour]. Later ones cover earlier ones.
function drawSwaths(bands, alpha, background) {
  [sheet.width, sheet.height] = [canvas.width, canvas.height];
  const brush = sheet.getContext("2d");
  brush.scale(devicePixelRatio, devicePixelRatio);
  if (background) Object.assign(brush, { fillStyle: background }).fillRect(0, 0, view.width, view.height);
  Object.assign(brush, { lineWidth: 2 * mission.radius_m * view.scale, lineCap: "round", lineJoin: "round" });
  for (const [from, until, colour] of bands) {
    brush.strokeStyle = colour;
    for (const swath of mission.swaths) {
      const pixels = swathBetween(swath, from, until).map((point) => view.pixel(point.slice(1)));
      if (!pixels.length) continue;
      brush.beginPath();
      brush.moveTo(pixels[0][0] + 0.01, pixels[0][1]); // a line of no length has no caps
      for (const pixel of pixels) brush.lineTo(...pixel);
      brush.stroke();
    }
  }
  pen.globalAlpha = alpha;
  pen.drawImage(sheet, 0, 0, view.width, view.height);
}

function drawMissionGround(time) {
  pen.save();
  pen.beginPath();
  for (const ring of mission.ground) ring.forEach((spot, index) => pen[index ? "lineTo" : "moveTo"](...view.pixel(spot)));
  pen.clip("evenodd");
  Object.assign(pen, { fillStyle: view.colour(mission.sees_ground === "once" ? "unsearched" : "ground"), globalAlpha: 1 });
  pen.fillRect(0, 0, view.width, view.height);
  if (priorImage && shown("prior")) {
    const { corner_m: [west, south], cell_m } = mission.prior;
    const [across, along] = [priorImage.width * cell_m, priorImage.height * cell_m];
    pen.drawImage(priorImage, ...view.pixel([west, south + along]), across * view.scale, along * view.scale);
  }
  if (mission.sees_ground === "once" && shown("seen")) drawSwaths([[-Infinity, time, view.colour("searched")]], 0.72);
  if (wholeArea && shown("seen")) {
    const width = idlenessScale / 16;
    const ages = Array.from({ length: 16 }, (_, band) => idlenessScale - band * width);
    const bands = ages.map((age) => [time - age, time - age + width, idlenessColour(age - width / 2)]);
    drawSwaths(bands, 0.55, idlenessColour(time - sortieStart));
  }
  pen.restore();
}

function drawMissionMarks(time, scene) {
  for (const target of mission.targets) {
    const { idle_s, seen } = idlenessAt(target, time);
    const [colour, size] = [idlenessColour(idle_s), mission.targets.length > 300 ? 2.5 : view.width < 500 ? 4 : 6];
    square(target.spot, size, seen ? { fill: colour, stroke: "card" } : { fill: "card", stroke: colour, width: size / 3 });
  }
  if (mission.sees_ground === "once" && scene)
    for (const { position, status } of scene.markers)
      if (status === "idle") circle(position, 3.5, { stroke: "soft", fill: "card", width: 1.5 });
  if (mission.base) polygon(mission.base, [[0, -8], [7, 5], [-7, 5]], { fill: "ink", stroke: "card" });
  mission.finds.forEach((find, index) => {
    if (find.found_s > time) return;
    const [spot, received] = [[find.east_m, find.north_m], find.received_s <= time];
    const size = mission.finds.length > 100 ? 4 : 9;
    const star = Array.from({ length: 10 }, (_, tip) =>
      [Math.sin, (angle) => -Math.cos(angle)].map((axis) => axis((tip * Math.PI) / 5) * size * (tip % 2 ? 0.48 : 1)),
    );
    polygon(spot, star, received ? { fill: "find", stroke: "card" } : { fill: "card", stroke: "find", width: 1.5 });
    if (index === view.markedFind) circle(spot, size + 6, { stroke: "ink", width: 2 });
  });
}

// `name` leaves out a name that finds no room, and `keepClear` keeps names off a mark.
function nameMissionMarks(time, name, keepClear) {
  if (mission.base) keepClear(mission.base);
  for (const find of mission.finds.slice(0, 30)) if (find.found_s <= time) keepClear([find.east_m, find.north_m]);
  const short = (text) => (text.length > 24 ? `${[...text].slice(0, 23).join("")}…` : text);
  const finds = mission.finds.length > 30 ? [] : mission.finds.filter((_, index) => index !== view.markedFind);
  for (const find of [mission.finds[view.markedFind], ...finds])
    if (find && find.found_s <= time) name([short(find.label || "find")], [find.east_m, find.north_m], 10, "find", 600);
  if (mission.base) name(["base"], mission.base, 9, "ink", 600);
  if (mission.targets.length > 40 || view.width < 500) return;
  for (const target of mission.targets) if (target.name) name([short(target.name)], target.spot, 8, "soft", 400);
}
