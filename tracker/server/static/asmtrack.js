// The client of `asmtrack live` and `asmtrack serve`, for browsers and Node.js. /asmtrack.d.ts documents it.
// It is one file with no imports, so that a project can copy it.

/** @import * as Api from "./asmtrack.js" */

const DEFAULT_URL = "http://127.0.0.1:8765/";
const MIN_RETRY_DELAY_MS = 100;
const MAX_RETRY_DELAY_MS = 2000;
const REPLY_TIMEOUT_MS = 20_000;
const RECORDING_CHUNK_FRAMES = 1000;
const NORMAL_CLOSE_CODES = [1000, 1001];

/** @param {Api.FeedOptions} options */
export function connect(options = {}) {
  return new FeedClient(options);
}

/** @param {Api.VideoSource | null} source @param {Api.TrackOptions} options */
export function track(source = null, options = {}) {
  checkSource(source);
  const client = new TrackingClient(options);
  client.setSource(source);
  return client;
}

/** @param {Api.ConnectOptions} options */
function resolveServerUrl({ url, token }) {
  const page = globalThis.location && new URL(location.href);
  const fallback = import.meta.url.startsWith("http") ? import.meta.url : DEFAULT_URL;
  const server = new URL(url ?? fallback, page);
  server.protocol = server.protocol.replace("ws", "http");
  token ??= server.searchParams.get("token") ?? undefined;
  if (page?.origin === server.origin) token ??= page.searchParams.get("token") ?? undefined;
  server.search = token ? `${new URLSearchParams({ token })}` : "";
  return server;
}

class Client {
  /** @type {Api.State} */ state = "connecting";
  /** @type {Api.Info | undefined} */ info;
  /** @type {Api.Result | undefined} */ latest;
  /** @type {WebSocket | undefined} */ #socket;
  /** @type {ReturnType<typeof setTimeout> | undefined} */ #retryTimer;
  /** @type {Map<number, PromiseWithResolvers<number[]>>} */ #neutralRequests = new Map();
  /** @type {Set<(value: any) => void>} */ #errorListeners = new Set();
  #events = new EventTarget();
  #retryDelay = MIN_RETRY_DELAY_MS;
  #requestCount = 0;
  #recordingCount = 0;
  #lastErrorMessage = "";
  #mode;
  #server;
  #include;
  #reconnects;

  /** @param {Api.Info["mode"]} mode @param {Api.ConnectOptions} options */
  constructor(mode, options) {
    this.#mode = mode;
    this.#server = resolveServerUrl(options);
    this.#include = options.include ?? [];
    this.#reconnects = options.reconnect ?? true;
    this.#open();
  }

  /**
   * @template {keyof Api.Events} Type
   * @param {Type} type @param {(value: Api.Events[Type]) => void} listener
   */
  on(type, listener) {
    const handleEvent = (/** @type {any} */ event) => listener(event.detail);
    this.#events.addEventListener(type, handleEvent);
    if (type === "error") this.#errorListeners.add(handleEvent);
    return () => {
      this.#events.removeEventListener(type, handleEvent);
      this.#errorListeners.delete(handleEvent);
    };
  }

  /** Yields the newest result each time, so that a slow loop never falls behind. */
  async *[Symbol.asyncIterator]() {
    let previous;
    while (this.state !== "closed") {
      if (this.latest && this.latest !== previous) yield (previous = this.latest);
      else await this.#waitForEvent("result", "state");
    }
  }

