import html
import json
import re
import shutil
import subprocess

import pytest

from reports.chromium import Chromium

CHROMIUM = (
    "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update"
    " --no-first-run --window-size=1280,900 --dump-dom"
)
WATCH = """<script>
const errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => errors.push(`blocked ${event.blockedURI}`));
</script>"""
REPORT = """<script>
const result = (() => { try { %s } catch (error) { errors.push(error.stack); } })();
document.documentElement.innerHTML = "<pre></pre>";
document.querySelector("pre").textContent = JSON.stringify({ errors, result });
</script>"""


@pytest.fixture
def browse(tmp_path):
    """Open a page in headless Chromium, run a function's body in it, and return what that returns."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")

    def run(page, script):
        copy = tmp_path / "browsed.html"
        copy.write_text(page.read_text().replace("<main>", WATCH + "<main>", 1) + REPORT % script)
        command = ["chromium", *CHROMIUM.split(), f"--user-data-dir={tmp_path / 'profile'}", copy.as_uri()]
        shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        answer = json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", shown, re.DOTALL)[1]))
        assert answer["errors"] == []
        return answer["result"]

    return run


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    browser = Chromium(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def tab(chromium):
    """For touch, history and a phone's width, which `browse` cannot give. No script may fail in it."""
    chromium.errors.clear()
    yield chromium
    assert chromium.errors == []
