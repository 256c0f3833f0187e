// All user text reaches the page through text nodes, never as markup.
const PAGE_SIZE = 200, BRIEF_SECONDS = 1;
// The encoding of timeline.py.
const FIRST_CHARACTER = 63, MAX_LEVEL = 60, MAX_ANGLE = 60;
const CATEGORY_COLORS = {
  state: ["#2a9d78", "#aab2bd", "#d55e00", "#e6b400", "#56a4e0", "#b567a8", "#6a4fb0"],
  emotion: ["#aab2bd", "#d55e00", "#2a9d78", "#b567a8", "#e6b400", "#2f6fc0", "#6cd0e8"],
};
const TIMELINE_LABELS = {
  state: "Frame quality", blink: "Blinks", nod: "Nods", shake: "Head shakes", smile: "Smile", emotion: "Strongest emotion",
  yaw: "Head yaw", pitch: "Head pitch", gaze_angle_x: "Gaze, horizontal", gaze_angle_y: "Gaze, vertical",
  AU01: "inner brow raiser", AU02: "outer brow raiser", AU04: "brow lowerer", AU05: "upper lid raiser",
  AU06: "cheek raiser", AU07: "lid tightener", AU09: "nose wrinkler", AU10: "upper lip raiser", AU14: "dimpler",
  AU15: "lip corner depressor", AU17: "chin raiser", AU20: "lip stretcher", AU23: "lip tightener", AU24: "lip pressor",
  AU25: "lips part", AU26: "jaw drop", AU27: "mouth stretch", AU28: "lip suck",
};
const ANGLE_TIMELINES = ["yaw", "pitch", "gaze_angle_x", "gaze_angle_y"];
const COUNT_TIMELINES = ["blink", "nod", "shake"];

const formatPercent = (value) => `${Math.round(100 * value)}%`;
const formatDecimal = (value) => value.toFixed(1);
function formatTime(seconds) {
  if (seconds < 60) return `${seconds.toFixed(1)}\u00a0s`;
  const total = Math.round(seconds), pad = (value) => String(Math.floor(value) % 60).padStart(2, "0");
  return `${total < 3600 ? Math.floor(total / 60) : `${Math.floor(total / 3600)}:${pad(total / 60)}`}:${pad(total)}`;
}

const COLUMNS = {
  recording: { title: "Recording", render: renderToggle },
  person_id: { title: "Person", render: renderPerson },
  warnings: { title: "Warnings", render: (row) => [row.warnings.join("; ")] },
  presence: { title: "Frame quality", render: (row) => (row.timelines.state ? [drawTimeline("state", row.timelines.state)] : []) },
  duration_s: { title: "Length", format: formatTime },
  in_view_s: { title: "In view", format: formatTime },
  usable_fraction: { title: "Usable frames", format: formatPercent },
  blink_rate_per_min: { title: "Blinks per min", format: formatDecimal },
  smile_active_fraction: { title: "Smiling", format: formatPercent },
  head_rotation_deg_per_s: { title: "Head speed, °/s", format: formatDecimal },
  nod_count: { title: "Nods", format: String },
  gaze_at_camera_fraction: { title: "Gaze at camera", format: formatPercent },
};

const [categoryNames, ...rows] = document.getElementById("data").textContent.trim().split("\n").map((line) => JSON.parse(line));
const filterInput = document.getElementById("filter"), moreButton = document.getElementById("more");
const briefInput = document.getElementById("brief");
const collator = new Intl.Collator(undefined, { numeric: true });
let sortKey = "warnings", sortDirection = -1, rowLimit = PAGE_SIZE;

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const decodeLevels = (text) => Array.from(text, (character) => (character === " " ? null : character.charCodeAt(0) - FIRST_CHARACTER));
const convertToAngle = (level) => ((2 * level) / MAX_LEVEL - 1) * MAX_ANGLE;

// The smallest multiple of 10 degrees that contains the timeline.
function getAngleRange(levels) {
  return 10 * Math.max(1, ...levels.map((level) => (level === null ? 0 : Math.ceil(Math.abs(convertToAngle(level)) / 10))));
}

function drawTimeline(name, text) {
  const levels = decodeLevels(text);
  const svg = createSvgElement("svg", { viewBox: `0 0 ${levels.length} 1`, preserveAspectRatio: "none", role: "img" });
  svg.ariaLabel = `${TIMELINE_LABELS[name] ?? name} over time`;
  svg.dataset.timeline = name;
  const addBars = (getHeight, attributes) => {
    const bars = levels.map((level, x) => (getHeight(level) ? `M${x} 1v${-getHeight(level)}h1V1z` : "")).join("");
    if (bars) svg.append(createSvgElement("path", { d: bars, "shape-rendering": "crispEdges", ...attributes }));
  };
  if (ANGLE_TIMELINES.includes(name)) {
    const range = 2.1 * getAngleRange(levels);
    const steps = levels.map((level, x) =>
      level === null ? "" : `${(levels[x - 1] ?? null) === null ? "M" : "L"}${x + 0.5} ${0.5 - convertToAngle(level) / range}h0`);
    svg.classList.add("angle");
    svg.append(createSvgElement("path", { class: "zero", d: `M0 .5H${levels.length}` }), createSvgElement("path", { d: steps.join("") }));
  } else if (name in CATEGORY_COLORS) {
    CATEGORY_COLORS[name].forEach((fill, category) => addBars((level) => Number(level === category), { fill }));
  } else {
    const maximum = COUNT_TIMELINES.includes(name) ? Math.max(...levels) : MAX_LEVEL;
    addBars((level) => Number(level === null), { class: "unknown" });
    addBars((level) => level / maximum, {});
  }
  return svg;
}

