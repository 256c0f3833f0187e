// The page of `asmtrack live` and `asmtrack serve`. They differ only in where the video comes from.

/** @import { Client, Info, Layer, Result } from "./asmtrack.js" */
import { connect, drawOverlay, track } from "./asmtrack.js";
import { Avatar } from "./avatar.js";
import { Camera } from "./camera.js";
import { appendRadio, getElement, setText } from "./dom.js";
import { drawGauges } from "./gauges.js";
import { HISTORY_SECONDS, People } from "./people.js";
import { Plots } from "./plots.js";
import { bindRecordButton } from "./recorder.js";

const IDLE_TIMEOUT_MS = 1500;
const MESSAGE_TIMEOUT_MS = 4000;
const PLOT_INTERVAL_MS = 100; // the plots cost more to draw than the rest of the page
const MAX_OVERLAY_DELAY_SECONDS = 0.25; // a later overlay no longer matches the camera's preview
const RATE_WINDOW_FRAMES = 30;
const MAX_VIDEO_SIDE = 800;
const CODE_TAB = "code";
const STATE_LABELS = {
  connecting: "Connecting",
  live: "Live",
  idle: "No frames",
  reconnecting: "Reconnecting",
};

const mode = document.body.dataset.mode;
const mirror = getElement("mirror");
const people = new People(getElement("people"), requestDraw);
const avatar = new Avatar(getElement("avatar"), requestDraw);
/** @type {Plots | undefined} */ let plots;
/** @type {Result | undefined} The result of the frame on screen. */ let overlayResult;
/** @type {keyof typeof STATE_LABELS} */ let state = "connecting";
/** @type {number[]} */ let timestamps = [];
/** @type {string | undefined} */ let sourceName;
let groupsJson = "";
let errorMessage = "";
let idleTimer = 0;
let messageTimer = 0;
let animationFrame = 0;
let plotTimer = 0;
let isGeometryStale = false;
let isNeutralPending = false;

const client = mode === "serve" ? startCamera() : startFeed();

function startCamera() {
  const tracker = track(null, { include: ["mesh", "measurements"] });
  getElement("video").hidden = true;
  getElement("preview").hidden = false;
  tracker.on("result", (result) => {
    getElement("overlay").classList.toggle("delayed", tracker.latency > MAX_OVERLAY_DELAY_SECONDS);
    showResult(result);
  });
  new Camera((stream) => {
    getElement("preview").srcObject = stream;
    tracker.setSource(stream);
    if (stream) mirror.checked = stream.getVideoTracks()[0].getSettings().facingMode !== "environment";
    requestDraw();
  });
  return tracker;
}

/** @returns {Client} */
function startFeed() {
  const canvas = getElement("video");
  const getSide = () => {
    // For a small frame, scaling costs the server more than it saves.
    const frameSide = Math.max(client.latest?.width ?? 0, client.latest?.height ?? 0);
    if (frameSide && frameSide <= MAX_VIDEO_SIDE) return frameSide;
    const scale = Math.min(canvas.clientWidth / canvas.width, canvas.clientHeight / canvas.height);
    return Math.min(Math.max(canvas.width, canvas.height) * scale * devicePixelRatio, MAX_VIDEO_SIDE);
  };
  const feed = connect({ include: ["measurements"], video: () => ({ size: getSide(), include: ["mesh"] }) });
  feed.on("image", ({ image, result }) => {
    const { width, height } = image;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    canvas.getContext("2d", { alpha: false }).drawImage(image, 0, 0);
    canvas.dataset.frame = result.frame;
    showResult(result);
  });
  return feed;
}

/** @param {Info} info */
function applyInfo(info) {
  if (mode === "live" && info.source !== sourceName) mirror.checked = info.mirrored;
  setText(getElement("source"), (sourceName = info.source));
  document.body.classList.toggle("points-only", !info.signals.length);
  getElement("neutral").hidden = !info.signals.length;
  people.reset();
  timestamps = [];
  const output = info.signals.length ? "expression.jawOpen" : "points";
  setText(
    getElement("code"),
    [
      `import { ${mode === "serve" ? "track" : "connect"} } from "${new URL(`asmtrack.js${location.search && "?token=TOKEN"}`, location.href)}";`,
      `const client = ${mode === "serve" ? "track(await navigator.mediaDevices.getUserMedia({ video: true }))" : "connect()"};`,
      `client.on("result", ({ faces }) => console.log(faces[0]?.${output}));`,
    ].join("\n"),
  );
  if (groupsJson === (groupsJson = JSON.stringify(info.groups))) return;
  const tabs = getElement("groups");
  tabs.replaceChildren();
  for (const [key, { label }] of Object.entries(info.groups)) appendRadio(tabs, "group", key, label);
  appendRadio(tabs, "group", CODE_TAB, "Use in your page");
  tabs.querySelector("input").click();
}

