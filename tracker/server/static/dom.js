// DOM helpers. Updates never replace an element, since that would drop keyboard focus.

/** @param {string} id @returns {any} */
export function getElement(id) {
  return document.getElementById(id);
}

/** @param {Element} element @param {string} text */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent @param {Tag} tag @param {object} properties
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function appendElement(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/** @param {Element} parent @param {string} name @param {string} value @param {string} text */
export function appendRadio(parent, name, value, text) {
  return appendElement(appendElement(parent, "label", { textContent: text }), "input", {
    type: "radio",
    name,
    value,
  });
}

/**
 * Size a canvas to its layout box, clear it, and return a context in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function prepareCanvas(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const [pixelWidth, pixelHeight] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== pixelWidth || canvas.height !== pixelHeight) {
    Object.assign(canvas, { width: pixelWidth, height: pixelHeight });
  }
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