function renderLegend(name, levels) {
  const categories = [...new Set(levels)].filter((level) => level !== null).sort();
  const entries = categories.map((category) => {
    const swatch = createElement("i", { style: `background: ${CATEGORY_COLORS[name][category]}` });
    return createElement("span", {}, swatch, categoryNames[name][category]);
  });
  return createElement("div", { className: "legend" }, ...entries);
}

function renderDetails(row) {
  const grid = createElement("div", { className: "timelines" });
  for (const [name, text] of Object.entries(row.timelines)) {
    const label = createElement("div", {}, `${name.startsWith("AU") ? `${name} ` : ""}${TIMELINE_LABELS[name] ?? ""}`);
    if (ANGLE_TIMELINES.includes(name)) label.append(createElement("small", {}, `±${getAngleRange(decodeLevels(text))}°`));
    grid.append(label, drawTimeline(name, text));
    if (name in CATEGORY_COLORS) grid.append(renderLegend(name, decodeLevels(text)));
  }
  const ticks = [0, 1, 2, 3, 4].map((index) => createElement("span", {}, formatTime(row.start + (index * row.duration_s) / 4)));
  grid.append(createElement("div", { className: "axis" }, ...ticks));
  return createElement("tr", { className: "details" }, createElement("td", { colSpan: Object.keys(COLUMNS).length }, grid));
}

function renderToggle(row) {
  if (!row.timelines.state) return [row.recording];
  const button = createElement("button", { ariaExpanded: String(Boolean(row.isExpanded)) }, row.recording);
  button.onclick = () => {
    row.isExpanded = !row.isExpanded;
    button.ariaExpanded = String(row.isExpanded);
    if (row.isExpanded) button.closest("tr").after(renderDetails(row));
    else button.closest("tr").nextElementSibling.remove();
  };
  return [button];
}

function renderPerson(row) {
  const label = String(row.person_id ?? "–");
  if (!row.thumbnail) return [label];
  return [label, createElement("img", { src: `data:image/jpeg;base64,${row.thumbnail}`, alt: `Face of person ${label}` })];
}

function renderRow(row) {
  const cells = Object.entries(COLUMNS).map(([key, { render, format }]) =>
    createElement("td", { className: key }, ...(render?.(row) ?? [row[key] === null ? "–" : format(row[key])])));
  return [createElement("tr", {}, ...cells), ...(row.isExpanded ? [renderDetails(row)] : [])];
}

// Recordings with warnings come first, and among them those whose best person has the fewest usable frames.
for (const people of Map.groupBy(rows, (row) => row.recording).values()) {
  const usableFraction = people.reduce((best, row) => Math.max(best, row.usable_fraction ?? -1), -1);
  const priority = people.some((row) => row.warnings.length) ? 2 - usableFraction : 0;
  for (const row of people) {
    row.priority = priority;
    row.isBrief = row !== people[0] && row.in_view_s < BRIEF_SECONDS;
  }
}

function getSortValue(row) {
  if (sortKey === "warnings") return row.priority;
  return row[sortKey === "presence" ? "usable_fraction" : sortKey];
}

function compareRows(first, second) {
  const [a, b] = [first, second].map(getSortValue);
  if (a === null || b === null) return (a === null) - (b === null); // unknown values are last in both directions
  return sortDirection * (typeof a === "string" ? collator.compare(a, b) : a - b);
}

function renderTable() {
  const query = filterInput.value.trim().toLowerCase();
  const matches = rows
    .filter((row) => (briefInput.checked || !row.isBrief) && `${row.recording} ${row.warnings}`.toLowerCase().includes(query))
    .sort(compareRows);
  document.querySelector("tbody").replaceChildren(...matches.slice(0, rowLimit).flatMap(renderRow));
  for (const heading of document.querySelectorAll("th")) {
    heading.ariaSort = heading.className !== sortKey ? null : sortDirection > 0 ? "ascending" : "descending";
  }
  moreButton.hidden = matches.length <= rowLimit;
  moreButton.textContent = `Show more (${rowLimit.toLocaleString()} of ${matches.length.toLocaleString()} rows)`;
}

function renderOverview() {
  const countRecordings = (selected) => new Set(selected.map((row) => row.recording)).size;
  const formatCount = (count, singular, plural) => `${count.toLocaleString()} ${count === 1 ? singular : plural}`;
  document.getElementById("overview").textContent = [
    formatCount(countRecordings(rows), "recording", "recordings"),
    formatCount(rows.filter((row) => row.person_id !== null).length, "person", "people"),
    `${formatCount(countRecordings(rows.filter((row) => row.warnings.length)), "recording", "recordings")} with warnings`,
  ].join(" · ");
}

for (const [key, { title }] of Object.entries(COLUMNS)) {
  const onclick = () => {
    sortDirection = key === sortKey ? -sortDirection : key === "warnings" ? -1 : 1;
    sortKey = key;
    renderTable();
  };
  document.querySelector("thead tr").append(createElement("th", { className: key, scope: "col" }, createElement("button", { onclick }, title)));
}
const briefCount = rows.filter((row) => row.isBrief).length;
briefInput.after(` Show ${briefCount.toLocaleString()} more in view for under ${BRIEF_SECONDS} s`);
briefInput.parentElement.hidden = !briefCount;
document.querySelector(".controls").append(renderLegend("state", categoryNames.state.keys()));
filterInput.oninput = briefInput.oninput = renderTable;
moreButton.onclick = () => {
  rowLimit += PAGE_SIZE;
  renderTable();
};
if (rows.length === 1) rows[0].isExpanded = Boolean(rows[0].timelines.state);
renderOverview();
renderTable();
