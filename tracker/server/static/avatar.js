// A 3-D avatar drawn from the face mesh with the painter's algorithm, which needs no WebGL.

/** @import { Face, Point3D } from "./asmtrack.js" */
import { rotateByPose } from "./asmtrack.js";
import { prepareCanvas } from "./dom.js";

// Vertex indices in MediaPipe's order.
const EYES = [
  { iris: 468, outline: [33, 246, 161, 160, 159, 158, 157, 173, 133, 155, 154, 153, 145, 144, 163, 7] },
  { iris: 473, outline: [362, 398, 384, 385, 386, 387, 388, 466, 263, 249, 390, 373, 374, 380, 381, 382] },
];
const BROWS = [
  [70, 63, 105, 66, 107, 55, 65, 52, 53, 46],
  [336, 296, 334, 293, 300, 276, 283, 282, 295, 285],
];
const OUTER_LIPS = [
  61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146,
];
const INNER_LIPS = [
  78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308, 324, 318, 402, 317, 14, 87, 178, 88, 95,
];
const [RIGHT_CHEEK, LEFT_CHEEK, FOREHEAD, CHIN] = [234, 454, 10, 152];

// Lengths are in face widths.
const IRIS_RADIUS = 0.042;
const DEPTH_BIAS = 0.07; // draws a feature over the skin around it, but not over the nose
const VIEW_SIZE = 1.7;
const LIGHT = [-0.3, -0.35, -0.89];
const MAX_ORBIT = 1.2;
const RADIANS_PER_PIXEL = 0.01;
/** @type {Record<string, [number, number]>} */
const KEY_STEPS = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] };

export class Avatar {
  #orbit = { pitch: 0, yaw: 0, roll: 0 };
  #canvas;

  /** @param {HTMLCanvasElement} canvas @param {() => void} requestDraw */
  constructor(canvas, requestDraw) {
    this.#canvas = canvas;
    /** @type {(deltaX: number, deltaY: number) => void} */
    const rotateView = (deltaX, deltaY) => {
      this.#orbit.yaw = clamp(this.#orbit.yaw - deltaX * RADIANS_PER_PIXEL, -MAX_ORBIT, MAX_ORBIT);
      this.#orbit.pitch = clamp(this.#orbit.pitch + deltaY * RADIANS_PER_PIXEL, -MAX_ORBIT, MAX_ORBIT);
      requestDraw();
    };
    canvas.onpointerdown = ({ pointerId }) => canvas.setPointerCapture(pointerId);
    canvas.onpointermove = ({ buttons, movementX, movementY }) => buttons && rotateView(movementX, movementY);
    canvas.ondblclick = () =>
      rotateView(this.#orbit.yaw / RADIANS_PER_PIXEL, -this.#orbit.pitch / RADIANS_PER_PIXEL);
    canvas.onkeydown = (event) => {
      if (!(event.key in KEY_STEPS)) return;
      event.preventDefault();
      rotateView(...KEY_STEPS[event.key]);
    };
  }

  /** @param {Face | undefined} face @param {number[][]} triangles @param {boolean} mirrored */
  draw(face, triangles, mirrored) {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const context = prepareCanvas(this.#canvas, width, height);
    if (!face?.mesh) return;
    const vertices = this.#transformMesh(face.mesh, mirrored);
    const scale = Math.min(1.2 * width, height) / VIEW_SIZE;
    context.transform(scale, 0, 0, scale, width / 2, height / 2);
    Object.assign(context, { lineWidth: 0.7 / scale, lineJoin: "round" });

    /** @type {(indices: number[], color: string, borderColor?: string) => void} */
    const fillPolygon = (indices, color, borderColor = color) => {
      context.beginPath();
      for (const index of indices) context.lineTo(vertices[index][0], vertices[index][1]);
      context.closePath();
      Object.assign(context, { fillStyle: color, strokeStyle: borderColor });
      context.fill();
      context.stroke(); // hides the seams that antialiasing leaves
    };
    /** @type {(vertex: number[], radius: number, color: string) => void} */
    const fillCircle = ([x, y], radius, color) => {
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      context.fillStyle = color;
      context.fill();
    };
    /** @type {{ depth: number, paint: () => void }[]} */
    const shapes = [];
    /** @type {(indices: number[], paint: () => void, bias?: number) => void} */
    const addShape = (indices, paint, bias = DEPTH_BIAS) => {
      const depths = indices.map((index) => vertices[index][2]);
      shapes.push({ depth: (bias ? Math.min(...depths) : computeMean(depths)) - bias, paint });
    };

    for (const triangle of triangles) {
      addShape(
        triangle,
        () => fillPolygon(triangle, shadeTriangle(triangle.map((index) => vertices[index]))),
        0,
      );
    }
    for (const brow of BROWS) addShape(brow, () => fillPolygon(brow, "#0d3a3c"));
    addShape(OUTER_LIPS, () => {
      fillPolygon(OUTER_LIPS, "#0b5560a0");
      fillPolygon(INNER_LIPS, "#061418");
    });
    for (const { iris, outline } of EYES) {
      addShape(
        outline,
        () => {
          fillPolygon(outline, "#f2faf8");
          context.save();
          context.clip();
          fillCircle(vertices[iris], IRIS_RADIUS, "#1c6f9e");
          fillCircle(vertices[iris], IRIS_RADIUS / 2, "#061418");
          context.restore();
          context.lineWidth *= 2;
          fillPolygon(outline, "transparent", "#0d3a3c");
          context.lineWidth /= 2;
        },
        DEPTH_BIAS / 2,
      );
    }
    for (const { paint } of shapes.sort((a, b) => b.depth - a.depth)) paint();
  }

  /** Center the mesh, and scale it to unit width. @param {Point3D[]} mesh @param {boolean} mirrored */
  #transformMesh(mesh, mirrored) {
    const anchors = [RIGHT_CHEEK, LEFT_CHEEK, FOREHEAD, CHIN];
    const center = [0, 1, 2].map((axis) => computeMean(anchors.map((index) => mesh[index][axis])));
    const faceWidth = Math.hypot(...subtract(mesh[LEFT_CHEEK], mesh[RIGHT_CHEEK]));
    return mesh.map((vertex) => {
      const [x, y, z] = vertex.map((value, axis) => (value - center[axis]) / faceWidth);
      return rotateByPose([mirrored ? -x : x, y, z], this.#orbit);
    });
  }
}

/** Return the Lambert shade of the side that faces the viewer. @param {number[][]} corners */
function shadeTriangle([a, b, c]) {
  const [[ux, uy, uz], [vx, vy, vz]] = [subtract(b, a), subtract(c, a)];
  const normal = [uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx];
  const length = Math.hypot(...normal) * (normal[2] > 0 ? -1 : 1) || 1;
  const light = Math.max(0, normal.reduce((sum, value, axis) => sum + value * LIGHT[axis], 0) / length);
  return `hsl(${Math.round(195 - 35 * light)} 48% ${Math.round(20 + 46 * light ** 1.5)}%)`;
}

/** @type {(a: number[], b: number[]) => number[]} */
const subtract = (a, b) => a.map((value, axis) => value - b[axis]);
/** @type {(values: number[]) => number} */
const computeMean = (values) => values.reduce((sum, value) => sum + value) / values.length;
/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