/** @param {string} key */
function showGroup(key) {
  const group = client.info?.groups[key];
  getElement("plots").hidden = !group;
  getElement("code").hidden = Boolean(group);
  plots = group && new Plots(getElement("plots"), key, group);
  const description = group
    ? `${group.description} Unit: ${group.unit}. Plots show the last ${HISTORY_SECONDS} seconds; L and R are the person's own sides.`
    : "Paste this into a module script of any page on localhost. The types are at /asmtrack.d.ts.";
  setText(getElement("group-description"), description);
  drawPlots();
}

/** @param {typeof state} nextState */
function setState(nextState) {
  state = nextState;
  clearTimeout(idleTimer);
  if (state === "live") idleTimer = setTimeout(setState, IDLE_TIMEOUT_MS, "idle");
  requestStatusDraw();
}

/** @param {Result | undefined} result */
function showResult(result) {
  overlayResult = result;
  requestDraw();
}

function requestDraw() {
  isGeometryStale = true;
  requestStatusDraw();
}

function requestStatusDraw() {
  animationFrame ||= requestAnimationFrame(() => {
    animationFrame = 0;
    if (isGeometryStale) drawGeometry();
    drawStatus();
    plotTimer ||= setTimeout(drawPlots, PLOT_INTERVAL_MS);
  });
}

function drawPlots() {
  plotTimer = 0;
  plots?.draw(people.selected, timestamps.at(-1) ?? 0);
}

function drawGeometry() {
  isGeometryStale = false;
  document.body.classList.toggle("mirrored", mirror.checked);
  if (overlayResult) {
    const inputs = /** @type {NodeListOf<HTMLInputElement>} */ (
      document.querySelectorAll("[name=layer]:checked")
    );
    const layers = [...inputs].map(({ value }) => /** @type {Layer} */ (value));
    drawOverlay(getElement("overlay"), overlayResult, client, { layers, mirrored: mirror.checked });
  }
  const face = overlayResult?.faces.find((face) => face.person_id === people.selected?.id);
  avatar.draw(face, client.info?.triangles ?? [], mirror.checked);
}

function drawStatus() {
  const person = people.selected;
  const result = client.latest;
  drawGauges(person?.face, mirror.checked);
  const lastBlink = person?.blinkCount ? `, the last ${Math.round(1000 * person.lastBlinkDuration)} ms` : "";
  setText(getElement("blinks"), person ? `${person.blinkCount}${lastBlink}` : "");
  const rate = (timestamps.length - 1) / (timestamps[timestamps.length - 1] - timestamps[0]);
  const stats =
    result && state === "live" && rate > 0
      ? `${result.width} × ${result.height} · ${rate.toFixed(0)} fps`
      : "";
  setText(getElement("stats"), stats);
  if (document.body.dataset.state !== state) document.body.dataset.state = state;
  setText(getElement("state"), STATE_LABELS[state]);
  setText(getElement("notice"), getNotice());
  // The `disabled` attribute would drop keyboard focus.
  getElement("neutral").ariaDisabled = `${!canSetNeutral()}`;
}

function getNotice() {
  if (state === "idle")
    return errorMessage || (mode === "serve" ? "Waiting for the camera" : "Waiting for the source");
  if (state !== "live")
    return errorMessage || (state === "reconnecting" ? `asmtrack ${mode} has stopped` : "");
  if (!client.latest?.faces.length) return "No face in view";
  return people.selected?.face ? "" : `Person ${people.selected?.id} is out of view`;
}

function canSetNeutral() {
  return state === "live" && Boolean(people.selected?.face) && !isNeutralPending;
}

async function setNeutral() {
  const person = people.selected;
  if (!person?.face || !canSetNeutral()) return;
  const message = getElement("message");
  isNeutralPending = true;
  clearTimeout(messageTimer);
  setText(message, "Setting the neutral face…");
  try {
    const faceIds = await client.setNeutral(person.face.id);
    setText(
      message,
      faceIds.length ? `Neutral set for person ${person.id}` : `Not set: person ${person.id} left the view`,
    );
  } catch (error) {
    setText(message, `Not set: ${/** @type {Error} */ (error).message}`);
  }
  isNeutralPending = false;
  messageTimer = setTimeout(setText, MESSAGE_TIMEOUT_MS, message, "");
  requestDraw();
}

client.on("state", (clientState) => {
  errorMessage = "";
  showResult(undefined);
  if (clientState === "open" && client.info) applyInfo(client.info);
  setState(clientState === "open" ? "idle" : "reconnecting");
});
client.on("error", ({ message }) => {
  errorMessage = message;
  requestDraw();
});
client.on("result", (result) => {
  errorMessage = "";
  people.update(result);
  timestamps = [...timestamps.slice(1 - RATE_WINDOW_FRAMES), result.timestamp];
  setState("live");
});
getElement("groups").onchange = (/** @type {any} */ { target }) => showGroup(target.value);
getElement("neutral").onclick = setNeutral;
getElement("layers").onchange = window.onresize = requestDraw;
addEventListener("scroll", requestStatusDraw, { capture: true }); // only visible plots are drawn
bindRecordButton(client);
