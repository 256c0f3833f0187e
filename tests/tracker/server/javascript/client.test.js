// Run by test_javascript.py, which starts the servers and names them in the environment.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import net from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { connect, rotateByPose, track } from "../../../../tracker/server/static/asmtrack.js";

const { SERVE_URL, LIVE_URL, FACE_JPEG, EMPTY_JPEG } = process.env;
const [faceJpeg, emptyJpeg] = [FACE_JPEG, EMPTY_JPEG].map((path) => readFileSync(path));

function waitForEvent(client, type, predicate = () => true) {
  return new Promise((resolve) => client.on(type, (value) => predicate(value) && resolve(value)));
}

/** A TCP proxy in front of the test's server, whose connections can be cut. */
async function startProxy(serverUrl) {
  const url = new URL(serverUrl);
  const { port } = url;
  const sockets = [];
  const proxy = net.createServer((downstream) => {
    const upstream = net.connect(port, "127.0.0.1");
    for (const socket of [downstream, upstream]) sockets.push(socket.on("error", () => {}));
    downstream.pipe(upstream).pipe(downstream);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  url.port = proxy.address().port;
  const cutConnections = () => sockets.splice(0).forEach((socket) => socket.destroy());
  return { url, cutConnections, [Symbol.dispose]: () => (proxy.close(), cutConnections()) };
}

test("send resolves with the image's result, and face events follow the ids", async () => {
  using client = track(null, { url: SERVE_URL, include: ["mesh"] });
  const events = [];
  for (const type of ["faceenter", "faceleave"]) client.on(type, ({ id }) => events.push([type, id]));
  const result = await client.send(faceJpeg, 2.5);
  assert.deepEqual([result.frame, result.timestamp, result.faces[0].mesh.length], [1, 2.5, 478]);
  assert.equal(client.latest, result);
  client.setInclude([]);
  assert.equal((await client.send(new Blob([faceJpeg]), 2.6)).faces[0].mesh, undefined);
  assert.deepEqual((await client.send(emptyJpeg, 2.7)).faces, []);
  assert.deepEqual(events, [
    ["faceenter", 0],
    ["faceleave", 0],
  ]);
});

test("an invalid image rejects only its own promise", async () => {
  using client = track(null, { url: SERVE_URL });
  await assert.rejects(client.send(new Uint8Array(9)), /JPEG/);
  await assert.rejects(client.send("text"), /image must be/);
  await assert.rejects(client.send(faceJpeg, NaN), /timestamp must be/);
  assert.equal((await client.send(faceJpeg)).faces.length, 1);
  assert.throws(() => track({}, { url: SERVE_URL }), /source must be/);
});

test("images that are sent too fast resolve with null and are counted", async () => {
  using client = track(null, { url: SERVE_URL });
  let droppedCount = 0;
  client.on("drop", (count) => (droppedCount += count));
  await client.waitUntilOpen();
  const results = await Promise.all(Array.from({ length: 200 }, () => client.send(emptyJpeg)));
  assert.equal(results.at(-1).frame, 200);
  assert.ok(droppedCount > 0);
  assert.equal(results.filter((result) => result === null).length, droppedCount);
});

test("setNeutral resolves with the ids that were set", async () => {
  using client = track(null, { url: SERVE_URL });
  assert.deepEqual(await client.setNeutral(), []);
  await client.send(faceJpeg);
  assert.deepEqual([await client.setNeutral(5), await client.setNeutral(0)], [[], [0]]);
  await assert.rejects(client.setNeutral("0"), /face_id must be/);
});

test("a recording has the header and a row for each result until it stops", async () => {
  using client = track(null, { url: SERVE_URL });
  await client.send(faceJpeg, 0);
  const recording = client.record();
  await client.send(faceJpeg, 0.1);
  await client.send(emptyJpeg, 0.2);
  const text = await (await recording.stop()).text();
  const [header, ...rows] = text
    .trimEnd()
    .split("\n")
    .map((line) => line.split(","));
  assert.deepEqual(
    rows.map((row) => [row[0], row[header.indexOf("success")]]),
    [
      ["2", "1"],
      ["3", "0"],
    ],
  );
  assert.ok(rows.every((row) => row.length === header.length));
  assert.equal((await client.send(faceJpeg, 0.3)).csv, undefined);
});

test("the client reconnects with its options, and a recording ends with the connection", async () => {
  using proxy = await startProxy(SERVE_URL);
  using client = track(null, { url: proxy.url, include: ["points_3d"] });
  const states = [];
  client.on("state", (state) => states.push(state));
  client.on("error", () => {});
  const recording = client.record();
  await client.send(faceJpeg);
  proxy.cutConnections();
  await waitForEvent(client, "state", (state) => state === "open");
  const result = await client.send(faceJpeg);
  assert.deepEqual([result.frame, result.faces[0].points_3d.length], [1, 68]);
  assert.equal((await (await recording.finished).text()).trimEnd().split("\n").length, 2);
  client.close();
  assert.deepEqual(states, ["open", "reconnecting", "open", "closed"]);
  await assert.rejects(client.send(faceJpeg), /closed/);
});

test("errors name a wrong token, a wrong mode and an unknown output", async () => {
  const reconnect = false;
  const getError = async (client) => (await waitForEvent(client, "error")).message;
  assert.match(await getError(track(null, { url: SERVE_URL, token: "wrong", reconnect })), /wrong token/);
  assert.match(await getError(connect({ url: SERVE_URL, reconnect })), /call track\(\)/);
  assert.match(await getError(connect({ url: LIVE_URL, include: ["hair"], reconnect })), /hair/);
});

test("send rejects when the first attempt to connect fails", async () => {
  using client = track(null, { url: SERVE_URL, token: "wrong" });
  await assert.rejects(client.send(faceJpeg), /wrong token/);
});

test("a feed emits blinks, and a slow loop gets the newest result", async () => {
  using feed = connect({ url: LIVE_URL });
  const blink = await waitForEvent(feed, "blink");
  assert.deepEqual([blink.eye, blink.face.id, feed.info.mode], ["both", 0, "live"]);
  const frames = [];
  for await (const result of feed) {
    assert.equal(result, feed.latest);
    if (frames.push(result.frame) === 2) feed.close();
    else while (feed.latest.frame < result.frame + 3) await sleep(10);
  }
  assert.ok(frames[1] >= frames[0] + 3);
});

test("rotateByPose applies roll, then yaw, then pitch", () => {
  const quarter = Math.PI / 2;
  const rotate = (...args) => rotateByPose(...args).map((value) => Math.round(value) + 0);
  assert.deepEqual(rotate([0, 0, -1], { pitch: 0, yaw: quarter, roll: 0 }), [-1, 0, 0]);
  assert.deepEqual(rotate([0, 0, -1], { pitch: quarter, yaw: 0, roll: 0 }), [0, 1, 0]);
  assert.deepEqual(rotate([1, 0, 0], { pitch: quarter, yaw: quarter, roll: quarter }), [0, 0, 1]);
});
