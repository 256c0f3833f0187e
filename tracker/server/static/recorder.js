// The Record button. A recording is downloaded when it is stopped or the connection is lost.

/** @import { Client, Recording } from "./asmtrack.js" */
import { getElement, setText } from "./dom.js";

/** @param {Client} client */
export function bindRecordButton(client) {
  const button = getElement("record");
  const link = getElement("download");
  /** @type {Recording | undefined} */
  let recording;
  const updateButton = () => {
    setText(button, recording ? `Stop (${recording.rowCount.toLocaleString("en")} rows)` : "Record CSV");
    button.classList.toggle("recording", Boolean(recording));
  };
  client.on("result", updateButton);
  addEventListener("beforeunload", (event) => recording && event.preventDefault());
  button.onclick = async () => {
    if (recording) return recording.stop();
    const started = (recording = client.record());
    const name = `asmtrack-${new Date().toLocaleString("sv").replaceAll(/[ :]/g, "-")}.csv`;
    updateButton();
    const blob = await started.finished;
    recording = undefined;
    updateButton();
    if (!started.rowCount) return;
    // The link stays, in case the browser blocks the download.
    URL.revokeObjectURL(link.href);
    Object.assign(link, {
      href: URL.createObjectURL(blob),
      download: name,
      textContent: name,
      hidden: false,
    }).click();
  };
}
