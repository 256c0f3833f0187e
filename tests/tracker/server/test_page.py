"""Both pages and the demo, in one Chromium with a fake camera."""

import csv
import itertools
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest

import asm
from tests.support.browser import get_text, launch_browser, set_camera_permission, set_viewport
from tests.support.live import wait_until
from tests.support.server import make_face, make_frame, make_result
from tracker import demo_clip
from tracker.cli.main import main
from tracker.result import Blink, Pose
from tracker.server.tracking import TrackingServer
from tracker.sinks.feed import Feed
from tracker.tracker import Tracker

ROOT = Path(__file__).parents[3]
GET_INK_BOX = """
const canvas = document.querySelector(arguments[0]), { width, height } = canvas;
const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
let [left, top, right, bottom] = [width, height, -1, -1];
for (let index = 0; index < width * height; index++) {
  if (data[4 * index + 3] < 128) continue;
  left = Math.min(left, index % width);
  right = Math.max(right, index % width);
  bottom = Math.floor(index / width);
  top = Math.min(top, bottom);
}
return right < 0 ? null : { left, top, right, bottom, width, height };
"""
GET_SQUARE_POSITION = """
const canvas = document.getElementById("video");
const row = canvas.getContext("2d").getImageData(0, canvas.height / 2, canvas.width, 1).data;
return [+canvas.dataset.frame, row.findIndex((value, index) => index % 4 == 2 && value > 120) / row.length];
"""
LIST_CLIPPED_TEXTS = """
const isClipped = (element) => {
  const { left, right } = element.getBoundingClientRect();
  const isScrollable = getComputedStyle(element).overflowX === "auto" && element.id === "code";
  return left < 0 || right > innerWidth || (element.scrollWidth > element.clientWidth + 1 && !isScrollable);
};
const elements = [...document.querySelectorAll("body *")].filter((element) => element.checkVisibility());
return elements.filter(isClipped).map(({ textContent }) => textContent).filter(Boolean);
"""
ADD_BLANK_CAMERA = """
const devices = navigator.mediaDevices;
const [enumerate, open] = [devices.enumerateDevices.bind(devices), devices.getUserMedia.bind(devices)];
const blank = { kind: "videoinput", deviceId: "blank", label: "Blank" };
devices.enumerateDevices = async () => [...(await enumerate()), blank];
devices.getUserMedia = async (constraints) => {
  if (constraints.video.deviceId?.exact !== "blank") return open(constraints);
  const context = document.createElement("canvas").getContext("2d");
  setInterval(() => context.fillRect(0, 0, 300, 150), 100);
  return context.canvas.captureStream();
};
window.firstStream = document.getElementById("preview").srcObject;
devices.dispatchEvent(new Event("devicechange"));
"""


class FeedPage:
    """The page of a `Feed` to which the test writes results."""

    def __init__(self, browser, tracker, feed):
        self.browser, self.tracker, self.feed = browser, tracker, feed
        self.frame_numbers, self.timestamp = itertools.count(1), 0.0

    def write_faces(self, *faces, interval=1 / 30):
        number = next(self.frame_numbers)
        self.timestamp += interval
        self.feed.write(make_frame(number), make_result(number, faces, self.timestamp))

    def write_until(self, condition, *faces):
        return wait_until(lambda: self.write_faces(*faces, interval=1e-3) or condition())

    def write_until_text(self, element_id, expected, *faces):
        self.write_until(lambda: get_text(self.browser, element_id) == expected, *faces)


@pytest.fixture(scope="module")
def camera_image():
    return next(demo_clip.generate_images(1))


@pytest.fixture(scope="module")
def shared_browser(tmp_path_factory, camera_image):
    camera_path = tmp_path_factory.mktemp("camera") / "camera.y4m"
    frame = b"FRAME\n" + cv2.cvtColor(camera_image, cv2.COLOR_BGR2YUV_I420).tobytes()
    camera_path.write_bytes(b"YUV4MPEG2 W640 H480 F4:1 Ip A1:1 C420jpeg\n" + frame * 2)  # 4 fps saves CPU
    with launch_browser(camera_path) as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    shared_browser.get_log("browser")
    set_viewport(shared_browser, 1440, 900)
    set_camera_permission(shared_browser, "granted")
    yield shared_browser
    shared_browser.get("about:blank")
    errors = [entry for entry in shared_browser.get_log("browser") if entry["level"] == "SEVERE"]
    assert [entry for entry in errors if entry["source"] != "network"] == []


@pytest.fixture
def page(browser):
    tracker = Tracker()
    with Feed(tracker, port=0, name="<b>cam</b>") as feed:
        open_page(browser, feed.url, "No frames")
        click_label(browser, "expression")
        yield FeedPage(browser, tracker, feed)


@pytest.fixture(scope="module")
def server():
    with TrackingServer(Tracker, port=0, hosts=["studio.test"], token="test-token") as server:
        yield server


