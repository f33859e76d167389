"""The real `cmh ui` process, and a real browser to look at it."""

import contextlib
import http.client
import json
import shutil
import signal
import subprocess
import tempfile
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
BROWSER = next(filter(None, map(shutil.which, NAMES)), None)  # before a sandbox narrows PATH


class Viewer:
    def __init__(self, project, *options):
        self.process = subprocess.Popen(
            [project.sandbox.cmh, "ui", *(options or ["--no-open"])],
            cwd=project.path,
            env=project.sandbox.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self.link = self.process.stdout.readline().strip()
        assert self.link, self.process.communicate()[1]
        self.address, self.token = self.link.split("#token=")
        self.port = urlsplit(self.link).port

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        self.process.send_signal(signal.SIGINT)
        try:
            complaints = self.process.communicate(timeout=60)[1]
        finally:
            self.process.kill()
        assert (self.process.returncode, complaints) == (0, "")

    def request(self, method, path, body=None, **headers):
        """The status, headers and body. A header given as None is left out."""
        headers = {"Authorization": f"Bearer {self.token}", **headers}
        sent = {name.replace("_", "-"): v for name, v in headers.items() if v is not None}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, sent)
            response = connection.getresponse()
            return response.status, response.headers, response.read()

    def ask(self, operation, expected=200, **question):
        status, _, body = self.request("POST", f"/api/{operation}", json.dumps(question))
        assert status == expected, body
        return json.loads(body)

    def refusal(self, operation, **question):
        return self.ask(operation, 400, **question)["error"]


@contextlib.contextmanager
def launched_browser():
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=BROWSER,
            args=["--disable-gpu", "--disable-quic"],  # Playwright turns off background networking
            env={"HOME": home, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"},
        )
        with contextlib.closing(browser):
            yield browser
