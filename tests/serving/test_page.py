"""The server's page, in Chromium."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.serving.helpers import serving, until
from transformer.serving.access import Access

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
DRIVER = shutil.which("chromedriver")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
pytestmark = pytest.mark.skipif(not (BROWSER and DRIVER), reason="needs chromium and chromedriver")


class Visitor:
    """Someone at the page."""

    def __init__(self, driver):
        self.driver = driver

    def __getitem__(self, name):
        return self.driver.find_element(By.ID, name)

    def open(self, port):
        self.driver.get(f"http://127.0.0.1:{port}/")
        until(lambda: self.value("direction"))

    def value(self, name):
        return self[name].get_property("value")

    def type(self, name, text):
        self[name].clear()
        self[name].send_keys(text)

    def click(self, name):
        """Return the message that follows."""
        self[name].click()
        until(lambda: not self["message"].text.endswith("…"))
        return self["message"].text


@pytest.fixture(scope="module")
def visitor(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = BROWSER
    for flag in (*FLAGS, f"--user-data-dir={tmp_path_factory.mktemp('profile')}"):
        options.add_argument(flag)
    if os.geteuid() == 0:  # as root, Chromium starts only without its sandbox
        options.add_argument("--no-sandbox")
    # Given a driver, Selenium does not look for one to download.
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
        yield Visitor(driver)


def test_a_correction_outlasts_a_restart_and_a_stop_loses_nothing(visitor, tmp_path):
    with serving("en:de", suggestions=tmp_path / "kept") as (port, _):
        visitor.open(port)
        visitor.type("text", "Good day. Come in.")
        assert visitor.click("submit") == ""
        assert visitor.value("result") == "GOOD DAY. COME IN."
        visitor.type("result", "Grüß dich, <b>herein</b>!")
        visitor.type("text", "The next text")

    for button in ("submit", "save"):
        assert visitor.click(button).startswith("The server does not answer.")
        assert visitor.value("text") == "The next text"
        assert visitor.value("result") == "Grüß dich, <b>herein</b>!"

    with serving("en:de", suggestions=tmp_path / "kept", port=port):
        assert visitor.click("save") == "The correction is saved."

    with serving("en:de", suggestions=tmp_path / "kept", port=port):
        visitor.open(port)
        visitor.type("text", "Good day. Come in.")
        visitor.click("submit")
        assert visitor.value("result") == "Grüß dich, <b>herein</b>!"


def test_too_much_text_or_a_wrong_key_gives_a_message_and_the_text_stays(visitor):
    with serving("en:de", "en:pt_BR", access=Access("k"), max_characters=10) as (port, _):
        visitor.open(port)
        assert "English → Portuguese (Brazil)" in visitor["direction"].text
        visitor.type("text", "eleven long")
        assert visitor.click("submit").startswith(
            "The text has 11 characters, and the limit is 10."
        )
        assert visitor.value("text") == "eleven long"

        visitor.type("text", "short")
        assert "api_key is missing or wrong" in visitor.click("submit")
        visitor.type("key", "k")
        visitor.click("submit")
        assert visitor.value("result") == "SHORT"
        assert visitor["result"].get_property("readOnly")
        assert not visitor["save"].is_displayed()


def test_a_browser_lets_only_the_named_origins_read_answers(visitor):
    script = """
        const headers = {"Content-Type": "application/json"};
        const body = JSON.stringify({q: "a", source: "en", target: "de"});
        return fetch(arguments[0], {method: "POST", headers, body})
            .then(answer => answer.json()).catch(() => "blocked");
    """
    with serving("en:de") as (site, _):
        visitor.driver.get(f"http://127.0.0.1:{site}/health")
    for origins, expected in [
        ([], "blocked"),
        ([f"http://127.0.0.1:{site}"], {"translatedText": "A"}),
    ]:
        with serving("en:de", access=Access(None, origins)) as (port, _):
            url = f"http://127.0.0.1:{port}/translate"
            assert visitor.driver.execute_script(script, url) == expected
