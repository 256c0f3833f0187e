"""Headless Chromium for the page's tests and screenshots."""

import os
import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def launch_browser(camera_path=None):
    """Yield a Selenium driver. The fake camera loops `camera_path`, a `.y4m` video."""
    webdriver = pytest.importorskip("selenium.webdriver")
    driver, chromium = shutil.which("chromedriver"), shutil.which("chromium") or shutil.which("google-chrome")
    if not (driver and chromium):
        pytest.skip("needs Chromium and chromedriver")
    os.environ.update(SE_AVOID_STATS="true", SE_OFFLINE="true")  # Selenium neither downloads nor reports
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.accept_insecure_certs = True
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = [
        "headless",
        "no-first-run",
        "no-proxy-server",
        "hide-scrollbars",
        "use-fake-device-for-media-stream",
    ]
    flags += [
        f"disable-{name}" for name in ("gpu", "quic", "background-networking", "component-update", "sync")
    ]
    flags.append("host-resolver-rules=MAP studio.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if camera_path:
        flags.append(f"use-file-for-fake-video-capture={camera_path}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        set_viewport(browser, 1440, 900)
        yield browser


def set_viewport(browser, width, height):
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def set_camera_permission(browser, setting):
    """`setting` is "granted" or "denied", for every origin."""
    browser.execute_cdp_cmd("Browser.setPermission", {"permission": {"name": "camera"}, "setting": setting})


def get_text(browser, element_id):
    return browser.execute_script("return document.getElementById(arguments[0])?.textContent", element_id)
