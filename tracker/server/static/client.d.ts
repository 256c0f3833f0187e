/** What `/info` says about the server and its model. */
export interface Info {
  version: number;
  /** `live` tracks its own source; `serve` tracks the images that clients send. */
  mode: "live" | "serve";
  /** The source's name. Empty for `serve`. */
  source: string;
  /** Whether a view should be mirrored by default. Results are never mirrored. */
  mirrored: boolean;
  /** Blendshape names. Empty if the model gives points only. */
  signals: string[];
  /** How to join the points. */
  parts: { name: string; indices: number[]; closed: boolean }[];
  /** Vertex indices into `Face.mesh`. */
  triangles: [number, number, number][];
  /** The first line of the CSV that `record` returns. */
  csv_header: string;
  /** Display texts, by key of `Face`. */
  groups: Record<string, OutputGroup>;
  limits?: { image_pixels: number; image_bytes: number };
}

export interface OutputGroup {
  label: string;
  description: string;
  unit: string;
  /** The upper end of the range, or null if there is none. */
  maximum: number | null;
  outputs: { name: string; label: string; description: string }[];
}

export interface ConnectOptions {
  /** The URL that the server printed, with any token. Default: the server that this module came from. */
  url?: string | URL;
  token?: string;
  /** Optional outputs to add to each face. */
  include?: OptionalOutput[];
  /** Reconnect after the connection is lost. Default: true. */
  reconnect?: boolean;
}

export interface FeedOptions extends ConnectOptions {
  /** Also emit `image` events: true, or a function that returns the options for the next image. */
  video?: boolean | (() => ImageOptions);
}

export interface ImageOptions {
  /** The longer side in pixels, up to the frame's own. Default: 960. */
  size?: number;
  /** Optional outputs to add to the image's result. */
  include?: OptionalOutput[];
}

export interface TrackOptions extends ConnectOptions {
  /** Frames are scaled down to this longer side, in pixels. Default: 960. */
  maxSide?: number;
  /** JPEG quality, from 0 to 1. Default: 0.85. */
  quality?: number;
  /** Frames are skipped while this many await their result. Default: 2. */
  maxInFlight?: number;
}

export type State = "connecting" | "open" | "reconnecting" | "closed";

export interface Events {
  result: Result;
  blink: Blink & { face: Face };
  /** A face id is in this result, and was not in the previous one. */
  faceenter: Face;
  /** A face id is no longer in view. Gives its last values. */
  faceleave: Face;
  /** The server skipped this many images, which were sent too fast. */
  drop: number;
  /** A video frame with its own result. The bitmap is closed when the listeners return. Browsers only. */
  image: { image: ImageBitmap; result: Result };
  state: State;
  /** With no listener, errors go to the console. */
  error: Error;
}

export interface Recording {
  readonly rowCount: number;
  /** Resolves after `stop`, or when the connection is lost, since frame numbers and ids then restart. */
  readonly finished: Promise<Blob>;
  stop(): Promise<Blob>;
}

export interface Client extends AsyncIterable<Result>, Disposable {
  readonly state: State;
  /** Set before the state becomes `open`. */
  readonly info: Info | undefined;
  readonly latest: Result | undefined;
  /** Add a listener. Returns a function that removes it. */
  on<Type extends keyof Events>(type: Type, listener: (value: Events[Type]) => void): () => void;
  /** Resolve when the state is `open`; reject if the next attempt to connect fails. */
  waitUntilOpen(): Promise<void>;
  /** Replace the optional outputs. */
  setInclude(include: OptionalOutput[]): void;
  /** Take one face, or all in view, as neutral. Resolves, once that is done, with the ids that were set. */
  setNeutral(faceId?: number): Promise<number[]>;
  /** Record a CSV with the columns of `asmtrack track`. */
  record(): Recording;
  close(): void;
}

export interface TrackingClient extends Client {
  /** The latest result's round trip, in seconds. */
  readonly latency: number;
  /**
   * Track one JPEG or PNG. Resolves with null if a newer image replaced it, and rejects if it is invalid.
   * `timestamp` is in seconds; the default is the arrival time.
   */
  send(image: Blob | BufferSource, timestamp?: number): Promise<Result | null>;
  /** Track another source, or none. Face ids and neutral faces are kept. */
  setSource(source: VideoSource | null): void;
}

export type VideoSource = HTMLVideoElement | MediaStream;
export type Layer = "points" | "parts" | "pupils" | "pose" | "gaze" | "id" | "mesh";

export interface OverlayOptions {
  /** Default: points, parts and pupils. `mesh` needs `include: ["mesh"]`. */
  layers?: Layer[];
  /** Draw for a video that is shown mirrored. Labels stay readable. */
  mirrored?: boolean;
}

/** Connect to the feed of `asmtrack live`. */
export function connect(options?: FeedOptions): Client;

/** Send the frames of `source` to `asmtrack serve`. Without a source, call `send`. */
export function track(source?: VideoSource | null, options?: TrackOptions): TrackingClient;

/** Clear `canvas` and draw a result of `client`, fitted as `object-fit: contain` fits a video. */
export function drawOverlay(
  canvas: HTMLCanvasElement,
  result: Result,
  client?: Pick<Client, "info">,
  options?: OverlayOptions,
): void;

/** Return the overlay's CSS color for a face. */
export function getFaceColor(face: Pick<Face, "person_id">): string;

/** Rotate a vector from the head's axes to the camera's. */
export function rotateByPose(vector: Point3D, pose: Pick<Pose, "pitch" | "yaw" | "roll">): Point3D;