  async waitUntilOpen() {
    while (this.state !== "open") {
      if (this.state === "closed") throw new Error(this.#lastErrorMessage || "the client is closed");
      const event = await this.#waitForEvent("state", "error");
      if (event instanceof Error) throw event;
    }
  }

  /** @param {Api.OptionalOutput[]} include */
  setInclude(include) {
    this.#include = include;
    this.#sendInclude();
  }

  /** @param {number} [faceId] */
  async setNeutral(faceId) {
    await this.waitUntilOpen();
    /** @type {PromiseWithResolvers<number[]>} */
    const request = Promise.withResolvers();
    this.#neutralRequests.set(++this.#requestCount, request);
    this._sendMessage(
      JSON.stringify({ type: "set_neutral", face_id: faceId, request_id: this.#requestCount }),
    );
    return request.promise;
  }

  record() {
    /** @type {Blob[]} */ const chunks = [];
    /** @type {string[]} */ const rows = [];
    /** @type {PromiseWithResolvers<Blob>} */ const { promise, resolve } = Promise.withResolvers();
    const removeListeners = [
      this.on("result", ({ csv, faces }) => {
        if (!csv) return;
        recording.rowCount += Math.max(faces.length, 1);
        // A browser can page blobs out to disk, but not strings.
        if (rows.push(csv) === RECORDING_CHUNK_FRAMES) chunks.push(new Blob(rows.splice(0)));
      }),
      this.on("state", (state) => (state === "closed" || recording.rowCount) && recording.stop()),
    ];
    const recording = {
      rowCount: 0,
      finished: promise,
      stop: () => {
        if (removeListeners.length) {
          for (const removeListener of removeListeners.splice(0)) removeListener();
          this.#recordingCount -= 1;
          this.#sendInclude();
          resolve(new Blob([this.info?.csv_header ?? "", ...chunks, ...rows], { type: "text/csv" }));
        }
        return promise;
      },
    };
    this.#recordingCount += 1;
    this.#sendInclude();
    return recording;
  }

  close() {
    clearTimeout(this.#retryTimer);
    this.#reconnects = false;
    this._disconnect();
  }

  [Symbol.dispose]() {
    this.close();
  }

  /** @template {keyof Api.Events} Type @param {Type} type @param {Api.Events[Type]} detail */
  _emit(type, detail) {
    if (type === "error" && !this.#errorListeners.size) console.error(`asmtrack: ${detail}`);
    this.#events.dispatchEvent(new CustomEvent(type, { detail }));
  }

  /** @param {string} route */
  _buildUrl(route) {
    return new URL(route + this.#server.search, this.#server);
  }

  /** @param {string | Blob | BufferSource} message */
  _sendMessage(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(message);
  }

  /** @param {any} message */
  _handleMessage(message) {
    if (message.type === "neutral_set") {
      this.#neutralRequests.get(message.request_id)?.resolve(message.face_ids);
      this.#neutralRequests.delete(message.request_id);
    } else if (message.type === "error") {
      const request = this.#neutralRequests.get(message.request_id);
      this.#neutralRequests.delete(message.request_id);
      if (request) request.reject(new Error(message.error));
      else this._emit("error", new Error(message.error));
    } else if (message.faces) {
      this.#retryDelay = MIN_RETRY_DELAY_MS;
      this.#lastErrorMessage = "";
      this.#setLatest(message);
    }
  }

  /** Drop the connection and schedule the next attempt. `errorMessage` is reported once per outage. */
  _disconnect(errorMessage = "") {
    if (this.state === "closed") return;
    if (this.#socket) {
      this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
      this.#socket = undefined;
    }
    for (const { reject } of this.#neutralRequests.values()) reject(new Error("the connection was closed"));
    this.#neutralRequests.clear();
    if (this.#reconnects) {
      this.#retryTimer = setTimeout(() => this.#open(), this.#retryDelay);
      this.#retryDelay = Math.min(2 * this.#retryDelay, MAX_RETRY_DELAY_MS);
    }
    const isRepeated = errorMessage === this.#lastErrorMessage;
    this.#lastErrorMessage = errorMessage;
    this.#setState(!this.#reconnects ? "closed" : this.info ? "reconnecting" : "connecting");
    this.#setLatest(undefined);
    if (errorMessage && (!isRepeated || this.#errorListeners.size))
      this._emit("error", new Error(errorMessage));
  }

  async #open() {
    let info;
    try {
      info = await this.#fetchInfo();
    } catch (error) {
      return this._disconnect(/** @type {Error} */ (error).message);
    }
    if (this.state === "closed") return;
    const url = this._buildUrl(this.#mode === "live" ? "feed" : "track");
    const include = this.#listIncludes().join();
    if (include) url.searchParams.set("include", include);
    const socket = (this.#socket = new WebSocket(url));
    socket.onopen = () => {
      this.info = info;
      this.#setState("open");
      if (include !== this.#listIncludes().join()) this.#sendInclude();
    };
    socket.onmessage = ({ data }) => this._handleMessage(JSON.parse(data));
    socket.onclose = ({ code, reason }) => {
      this._disconnect(
        NORMAL_CLOSE_CODES.includes(code) ? "" : reason || `the connection was lost (code ${code})`,
      );
    };
  }

  /** Unlike a WebSocket handshake, this request exposes the reason for a rejection. */
  async #fetchInfo() {
    const signal = AbortSignal.timeout(REPLY_TIMEOUT_MS);
    const response = await fetch(this._buildUrl("info"), { signal }).catch(() => {
      throw new Error(
        `cannot reach ${this.#server.origin}: start \`asmtrack ${this.#mode}\`, or see its terminal`,
      );
    });
    if (!response.ok) throw new Error(await response.text());
    /** @type {Api.Info} */
    const info = await response.json();
    if (info.mode === this.#mode) return info;
    throw new Error(
      `the server runs \`asmtrack ${info.mode}\`: call ${info.mode === "live" ? "connect" : "track"}()`,
    );
  }

  #listIncludes() {
    return this.#recordingCount ? [...this.#include, "csv"] : this.#include;
  }

  #sendInclude() {
    if (this.state !== "open") return;
    this._sendMessage(JSON.stringify({ type: "set_include", include: this.#listIncludes() }));
  }

  /** @param {Api.State} state */
  #setState(state) {
    if (state !== this.state) this._emit("state", (this.state = state));
  }

  /** @param {Api.Result | undefined} result */
  #setLatest(result) {
    const previousFaces = this.latest?.faces ?? [];
    const faces = result?.faces ?? [];
    this.latest = result;
    for (const face of previousFaces)
      if (!faces.some(({ id }) => id === face.id)) this._emit("faceleave", face);
    for (const face of faces)
      if (!previousFaces.some(({ id }) => id === face.id)) this._emit("faceenter", face);
    if (result) this._emit("result", result);
    for (const face of faces) for (const event of face.events) this._emit(event.type, { ...event, face });
  }

  /** @param {(keyof Api.Events)[]} types */
  async #waitForEvent(...types) {
    const { promise, resolve } = Promise.withResolvers();
    const removeListeners = types.map((type) => this.on(type, resolve));
    const value = await promise;
    for (const removeListener of removeListeners) removeListener();
    return value;
  }
}

class FeedClient extends Client {
  /** @type {WebSocket | undefined} */ #videoSocket;

  /** @param {Api.FeedOptions} options */
  constructor(options) {
    super("live", options);
    const { video } = options;
    if (!video) return;
    this.on("state", (state) => {
      this.#videoSocket?.close();
      this.#videoSocket = state === "open" ? this.#openVideo(video === true ? () => ({}) : video) : undefined;
    });
  }

  /** @param {() => Api.ImageOptions} getOptions */
  #openVideo(getOptions) {
    const socket = new WebSocket(this._buildUrl("video"));
    const requestImage = () => {
      if (socket.readyState !== WebSocket.OPEN) return;
      const frameSide = this.latest ? Math.max(this.latest.width, this.latest.height) : Infinity;
      const { size = 960, include = [] } = getOptions();
      socket.send(JSON.stringify({ size: Math.round(Math.min(size, frameSide)), layers: [], include }));
    };
    /** @type {Api.Result} */ let result;
    socket.onopen = requestImage;
    socket.onclose = ({ code, reason }) => {
      if (socket === this.#videoSocket) this._disconnect(NORMAL_CLOSE_CODES.includes(code) ? "" : reason);
    };
    socket.onmessage = async ({ data }) => {
      if (typeof data === "string") return void (result = JSON.parse(data));
      const image = await createImageBitmap(data);
      if (socket === this.#videoSocket) this._emit("image", { image, result });
      image.close();
      requestAnimationFrame(requestImage); // never runs in a hidden tab, for which nothing is then encoded
    };
    return socket;
  }
}

class TrackingClient extends Client {
  latency = 0;
  /** @type {Map<number, PromiseWithResolvers<Api.Result | null> & { sendTime: number }>} */
  #inFlight = new Map();
  /** @type {AbortController | undefined} */ #capture;
  /** @type {ReturnType<typeof setTimeout> | undefined} */ #replyTimer;
  /** @type {number | undefined} */ #startTime;
  #sentCount = 0;
  #options;

  /** @param {Api.TrackOptions} options */
  constructor(options) {
    super("serve", options);
    this.#options = options;
    this.on("state", (state) => {
      for (const { reject } of this.#inFlight.values()) reject(new Error("the connection was closed"));
      this.#inFlight.clear();
      this.#restartReplyTimer();
      this.#sentCount = 0;
      this.#startTime = undefined;
      if (state === "closed") this.setSource(null);
    });
  }

  /** @param {Blob | BufferSource} image @param {number} [timestamp] */
  async send(image, timestamp) {
    if (!(image instanceof Blob || image instanceof ArrayBuffer || ArrayBuffer.isView(image))) {
      throw new TypeError(`image must be a Blob or the bytes of a JPEG or PNG, got ${typeof image}`);
    }
    if (timestamp !== undefined && !Number.isFinite(timestamp)) {
      throw new TypeError(`timestamp must be a finite number of seconds, got ${timestamp}`);
    }
    if (this.state !== "open") await this.waitUntilOpen();
    /** @type {PromiseWithResolvers<Api.Result | null>} */
    const request = Promise.withResolvers();
    this.#inFlight.set(++this.#sentCount, { ...request, sendTime: performance.now() });
    if (this.#inFlight.size === 1) this.#restartReplyTimer();
    if (timestamp !== undefined) this._sendMessage(JSON.stringify({ timestamp }));
    this._sendMessage(image);
    return request.promise;
  }

  /** @param {Api.VideoSource | null} source */
  setSource(source) {
    checkSource(source);
    this.#capture?.abort();
    if (!source || this.state === "closed") return;
    this.#capture = new AbortController();
    this.#sendFrames(source, this.#capture.signal).catch((error) => this._emit("error", error));
  }

  /** @param {any} message */
  _handleMessage(message) {
    const request = this.#inFlight.get(message.frame);
    if (!request) return super._handleMessage(message);
    this.#inFlight.delete(message.frame);
    for (const [frame, { resolve }] of this.#inFlight) {
      if (frame > message.frame) break;
      this.#inFlight.delete(frame);
      resolve(null);
    }
    this.#restartReplyTimer();
    if (message.dropped) this._emit("drop", message.dropped);
    if (message.type === "error") return request.reject(new Error(message.error));
    this.latency = (performance.now() - request.sendTime) / 1000;
    request.resolve(message);
    super._handleMessage(message);
  }

  /** A connection that lost its network stays open for minutes. */
  #restartReplyTimer() {
    clearTimeout(this.#replyTimer);
    if (!this.#inFlight.size) return;
    this.#replyTimer = setTimeout(
      () => this._disconnect(`no reply in ${REPLY_TIMEOUT_MS} ms`),
      REPLY_TIMEOUT_MS,
    );
  }

  /** @param {Api.VideoSource} source @param {AbortSignal} signal */
  async #sendFrames(source, signal) {
    const { maxSide = 960, quality = 0.85, maxInFlight = 2 } = this.#options;
    const canvas = document.createElement("canvas");
    const context = getContext(canvas, { alpha: false, willReadFrequently: true });
    for await (const { image, width, height } of readFrames(source, signal)) {
      if (this.state !== "open" || this.#inFlight.size >= maxInFlight) continue;
      const now = performance.now();
      const scale = Math.min(1, maxSide / Math.max(width, height));
      resizeCanvas(canvas, width * scale, height * scale);
      context.drawImage(image, 0, 0, canvas.width, canvas.height);
      // Chromium runs toBlob in idle time, which a busy page withholds for up to a second.
      const jpeg = Uint8Array.fromBase64(canvas.toDataURL("image/jpeg", quality).split(",")[1]);
      this.send(jpeg, (now - (this.#startTime ??= now)) / 1000).catch((error) => {
        if (this.state === "open") this._emit("error", error);
      });
    }
  }
}

/** @param {any} source */
function checkSource(source) {
  if (source !== null && !source.getVideoTracks?.().length && !source.requestVideoFrameCallback) {
    throw new TypeError(`source must be a <video> or a MediaStream with a video track, got ${source}`);
  }
}

/**
 * Yield each new frame until `signal` aborts. A frame is valid until the next is requested.
 * @param {Api.VideoSource} source @param {AbortSignal} signal
 * @returns {AsyncGenerator<{ image: CanvasImageSource, width: number, height: number }>}
 */
async function* readFrames(source, signal) {
  const { MediaStreamTrackProcessor } = /** @type {any} */ (globalThis);
  if (source instanceof MediaStream && MediaStreamTrackProcessor) {
    // Unlike a video element, this continues while the tab is hidden.
    const reader = new MediaStreamTrackProcessor({ track: source.getVideoTracks()[0] }).readable.getReader();
    signal.addEventListener("abort", () => reader.cancel());
    for (let frame; (frame = (await reader.read()).value); frame.close()) {
      yield { image: frame, width: frame.displayWidth, height: frame.displayHeight };
    }
    return;
  }
  const video = source instanceof MediaStream ? document.createElement("video") : source;
  if (video !== source)
    await Object.assign(video, { srcObject: source, muted: true, playsInline: true }).play();
  while (!signal.aborted) {
    await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
    if (!signal.aborted) yield { image: video, width: video.videoWidth, height: video.videoHeight };
  }
  if (video !== source) video.srcObject = null;
}

// Overlay

const FACE_COLORS = ["#46ffbe", "#ffc850", "#e696ff", "#5acdff", "#ff826e", "#e6fa5a"];
/** @type {[Api.Point3D, string][]} */
const POSE_AXES = [
  [[1, 0, 0], "#ff5050"],
  [[0, 1, 0], "#5ae65a"],
  [[0, 0, -1], "#3ca0ff"],
];
const NOSE_TIP_INDEX = 30;
const MIN_POINT_CONFIDENCE = 0.5;

/** @param {Pick<Api.Face, "person_id">} face */
export function getFaceColor(face) {
  return FACE_COLORS[face.person_id % FACE_COLORS.length];
}

/**
 * @param {Api.Point3D} vector @param {Pick<Api.Pose, "pitch" | "yaw" | "roll">} pose
 * @returns {Api.Point3D}
 */
export function rotateByPose([x, y, z], { pitch, yaw, roll }) {
  const { sin, cos } = Math;
  [x, y] = [cos(roll) * x - sin(roll) * y, sin(roll) * x + cos(roll) * y];
  [x, z] = [cos(yaw) * x + sin(yaw) * z, cos(yaw) * z - sin(yaw) * x];
  return [x, cos(pitch) * y - sin(pitch) * z, sin(pitch) * y + cos(pitch) * z];
}

/**
 * @param {HTMLCanvasElement} canvas @param {Api.Result} result
 * @param {Pick<Api.Client, "info">} [client] @param {Api.OverlayOptions} options
 */
export function drawOverlay(
  canvas,
  result,
  client,
  { layers = ["points", "parts", "pupils"], mirrored } = {},
) {
  const context = getContext(canvas);
  const { clientWidth, clientHeight } = canvas;
  if (clientWidth) resizeCanvas(canvas, clientWidth * devicePixelRatio, clientHeight * devicePixelRatio);
  if (canvas.clientWidth !== clientWidth) {
    // With no CSS size, the layout size follows the pixel size and would grow on every call.
    Object.assign(canvas.style, { width: `${clientWidth}px`, height: `${clientHeight}px` });
  }
  const scale = Math.min(canvas.width / result.width, canvas.height / result.height);
  /** @type {(point: number[]) => [number, number]} */
  const toCanvas = ([x, y]) => [
    canvas.width / 2 + (mirrored ? -scale : scale) * (x + 0.5 - result.width / 2),
    canvas.height / 2 + scale * (y + 0.5 - result.height / 2),
  ];
  /** @type {(lines: number[][][], color: string, width: number) => void} */
  const strokeLines = (lines, color, width) => {
    context.beginPath();
    for (const line of lines) {
      context.moveTo(...toCanvas(line[0]));
      for (const point of line) context.lineTo(...toCanvas(point));
    }
    Object.assign(context, {
      strokeStyle: color,
      lineWidth: width,
      lineJoin: "round",
      lineCap: "round",
    }).stroke();
  };
  /** @type {(points: number[][], color: string, radius: number) => void} */
  const fillDots = (points, color, radius) => {
    context.beginPath();
    for (const [x, y] of points.map(toCanvas)) {
      context.moveTo(x, y);
      context.arc(x, y, radius, 0, 2 * Math.PI);
    }
    Object.assign(context, { fillStyle: color }).fill();
  };

  context.clearRect(0, 0, canvas.width, canvas.height);
  for (const face of result.faces) {
    const { points, point_confidence: confidences, pupils, pose, gaze, mesh } = face;
    const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
    const size = Math.max(Math.max(...xs) - Math.min(...xs), Math.max(...ys) - Math.min(...ys));
    const unit = Math.min(Math.max((size * scale) / 220, 0.7), 2.5 * devicePixelRatio);
    const color = getFaceColor(face);
    /**
     * Project a direction in the camera's axes, at the head's position.
     * @type {(start: number[], direction: number[]) => number[][]}
     */
    const projectRay = ([x, y], [dx, dy, dz]) => {
      const [slopeX, slopeY] = pose ? [pose.x / pose.z, pose.y / pose.z] : [0, 0];
      return [
        [x, y],
        [x + 0.4 * size * (dx - slopeX * dz), y + 0.4 * size * (dy - slopeY * dz)],
      ];
    };
    if (layers.includes("mesh") && mesh && client?.info) {
      strokeLines(
        client.info.triangles.map(([a, b, c]) => [mesh[a], mesh[b], mesh[c], mesh[a]]),
        "#fff6",
        unit / 2,
      );
    }
    if (layers.includes("parts") && client?.info) {
      const outlines = client.info.parts.map(({ indices, closed }) =>
        closed ? [...indices, indices[0]] : indices,
      );
      strokeLines(
        outlines.map((indices) => indices.map((index) => points[index])),
        color,
        1.2 * unit,
      );
    }
    if (layers.includes("points")) {
      fillDots(
        points.filter((_, index) => confidences[index] >= MIN_POINT_CONFIDENCE),
        "#fff",
        1.3 * unit,
      );
      fillDots(
        points.filter((_, index) => confidences[index] < MIN_POINT_CONFIDENCE),
        "#ff5a3c",
        1.3 * unit,
      );
    }
    for (const [eye, [x, y]] of (pupils ?? []).entries()) {
      if (x === null || y === null) continue;
      const values = /** @type {Record<string, number | null>} */ (gaze);
      const direction = ["x", "y", "z"].map((axis) => values[`gaze_${eye}_${axis}`] ?? NaN);
      if (layers.includes("gaze")) strokeLines([projectRay([x, y], direction)], "#ff78d2", 1.6 * unit);
      if (layers.includes("pupils")) fillDots([[x, y]], "#ffe63c", 1.8 * unit);
    }
    if (layers.includes("pose") && pose) {
      for (const [axis, axisColor] of POSE_AXES) {
        strokeLines([projectRay(points[NOSE_TIP_INDEX], rotateByPose(axis, pose))], axisColor, 2 * unit);
      }
    }
    if (layers.includes("id")) {
      const [x, y] = toCanvas([(Math.min(...xs) + Math.max(...xs)) / 2, Math.min(...ys) - 0.4 * size]);
      const fontSize = 13 * devicePixelRatio;
      const style = { fillStyle: color, strokeStyle: "#000a", lineWidth: fontSize / 4, textAlign: "center" };
      Object.assign(context, style, { font: `600 ${fontSize}px system-ui, sans-serif` });
      const label = `Person ${face.person_id}`;
      context.strokeText(label, x, Math.max(y, fontSize));
      context.fillText(label, x, Math.max(y, fontSize));
    }
  }
}

/** @param {HTMLCanvasElement} canvas @param {CanvasRenderingContext2DSettings} [settings] */
function getContext(canvas, settings) {
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", settings));
}

/**
 * Assigning a size reallocates the canvas, even if the size is unchanged.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
function resizeCanvas(canvas, width, height) {
  [width, height] = [Math.round(width), Math.round(height)];
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
}
