import base64
import shutil

import cv2
import numpy as np
import pytest

from tests.support.browser import launch_browser, set_viewport
from tests.support.synthetic_results import make_face, run_summarize, write_results
from tests.support.video_files import encode_video
from tracker.offline.summary.recording import PersonSummary, RecordingSummary
from tracker.offline.summary.report import ReportWriter

MARKUP_NAME = "<img src=x onerror=document.title=1><!--<script>$data&amp;.csv"


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def report_path(tmp_path_factory, interview_path):
    directory = tmp_path_factory.mktemp("study")
    shutil.copy(interview_path, directory)
    for name, seconds in (("p10.csv", 3), ("p9.csv", 4), (MARKUP_NAME, 5)):
        write_results(directory / name, lambda _: [make_face()], seconds)
    write_results(directory / "z_empty.csv", lambda _: [], 1)
    run_summarize(directory / "report", directory)
    return directory / "report/report.html"


def get_column(browser, name):
    script = "return [...document.querySelectorAll(arguments[0])].map(cell => cell.textContent)"
    return browser.execute_script(script, f"td.{name}")


def click(browser, selector):
    browser.find_element("css selector", selector).click()


def test_doubtful_recordings_come_first_and_names_stay_text(browser, report_path):
    browser.get(report_path.as_uri())
    names = get_column(browser, "recording")
    assert names[:3] == ["z_empty.csv", "interview.csv", "interview.csv"] and f"./{MARKUP_NAME}" in names
    assert get_column(browser, "blink_rate_per_min")[:2] == ["\N{EN DASH}", "12.9"]
    assert (
        browser.find_element("id", "overview").text == "5 recordings · 5 people · 2 recordings with warnings"
    )
    assert browser.execute_script(
        "return [document.images.length, performance.getEntriesByType('resource')]"
    ) == [0, []]
    assert browser.title == "asmtrack report" and browser.get_log("browser") == []


def test_table_sorts_and_filters(browser, report_path):
    browser.get(report_path.as_uri())
    click(browser, "th.recording button")
    assert get_column(browser, "recording")[-3:] == ["p9.csv", "p10.csv", "z_empty.csv"]
    for expected in (["0.0", "12.9"], ["12.9", "0.0"]):
        click(browser, "th.blink_rate_per_min button")
        rates = get_column(browser, "blink_rate_per_min")
        assert [rates[0], *rates[-2:]] == [*expected, "\N{EN DASH}"]
    browser.find_element("id", "filter").send_keys("NO FACE")
    assert get_column(browser, "recording") == ["z_empty.csv"]


@pytest.mark.parametrize("width", [360, 1440])
def test_timelines_show_events_at_their_times(browser, report_path, width):
    set_viewport(browser, width, 900)
    browser.get(report_path.as_uri())
    click(browser, "td.recording button")
    script = """const svg = document.querySelector(`.details [data-timeline=${arguments[0]}]`);
        const {x, width} = svg.lastChild.getBBox(), scale = 20 / svg.viewBox.baseVal.width;
        return [x * scale, (x + width) * scale, svg.getBoundingClientRect().right]"""
    for name, expected in (("smile", (2, 5)), ("blink", (0.95, 18.9)), ("nod", (6.5, 6.5))):
        *times, right = browser.execute_script(script, name)
        assert times == pytest.approx(expected, abs=0.15) and right <= width
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    click(browser, "td.recording button")
    assert not browser.find_elements("css selector", ".details")


def test_ten_thousand_recordings_are_paged(browser, tmp_path):
    with (tmp_path / "report.html").open("w", encoding="utf-8") as file:
        writer = ReportWriter(file)
        for index in range(10_000):
            person = PersonSummary(0, ["doubtful"] * (index == 9999), timelines={"state": "?" * 200})
            writer.write_recording(RecordingSummary(f"</script>{index}.csv", [person]))
        writer.finish()
    browser.get((tmp_path / "report.html").as_uri())
    click(browser, "#more")
    names = get_column(browser, "recording")
    assert (len(names), names[0]) == (400, "</script>9999.csv")


def test_thumbnail_shows_the_most_frontal_frame_on_request(browser, tmp_path):
    images = [np.zeros((480, 640, 3), np.uint8) for _ in range(6)]
    images[4][130:390, 130:390] = 200
    (tmp_path / "videos").mkdir()
    encode_video(tmp_path / "videos/a.mp4", images)
    path = write_results(tmp_path / "a.csv", lambda time: [make_face(angles=(0, time - 4, 0))], 6, rate=1)
    run_summarize(tmp_path, path, "--thumbnails", tmp_path / "videos")
    browser.get((tmp_path / "report.html").as_uri())
    source, width = browser.execute_script("return [document.images[0].src, document.images[0].naturalWidth]")
    thumbnail = cv2.imdecode(
        np.frombuffer(base64.b64decode(source.partition(",")[2]), np.uint8), cv2.IMREAD_COLOR
    )
    assert width == 96 and thumbnail.mean() == pytest.approx(200, abs=8)


def test_brief_appearances_are_shown_on_request(browser, tmp_path):
    path = write_results(tmp_path / "a.csv", lambda time: [make_face()] + [make_face(1)] * (time < 0.5), 3)
    run_summarize(tmp_path, path)
    browser.get((tmp_path / "report.html").as_uri())
    assert get_column(browser, "person_id") == ["0"]
    click(browser, "#brief")
    assert get_column(browser, "person_id") == ["0", "1"]
