// Play, the scrubber, and everything else that sets the time. `#t=SECONDS` in the address opens at that time.
const charts = [...document.querySelectorAll(".charts svg")];
const player = { time: startTime, part: null, frame: null, touched: false };

function show(time) {
  player.time = time = Math.min(Math.max(time, startTime), endTime);
  const part = partAt(time);
  if (part !== player.part) drawCharts((player.part = part));
  const scene = part.episode && sceneAt(part.episode, time);
  drawMap(time, part, scene);
  charts.forEach((chart) => chart.showTime?.(time));
  if (mission) showCharges(time);
  byId("scrubber").value = time;
  byId("clock").textContent = `${time.toFixed(1)} s`;
  const episode = scene && replay.episode_count > 1 ? `episode ${part.episode.index + 1} of ${replay.episode_count}, ` : "";
  const score = mission && scene?.scores?.[byId("metric").value];
  const scored = Number.isFinite(score) ? `${byId("metric").value} so far: ${+score.toPrecision(3)}` : `${episode}step ${scene?.step}`;
  byId("moment").textContent = scene?.running ? scored : "not scored";
}

function seek(time) {
  player.touched = true;
  show(time);
}

function pause() {
  cancelAnimationFrame(player.frame);
  player.frame = null;
  byId("play").textContent = "Play";
}

function play() {
  seek(player.touched && player.time < endTime ? player.time : startTime);
  byId("play").textContent = "Pause";
  let before = null;
  const advance = (now) => {
    show(player.time + (Math.min(now - (before ?? now), 200) / 1000) * byId("speed").value);
    before = now;
    if (player.time < endTime) player.frame = requestAnimationFrame(advance);
    else pause();
  };
  player.frame = requestAnimationFrame(advance);
}

// The key names only what this flight's map can show.
function fillLegend() {
  const markers = everyInstant.flatMap((instant) => instant.changed);
  const offered = (layer) => shown(layer) && !byId(`show-${layer}`).parentElement.hidden;
  for (const layer of ["drift", "discs", "trained"]) byId(`key-${layer}`).hidden = !offered(layer);
  for (const ways of ["both", "one", "neither"]) byId(`key-radio-${ways}`).hidden = !offered("radio");
  byId("key-links").hidden = !everyInstant.some((instant) => instant.links.length);
  for (const [status, word] of Object.entries({ idle: "not served", served: "served", out: "out" })) {
    const kinds = [...new Set(markers.filter((marker) => marker[4] === status).map((marker) => marker[1]))];
    const entry = byId(`key-${status}`);
    entry.hidden = !kinds.length;
    entry.lastChild.textContent = `${kinds.join(" or ")}, ${word}`;
    entry.firstChild.classList.toggle("square", kinds.every(isSquare));
  }
  if (!mission?.sees_ground) return;
  byId("key-served").hidden = true;
  byId("key-idle").hidden ||= mission.sees_ground !== "once";
  byId("key-idle").lastChild.textContent = "hidden by the simulation, not found yet";
  if (byId("key-idleness")) byId("key-idleness").lastChild.textContent = `idleness, from 0 to ${idlenessScale} s or more`;
}

function layOut() {
  fitMap();
  fillLegend();
  player.part = null;
  show(player.time);
}

Object.assign(byId("scrubber"), { min: startTime, max: endTime, oninput: (event) => seek(+event.target.value) });
byId("play").onclick = () => (player.frame === null ? play() : pause());
byId("metric").onchange = byId("layers").onchange = window.onresize = window.onpageshow = layOut;
matchMedia("(prefers-color-scheme: dark)").onchange = layOut;
for (const chart of charts) {
  const seekTo = (event) => seek(chart.timeAt(event.clientX - chart.getBoundingClientRect().left));
  // A finger may be about to scroll the page, so it seeks only once it has moved sideways, or tapped.
  let startX = null;
  chart.onpointerdown = (event) => (startX = event.clientX);
  chart.onpointermove = (event) => {
    if (Math.abs(event.clientX - startX) > 8) startX = Infinity;
    if (event.buttons && (event.pointerType !== "touch" || startX === Infinity)) seekTo(event);
  };
  chart.onclick = seekTo;
}
for (const button of document.querySelectorAll("button[data-time]")) {
  button.onclick = () => {
    marked.clear();
    view.markedFind = +button.dataset.find;
    for (const vehicle of JSON.parse(button.dataset.vehicles)) marked.add(vehicle);
    seek(+button.dataset.time + 0.001);
    canvas.scrollIntoView({ behavior: "smooth", block: "nearest" });
  };
  if (button.closest("#faults"))
    add(byId("timeline"), "i", {}).style.left = `calc(7px + (100% - 16px) * ${(button.dataset.time - startTime) / (endTime - startTime)})`;
}
const everyInstant = replay.episodes.flatMap((episode) => episode.instants);
byId("show-radio").parentElement.hidden = !everyInstant.some((instant) => instant.heard);
byId("show-discs").parentElement.hidden = !everyInstant.some((i) => i.radius_m || i.changed.some((marker) => marker[5]));
byId("show-drift").parentElement.hidden = !hasDrift;
const strays = replay.away.some((landing) => landing.troubled);
byId("show-close").checked = crowd && !mission && !strays && swarmWidth < longestSide(bounds) / 1.5;
// The band is on from the start, unless the flight would then be a dot. Turning it on brings it into view.
byId("show-drift").checked = hasDrift && !mission && !shown("close") && longestSide(driftBounds) < 5 * longestSide(box(flown));
byId("show-drift").onchange = () => (byId("show-close").checked &&= !shown("drift"));
// A score that is only settled at the end, such as success, says little against time.
const headlineValues = new Set(everyInstant.flatMap((instant) => instant.scores?.[replay.headline] ?? []));
if (!mission && headlineValues.size && [...headlineValues].every((value) => value === 0 || value === 1)) byId("metric").value = "return";

// Until it is played, the page shows the first episode's last step.
const asked = parseFloat(new URLSearchParams(location.hash.slice(1)).get("t"));
player.touched = Number.isFinite(asked);
player.time = player.touched ? asked : (replay.episodes[0]?.instants.at(-1).time_s ?? endTime);
layOut();
