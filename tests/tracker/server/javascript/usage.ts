// Checked by tsc against the generated /asmtrack.d.ts. It is never run.

import { connect, drawOverlay, track, type Face, type Result } from "./asmtrack.js";
import * as implementation from "./implementation.js";

implementation satisfies typeof import("./asmtrack.js");

const client = track(document.createElement("video"), { include: ["mesh"] });
client.on("result", (result) => drawOverlay(document.createElement("canvas"), result, client));
client.on("blink", ({ eye, duration, face }) => [eye === "both", duration.toFixed(), face.person_id]);
(await client.send(new Uint8Array(), 0.5)) satisfies Result | null;

using feed = connect({ url: "ws://127.0.0.1:8765/feed" });
for await (const { faces } of feed) {
  const face: Face = faces[0];
  face.expression.jawOpen satisfies number | null;
  face.emotions.emotion_happiness satisfies number | null;
  face.points[0] satisfies [number, number];
  face.mesh?.[0] satisfies [number, number, number] | undefined;
  // @ts-expect-error: an unknown blendshape
  face.expression.jawOpn;
  // @ts-expect-error: an occluded part is null
  face.expression.eyeBlinkLeft.toFixed();
  // @ts-expect-error: the mesh is sent only on request
  face.mesh[0];
}
// @ts-expect-error: an unknown event
feed.on("smile", () => {});
// @ts-expect-error: an unknown optional output
connect({ include: ["hair"] });
// @ts-expect-error: a feed takes no images
feed.send(new Uint8Array());
