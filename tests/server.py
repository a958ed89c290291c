"""A real `cuilink serve` process on a free loopback port.

with Server(index, "--workers", "2", API_KEYS="secret") as server:
    server.http.get("/info")

Keyword arguments become `CUILINK_*` variables. `server.http` sends the first key.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

COMMAND = [sys.executable, "-c", "import sys; from app.cli import main; sys.exit(main())"]


def wait_for(condition, seconds=120):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was still false after {seconds} s.")
        time.sleep(0.05)
    return value


class Server:
    """The process starts at once, so that several can load side by side; `with` waits until it is ready."""

    def __init__(self, index, *arguments, **settings):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("CUILINK_")}
        own = {f"CUILINK_{name}": str(value) for name, value in settings.items()}
        self.key = settings.get("API_KEYS", "").partition(",")[0]
        self.http, self._last_log = None, ""
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [
                    *COMMAND,
                    "serve",
                    *(["--index", index] if index else []),
                    "--port",
                    "0",
                    *map(str, arguments),
                ],
                env=inherited | own,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        """Standard output and standard error."""
        return self._log.read_text("utf-8") if self._log.exists() else self._last_log

    @property
    def records(self):
        return [json.loads(line) for line in self.log.split("\n")[:-1]]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        samples = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.http.get("/metrics").text, re.M)
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(float(value) for found, value in samples if all(each in found for each in wanted))

    def __enter__(self):
        try:
            wait_for(lambda: "Serving on" in self.log or self.process.poll() is not None)
            if not (found := re.search(r"Serving on http://\S+:(\d+)", self.log)):
                raise RuntimeError(f"The server did not start:\n{self.log}")
        except BaseException:
            self.stop()
            raise
        self.port = int(found[1])
        self.url = f"http://127.0.0.1:{self.port}"
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        if self.http:
            self.http.close()
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._last_log = self.log
        self._folder.cleanup()