@pytest.fixture
def demo_url():
    handler = partial(SimpleHTTPRequestHandler, directory=ROOT / "demo")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as static_server:
        threading.Thread(target=static_server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{static_server.server_port}"
        static_server.shutdown()


def open_page(browser, url, expected_state):
    browser.get(url)
    wait_for_text(browser, "state", expected_state)


def wait_for_text(browser, element_id, expected):
    wait_until(lambda: get_text(browser, element_id) == expected)


def click_label(browser, value):
    browser.find_element("css selector", f"label:has([value='{value}'], [id='{value}'])").click()


def make_person(person_id, jaw_open, **fields):
    return make_face(**{"id": person_id} | fields, person_id=person_id, jawOpen=jaw_open)


def get_plot_ink(browser, name):
    return browser.execute_script(GET_INK_BOX, f".plot:has(#{name}) canvas")


def test_page_shows_pose_outputs_blinks_and_avatar(browser, page):
    face = make_face(
        pose=Pose(0, 0, 600, 0.1, -0.5, 0), eyeBlinkLeft=0.25, eyeBlinkRight=np.nan, jawOpen=0.75
    )
    page.write_until_text("yaw", "29° right", face)
    expected = {
        "pitch": "6° down",
        "distance": "about 60 cm away",
        "source": "<b>cam</b>",
        "eyeBlinkLeft": "0.25",
    }
    wait_until(lambda: {name: get_text(browser, name) for name in expected} == expected)
    assert get_text(browser, "eyeBlinkRight") == "\N{EN DASH}"
    page.write_faces(make_face(events=(Blink("both", 0, 0.12),)))
    wait_for_text(browser, "blinks", "1, the last 120 ms")
    avatar = wait_until(lambda: browser.execute_script(GET_INK_BOX, "#avatar"))
    assert avatar["top"] > 0 and 0.6 < (avatar["bottom"] - avatar["top"]) / avatar["height"] < 1
    requests = browser.execute_script("return performance.getEntriesByType('resource').map(({name}) => name)")
    assert requests and all(request.startswith(page.feed.url) for request in requests)


def test_every_group_shows_a_name_a_unit_and_a_value_without_clipping_at_360_px(browser, page):
    set_viewport(browser, 360, 740)
    script = "return [...document.querySelectorAll('.plot h3 [id]')].map(({textContent}) => textContent)"
    for group in ("emotions", "action_units", "expression", "measurements"):
        click_label(browser, group)
        faces = make_face(), make_person(1, 0)
        page.write_until(
            lambda: all(text[:1].isdigit() or text[:1] == "-" for text in browser.execute_script(script)),
            *faces,
        )
        assert len(browser.execute_script(script)) >= 7
        assert "Unit: " in get_text(browser, "group-description")
        assert browser.execute_script(LIST_CLIPPED_TEXTS) == []


def test_video_shows_the_frame_that_it_claims(browser, page):
    page.write_until(lambda: (browser.execute_script(GET_SQUARE_POSITION)[0] or 0) > 3, make_face())
    number, position = browser.execute_script(GET_SQUARE_POSITION)
    assert 320 * position == pytest.approx(20 * (number % 12), abs=2)


@pytest.mark.parametrize("mirrored", [False, True])
def test_yaw_bar_points_where_the_nose_points_on_screen(browser, page, mirrored):
    for layer in ("points", "parts", "pupils", "gaze", "id", "pose", *["mirror"] * mirrored):
        click_label(browser, layer)
    page.write_until(
        lambda: browser.execute_script(GET_INK_BOX, "#overlay"), make_face(pose=Pose(0, 0, 600, 0, 0.7, 0))
    )
    script = """
    const { data, width } = overlay.getContext("2d").getImageData(0, 0, overlay.width, overlay.height);
    const getMeanX = (channel) => {
      const xs = [];
      for (let index = 0; index < data.length; index += 4) {
        if (data[index + channel] > 220) xs.push((index / 4) % width);
      }
      return xs.reduce((sum, x) => sum + x) / xs.length;
    };
    const getBox = (selector) => yaw.parentElement.querySelector(selector).getBoundingClientRect();
    const [bar, gauge] = [getBox("i"), getBox(".gauge")];
    return [getMeanX(2) - getMeanX(1), bar.x + bar.width / 2 - gauge.x - gauge.width / 2];
    """
    nose_offset, bar_offset = browser.execute_script(
        script
    )  # the blue axis points forward, the green one down
    assert np.sign(nose_offset) == np.sign(bar_offset) == (1 if mirrored else -1)


def test_picked_person_is_kept_through_a_dropout_and_a_new_face_id(browser, page):
    first, second = make_person(0, 0.1), make_person(1, 0.9)
    page.write_until_text("jawOpen", "0.10", first, second)
    click_label(browser, 1)
    page.write_faces(first, interval=10)
    page.write_until_text("notice", "Person 1 is out of view", first)
    wait_for_text(browser, "jawOpen", "\N{EN DASH}")
    page.write_until_text("jawOpen", "0.90", first, make_person(1, 0.9, id=5))


def test_automatic_selection_outlasts_only_a_short_dropout(browser, page):
    first, second = make_person(0, 0.1), make_person(1, 0.9)
    page.write_until_text("jawOpen", "0.10", first, second)
    page.write_until_text("notice", "Person 0 is out of view", second)
    page.write_faces(second, interval=4)
    page.write_until_text("jawOpen", "0.90", first, second)


def test_plots_and_blink_counts_are_kept_per_person(browser, page):
    blink = (Blink("both", 0, 0.1),)
    for first_events, second_events in ((blink, ()), (blink, blink), ((), ())):
        page.write_faces(
            make_person(0, 1.0, events=first_events), make_person(1, 0.0, events=second_events), interval=0.2
        )
    wait_for_text(browser, "blinks", "2, the last 100 ms")
    browser.execute_script("jawOpen.scrollIntoView()")
    for person_id, count in ((1, 1), (0, 2)):
        click_label(browser, person_id)
        page.write_until_text("blinks", f"{count}, the last 100 ms", make_person(0, 1.0), make_person(1, 0.0))
        wait_for_text(browser, "jawOpen", f"{1 - person_id}.00")
        ink = get_plot_ink(browser, "jawOpen")
        assert ink["right"] - ink["left"] >= 0.3 / 8 * ink["width"]
        assert ink["top"] > 0.7 * ink["height"] if person_id else ink["bottom"] < 0.3 * ink["height"]


def test_plot_joins_slow_frames_and_breaks_at_a_dropout(browser, page):
    face = make_face(eyeBlinkLeft=0.5)
    for faces in ([face], [face], [face], [], [face], [make_face(eyeBlinkLeft=0.6)]):
        page.write_faces(*faces, interval=1)
    wait_for_text(browser, "eyeBlinkLeft", "0.60")
    script = """
    const canvas = eyeBlinkLeft.closest(".plot").querySelector("canvas");
    const getColumn = (age) => canvas.getContext("2d").getImageData(canvas.width * (1 - age / 8), 0, 1, 99);
    return [4.5, 3.5, 2.5, 1.5, 0.5].map((age) => getColumn(age).data.some(Boolean));
    """
    assert browser.execute_script(script) == [True, True, False, False, True]


def test_neutral_button_sets_only_the_picked_face_and_confirms_afterward(browser, page):
    calls, replies = [], iter([[7], []])
    page.tracker.set_neutral = lambda face_id: calls.append(face_id) or next(replies)
    faces = make_person(0, 0.1), make_person(1, 0.9, id=7)
    button = browser.find_element("id", "neutral")
    page.write_until_text("notice", "No face in view")
    assert button.get_attribute("aria-disabled") == "true"
    page.write_until_text("jawOpen", "0.10", *faces)
    click_label(browser, 1)
    for expected in ("Neutral set for person 1", "Not set: person 1 left the view"):
        # The page ignores the button once frames have stopped for 1.5 s, which a loaded machine can cause.
        wait_until(
            lambda: (
                button.click()
                or get_text(browser, "message").startswith("Setting")
                or page.write_faces(*faces)
            )
        )
        wait_until(lambda: page.feed._neutral_requests)
        assert get_text(browser, "message") == "Setting the neutral face\N{HORIZONTAL ELLIPSIS}"
        page.write_until_text("message", expected, *faces)
    assert calls == [7, 7]


@pytest.mark.parametrize("selector", ["#neutral", "[name=person][value='1']", "[value=expression]"])
def test_keyboard_focus_survives_updates(browser, page, selector):
    page.write_until_text("jawOpen", "0.10", make_person(0, 0.1), make_person(1, 0.9))
    element = browser.find_element("css selector", selector)
    browser.execute_script("arguments[0].focus()", element)
    page.write_faces(interval=10)
    page.write_until_text("notice", "No face in view")
    page.write_until_text("jawOpen", "0.30", make_person(0, 0.3), make_person(2, 0.9))
    assert browser.switch_to.active_element == element


def test_page_reconnects_to_a_run_with_another_model(browser, page):
    page.write_until_text("state", "Live", make_face())
    page.feed.close()
    wait_for_text(browser, "state", "Reconnecting")
    tracker = Tracker(asm.load_model(ROOT / "tests/compatibility/version_1/profile.asm"))
    with Feed(tracker, port=page.feed.port, name="kites") as page.feed:
        page.write_until_text("state", "Live")
        assert get_text(browser, "source") == "kites"
        assert not browser.find_element("id", "head").is_displayed()
        assert "Mesh" not in browser.find_element("id", "layers").text


def test_camera_frames_are_tracked_and_the_overlay_lies_on_the_face(browser, server, camera_image):
    points = Tracker().update(camera_image, 0).faces[0].points
    open_page(browser, server.url, "Live")
    for layer in ("gaze", "id"):
        click_label(browser, layer)
    for mirrored in (True, False):
        xs = 639 - points[:, 0] if mirrored else points[:, 0]
        expected = [xs.min(), points[:, 1].min(), xs.max(), points[:, 1].max()]

        def is_overlay_on_face(expected=expected):
            if not (ink := browser.execute_script(GET_INK_BOX, "#overlay")):
                return False
            scale = min(ink["width"] / 640, ink["height"] / 480)
            box = np.reshape([ink[key] for key in ("left", "top", "right", "bottom")], (2, 2))
            actual = (box - (ink["width"] / 2, ink["height"] / 2)) / scale + (320, 240)
            return np.allclose(actual.ravel(), expected, atol=7)

        wait_until(is_overlay_on_face)
        assert browser.execute_script("return getComputedStyle(preview).scale") == (
            "-1 1" if mirrored else "none"
        )
        click_label(browser, "mirror")


def test_record_button_downloads_the_columns_of_track(browser, server, tmp_path):
    demo_clip.write_clip(tmp_path / "clip.mp4", 2)
    main(["track", str(tmp_path / "clip.mp4"), "--online", "-o", str(tmp_path / "out.csv")])
    browser.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    open_page(browser, server.url, "Live")
    browser.find_element("id", "record").click()
    wait_until(lambda: get_text(browser, "record") not in ("Record CSV", "Stop (0 rows)", "Stop (1 rows)"))
    browser.find_element("id", "record").click()
    [path] = wait_until(lambda: list(tmp_path.glob("asmtrack-*.csv")))
    lines = wait_until(lambda: path.read_text().splitlines())
    assert lines[0] == (tmp_path / "out.csv").read_text().splitlines()[0]
    rows = list(csv.DictReader(lines))
    assert len(rows) >= 2 and all(row["success"] == "1" and None not in row.values() for row in rows)


def test_denied_permission_is_explained_and_a_retry_works(browser, server):
    set_camera_permission(browser, "denied")
    browser.get(server.url)
    wait_until(
        lambda: browser.find_element("id", "camera-error-title").text == "Camera permission was denied"
    )
    set_camera_permission(browser, "granted")
    browser.find_element("id", "camera-retry").click()
    wait_for_text(browser, "state", "Live")
    assert not browser.find_element("id", "camera-error").is_displayed()


def test_camera_picker_switches_cameras_and_releases_the_first(browser, server):
    open_page(browser, server.url, "Live")
    browser.execute_script(ADD_BLANK_CAMERA)
    wait_until(lambda: browser.find_elements("css selector", "option[value=blank]"))[0].click()
    wait_for_text(browser, "notice", "No face in view")
    assert not browser.execute_script("return firstStream.active")


def test_camera_off_localhost_asks_for_tls_and_works_with_it(browser, server):
    browser.get(server.format_url("/", "studio.test"))  # the browser maps this name to 127.0.0.1
    wait_until(lambda: "--tls" in get_text(browser, "camera-error-advice"))
    with TrackingServer(Tracker, port=0, hosts=["studio.test"], tls=True) as tls_server:
        open_page(browser, tls_server.format_url("/", "studio.test"), "Live")


def test_page_of_another_origin_tracks_a_video_element(browser, server, demo_url):
    browser.get(demo_url)
    script = """
    const [moduleUrl, resolve] = arguments;
    const { track } = await import(moduleUrl);
    const srcObject = await navigator.mediaDevices.getUserMedia({ video: true });
    const video = document.body.appendChild(document.createElement("video"));
    await Object.assign(video, { srcObject, muted: true }).play();
    for await (const result of track(video, { maxSide: 320 })) if (result.frame > 2) return resolve(result);
    """
    result = browser.execute_async_script(script, server.format_url("/asmtrack.js"))
    assert (result["width"], result["height"], len(result["faces"])) == (320, 240, 1)


def test_demo_reacts_to_expressions(browser, demo_url):
    tracker = Tracker()
    with Feed(tracker, port=0) as feed:
        page = FeedPage(browser, tracker, feed)
        browser.get(f"{demo_url}/reactions.html?port={feed.port}")
        page.write_until_text("reaction", "Happy", make_face(mouthSmileLeft=0.8, mouthSmileRight=0.8))
        page.write_until_text("reaction", "Wow!", make_face(jawOpen=0.9))
        page.write_until_text("reaction", "Neutral", make_face())
        page.write_faces(make_face(events=(Blink("both", 0, 0.1),)))
        wait_for_text(browser, "blinks", "1")
