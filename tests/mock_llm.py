"""A real HTTP server on loopback that plays an OpenAI-compatible chat endpoint.

with MockLlm(lambda request: "dyspnea") as mock:
    settings = LlmSettings(base_url=mock.url, model="mock")

`mock.reply` may be replaced at any time. It returns the model's text, or a `Raw` reply.
"""

import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    path: str
    headers: dict  # Names in lower case.
    body: dict

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    @property
    def phrase(self):
        return json.loads(re.search(r"^Phrase: (.*)$", self.prompt, re.M)[1])

    @property
    def candidates(self):
        """The numbered names, in order; empty for a rewrite."""
        return [json.loads(name) for name in re.findall(r'^\d+\. (".*")$', self.prompt, re.M)]


@dataclass
class Raw:
    status: int = 200
    body: object = b""  # Bytes, or anything to send as JSON.
    headers: dict = field(default_factory=dict)
    trickle: str | None = None  # "head" or "body": from there on, one byte every 50 ms.


def completion(content, finish_reason="stop"):
    message = {"role": "assistant", "content": content}
    return Raw(body={"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]})


class MockLlm:
    def __init__(self, reply=lambda request: request.phrase):
        self.reply = reply
        self.requests = []
        self._closing = threading.Event()

    def hang(self, request):
        """A reply function that stays silent until the server closes."""
        self._closing.wait()
        return Raw(500)

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock = self.server.mock
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, json.loads(sent or "{}"))
        mock.requests.append(request)
        reply = mock.reply(request)
        reply = reply if isinstance(reply, Raw) else completion(reply)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        fields = {"Content-Type": "application/json", "Content-Length": len(body), **reply.headers}
        lines = [f"HTTP/1.0 {reply.status} Mock", *(f"{name}: {value}" for name, value in fields.items())]
        head = "\r\n".join([*lines, "", ""]).encode()
        whole = head + body
        at_once = {None: len(whole), "body": len(head), "head": 0}[reply.trickle]
        with suppress(ConnectionError):
            self.wfile.write(whole[:at_once])
            for byte in whole[at_once:]:
                if mock._closing.wait(0.05):
                    break
                self.wfile.write(bytes([byte]))

    do_GET = do_POST
