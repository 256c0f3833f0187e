// Head pose and gaze as bars that point the way that the head moves on screen.

/** @import { Face } from "./asmtrack.js" */
import { getElement, setText } from "./dom.js";

const FULL_SCALE_DEGREES = 60;

/** @param {Face | undefined} face @param {boolean} mirrored */
export function drawGauges(face, mirrored) {
  const { pose, gaze } = face ?? {};
  const horizontalSign = mirrored ? -1 : 1;
  setText(getElement("distance"), pose ? `about ${Math.round(pose.z / 10)} cm away` : "");
  // Positive yaw turns the nose to the image's left; positive roll and gaze_angle_x point to its right.
  drawGauge("yaw", pose?.yaw, -horizontalSign, ["left", "right"]);
  drawGauge("pitch", pose?.pitch, 1, ["up", "down"]);
  drawGauge("roll", pose?.roll, horizontalSign, ["left", "right"]);
  drawGauge("gaze_angle_x", gaze?.gaze_angle_x, horizontalSign, ["left", "right"]);
  drawGauge("gaze_angle_y", gaze?.gaze_angle_y, 1, ["up", "down"]);
}

/** @param {string} id @param {number | null | undefined} radians @param {number} sign @param {string[]} directions */
function drawGauge(id, radians, sign, directions) {
  const output = getElement(id);
  const degrees = (sign * (radians ?? 0) * 180) / Math.PI;
  const magnitude = Math.round(Math.abs(degrees));
  const direction = magnitude ? ` ${directions[Number(degrees > 0)]}` : "";
  setText(output, radians == null ? "–" : `${magnitude}°${direction}`);
  const fraction = Math.max(-1, Math.min(1, degrees / FULL_SCALE_DEGREES));
  output.parentElement.querySelector("i").style.scale = `${fraction} 1`;
}
