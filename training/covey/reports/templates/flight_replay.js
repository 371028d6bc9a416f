// The recording, and what it says of any moment. Lengths are world metres; a position is [east, north, up].
const byId = (id) => document.getElementById(id);
const replay = JSON.parse(byId("replay").textContent);
const mission = replay.mission ?? null;
const times = replay.times_s;
const startTime = times[0] ?? 0;
const endTime = times.at(-1) ?? 0;
const PALETTE = ["#1f77d6", "#e0632b", "#9b59c9", "#0fa3a3", "#d6458f", "#7f9a18", "#a5722f", "#5a6acf"];
const vehicleColour = (vehicle) => PALETTE[vehicle % PALETTE.length];

// tracks[vehicle][frame] is a position, or null where it was not known.
const tracks = replay.tracks.map((changes) => {
  let centimetres = [0, 0, 0];
  return times.map((_, frame) => {
    if (changes[3 * frame] === null) return null;
    centimetres = centimetres.map((value, axis) => value + changes[3 * frame + axis]);
    return centimetres.map((value) => value / 100);
  });
});

// The last index whose key is at most `value`, or -1.
function lastAtMost(items, value, key = (item) => item) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (key(items[middle]) <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

const extent = (values) =>
  values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
const between = (from, to, share) => from.map((value, axis) => value + share * (to[axis] - value));
const bit = (digits, index) => (parseInt(digits[index >> 2], 16) >> (3 - (index & 3))) & 1;

// 1, 2 or 5 times a power of ten, at least `rough`.
function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
}

function positionsAt(time) {
  const frame = Math.max(lastAtMost(times, time), 0);
  const share = (time - times[frame]) / (times[frame + 1] - times[frame]);
  return tracks.map((track) =>
    track[frame] && track[frame + 1] ? between(track[frame], track[frame + 1], share) : track[frame],
  );
}

// The flight in parts: each episode with the transit that leads to it. The last part runs to the landing.
const parts = replay.episodes.map((episode, index) => ({
  episode,
  from: index ? replay.episodes[index - 1].instants.at(-1).time_s : startTime,
  to: index + 1 < replay.episodes.length || replay.cut_short ? episode.instants.at(-1).time_s : endTime,
}));
if (!parts.length || parts.at(-1).to < endTime) parts.push({ from: parts.at(-1)?.to ?? startTime, to: endTime });
const partAt = (time) => parts.find((part) => time <= part.to) ?? parts.at(-1);

// The episode's scene at a time: markers that move slide between their steps.
function sceneAt(episode, time) {
  const { instants } = episode;
  const latest = lastAtMost(instants, time, (instant) => instant.time_s);
  const step = Math.max(latest, 0);
  const markers = [];
  let heard = null;
  instants.slice(0, step + 2).forEach((instant, index) => {
    // A step's messages were sent as it began.
    if ("heard" in instant) heard = instant.heard;
    const before = instants[step].time_s;
    for (const [number, kind, name, position, status, radius] of instant.changed) {
      if (index <= step) markers[number] = { kind, name, position, status, radius };
      else if (markers[number] && time > before && kind === "target")
        markers[number].position = between(markers[number].position, position, (time - before) / (instant.time_s - before));
    }
  });
  const running = latest >= 0 && time <= instants.at(-1).time_s;
  return { ...instants[step], step, running, heard, markers: markers.slice(0, instants[step].markers) };
}
