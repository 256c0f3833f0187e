// Scrolling plots of one output group. Outputs with the same label, a left and a right one, share a plot.

/** @import { OutputGroup } from "./asmtrack.js" */
/** @import { Person } from "./people.js" */
import { appendElement, prepareCanvas, setText } from "./dom.js";
import { HISTORY_SECONDS } from "./people.js";

export class Plots {
  /** @type {{ canvas: HTMLCanvasElement, series: { name: string, readout: HTMLElement, color: string }[] }[]} */
  #plots = [];
  #container;
  #key;
  #group;

  /** @param {HTMLElement} container @param {string} key The group's key in a face. @param {OutputGroup} group */
  constructor(container, key, group) {
    this.#container = container;
    this.#key = key;
    this.#group = group;
    container.replaceChildren();
    for (const [label, outputs] of Map.groupBy(group.outputs, (output) => output.label)) {
      const names = outputs.map(({ name }) => name).sort();
      const plot = appendElement(container, "div", { className: "plot", title: names.join(", ") });
      const heading = appendElement(plot, "h3");
      appendElement(heading, "span", { textContent: label });
      const series = names.map((name, index) => {
        const className = names.length === 1 ? "single" : ["left", "right"][index];
        const readout = appendElement(heading, "span", { id: name, className });
        return { name, readout, color: getComputedStyle(readout).color };
      });
      appendElement(plot, "p", { className: "description", textContent: outputs[0].description });
      this.#plots.push({ canvas: appendElement(plot, "canvas"), series });
    }
  }

  /** @param {Person | undefined} person @param {number} now */
  draw(person, now) {
    const { maximum, unit } = this.#group;
    // Reading every box before any write forces only one layout.
    const boxes = this.#plots.map(({ canvas }) => canvas.getBoundingClientRect());
    const scroller = this.#container.getBoundingClientRect();
    for (const [index, { canvas, series }] of this.#plots.entries()) {
      for (const { name, readout } of series) {
        const value = this.#getValue(person?.face, name);
        const suffix = !maximum && readout === series.at(-1)?.readout ? ` ${unit}` : "";
        setText(readout, value === null ? "–" : value.toFixed(maximum ? 2 : 1) + suffix);
      }
      const { width, height, top, bottom } = boxes[index];
      if (bottom < Math.max(scroller.top, 0) || top > Math.min(scroller.bottom, innerHeight)) continue;
      const context = prepareCanvas(canvas, width, height);
      const segments = series.map(({ name }) => this.#getSegments(person, name));
      const values = maximum ? [] : segments.flat(2).map(([, value]) => value);
      const [low, high] = maximum ? [0, maximum] : [Math.min(...values) - 2, Math.max(...values) + 2];
      const toX = (/** @type {number} */ time) => width * (1 + (time - now) / HISTORY_SECONDS);
      Object.assign(context, { lineWidth: 1.5, lineJoin: "bevel" });
      for (const [seriesIndex, { color }] of series.entries()) {
        context.strokeStyle = context.fillStyle = color;
        for (const segment of segments[seriesIndex]) {
          context.beginPath();
          // Omitting the vertices inside flat runs shortens most paths several times.
          const ys = segment.map(
            ([, value]) => Math.round(6 + ((high - value) / (high - low)) * 2 * (height - 7)) / 2,
          );
          for (const [position, y] of ys.entries()) {
            if (y !== ys[position - 1] || y !== ys[position + 1])
              context.lineTo(toX(segment[position][0]), y);
          }
          context.globalAlpha = 1;
          context.stroke();
          context.lineTo(toX(segment[segment.length - 1][0]), height);
          context.lineTo(toX(segment[0][0]), height);
          context.globalAlpha = 0.12;
          context.fill();
        }
      }
    }
  }

  /** @param {any} face @param {string} name @returns {number | null} */
  #getValue(face, name) {
    return face?.[this.#key]?.[name] ?? null;
  }

  /**
   * Return runs of [time, value]. An unknown value is a gap, not a zero.
   * @param {Person | undefined} person @param {string} name
   */
  #getSegments(person, name) {
    /** @type {[number, number][][]} */
    const segments = [];
    let isAfterGap = true;
    for (const { time, face } of person?.history ?? []) {
      const value = this.#getValue(face, name);
      if (value !== null && isAfterGap) segments.push([]);
      if (value !== null) segments.at(-1)?.push([time, value]);
      isAfterGap = value === null;
    }
    return segments;
  }
}
