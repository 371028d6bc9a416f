"""Headless Chromium, driven through the DevTools protocol on a pipe: for real touches and real history."""

import json
import os
import select
import subprocess
import time

FLAGS = (
    "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update"
    " --no-first-run --remote-debugging-pipe --disable-features=BackForwardCache"
)
PATIENCE_S = 120
TWO_FRAMES = "await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));"


class Chromium:
    """One tab. Back loads a page afresh and restores its controls, as it does for a file."""

    def __init__(self, profile):
        # Chromium reads descriptor 3 and writes 4.
        shell = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh"]
        self._process = subprocess.Popen(
            [*shell, *FLAGS.split(), f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._number, self._unread, self._session, self._loaded = 0, b"", {}, False
        self.errors = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime"):
            self.call(f"{domain}.enable")

    def close(self):
        self._process.stdin.close()  # it exits when its pipe closes
        self._process.wait(PATIENCE_S)
        self._process.stdout.close()

    def call(self, method, **params):
        self._number += 1
        request = {"id": self._number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != self._number:
            pass
        assert "error" not in message, message
        return message["result"]

    def run(self, body):
        """Run a function's body in the page, and return what it returns."""
        expression = f"(async () => {{ {body} }})()"
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def open(self, page, width=1280, height=900):
        """A window under 600 pixels wide is a phone's."""
        phone = width < 600
        size = {"width": width, "height": height, "deviceScaleFactor": 1}
        self.call("Emulation.setDeviceMetricsOverride", mobile=phone, **size)
        self.call("Emulation.setTouchEmulationEnabled", enabled=phone)
        self._navigate("Page.navigate", url=page.as_uri())

    def leave_and_come_back(self, other_page):
        self._navigate("Page.navigate", url=other_page.as_uri())
        history = self.call("Page.getNavigationHistory")
        entry = history["entries"][history["currentIndex"] - 1]
        self._navigate("Page.navigateToHistoryEntry", entryId=entry["id"])

    def swipe(self, start, end):
        """One finger, which rests before it lifts, so that nothing is flung."""
        for step in range(11):
            x, y = (first + (last - first) * step / 10 for first, last in zip(start, end, strict=True))
            kind = "touchMove" if step else "touchStart"
            self.call("Input.dispatchTouchEvent", type=kind, touchPoints=[{"x": x, "y": y}])
            self.run(TWO_FRAMES)
        time.sleep(0.15)
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
        self.run(TWO_FRAMES)

    def _navigate(self, method, **params):
        self._loaded = False
        self.call(method, **params)
        while not self._loaded:
            self._receive()
        self.run(TWO_FRAMES)

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE_S)[0], "Chromium does not answer"
            more = os.read(self._process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has exited"
            self._unread += more
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        self._loaded |= message.get("method") == "Page.loadEventFired"
        if message.get("method") == "Runtime.exceptionThrown":
            self.errors.append(message["params"]["exceptionDetails"])
        return message
