// The browser's camera: the picker, and the reason when no stream can be opened.

import { appendElement, getElement, setText } from "./dom.js";

/** Title and advice, by the name of getUserMedia's error. @type {Record<string, [string, string]>} */
const ERROR_TEXTS = {
  NotAllowedError: [
    "Camera permission was denied",
    "Allow the camera for this site, with the icon beside the address, and for this browser in the system's privacy settings.",
  ],
  NotFoundError: ["No camera was found", "Connect a camera, then try again."],
  NotReadableError: [
    "The camera cannot be read",
    "Close any other program that uses it, or pick another camera.",
  ],
  OverconstrainedError: ["That camera is not available", "Reconnect it, or pick another camera."],
  TrackEnded: ["The camera stopped", "It was unplugged, or its permission was withdrawn."],
  InsecureContext: [
    "The camera needs HTTPS",
    "Browsers give it only to pages on localhost or HTTPS. Start asmtrack serve with --tls, and open the URL that it prints.",
  ],
};

export class Camera {
  /** @type {MediaStream | undefined} */ #stream;
  /** @type {HTMLSelectElement} */ #picker = getElement("camera");
  #requestCount = 0;
  #onStream;

  /** @param {(stream: MediaStream | null) => void} onStream */
  constructor(onStream) {
    this.#onStream = onStream;
    this.#picker.onchange = getElement("camera-retry").onclick = () => this.#open(this.#picker.value);
    navigator.mediaDevices?.addEventListener("devicechange", () => this.#listDevices());
    this.#open("");
  }

  /** @param {string} deviceId */
  async #open(deviceId) {
    if (!navigator.mediaDevices) return this.#showError("InsecureContext");
    const requestNumber = ++this.#requestCount;
    stopStream(this.#stream); // a phone opens one camera at a time
    this.#onStream(null);
    const device = deviceId ? { deviceId: { exact: deviceId } } : { facingMode: "user" };
    try {
      const video = { width: 640, height: 480, frameRate: 30, ...device };
      const stream = await navigator.mediaDevices.getUserMedia({ video });
      if (requestNumber !== this.#requestCount) return stopStream(stream);
      this.#stream = stream;
      stream.getVideoTracks()[0].onended = () => this.#showError("TrackEnded");
      getElement("camera-error").hidden = true;
      this.#onStream(stream);
    } catch (error) {
      if (requestNumber !== this.#requestCount) return;
      this.#showError(/** @type {Error} */ (error).name, `${error}`);
    }
    await this.#listDevices();
  }

  /** Ids and labels are empty until permission is given. */
  async #listDevices() {
    const devices = await navigator.mediaDevices.enumerateDevices();
    const cameras = devices.filter(({ kind, deviceId }) => kind === "videoinput" && deviceId);
    const activeId = this.#stream?.active
      ? this.#stream.getVideoTracks()[0].getSettings().deviceId
      : this.#picker.value;
    this.#picker.replaceChildren();
    for (const [index, { deviceId, label }] of cameras.entries()) {
      const text = label || `Camera ${index + 1}`;
      appendElement(this.#picker, "option", { value: deviceId, text, selected: deviceId === activeId });
    }
    this.#picker.hidden = !cameras.length;
  }

  /** @param {string} name */
  #showError(name, detail = "") {
    const [title, advice] = ERROR_TEXTS[name] ?? ["The camera cannot be opened", detail];
    setText(getElement("camera-error-title"), title);
    setText(getElement("camera-error-advice"), advice);
    getElement("camera-error").hidden = false;
  }
}

/** @param {MediaStream | undefined} stream */
function stopStream(stream) {
  for (const track of stream?.getTracks() ?? []) track.stop();
}
