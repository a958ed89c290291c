import json
import subprocess
import sys
import time
import traceback
from email.utils import formatdate
from types import SimpleNamespace

import httpx
import pytest
from mock_llm import MockLlm, Raw

from cuilink import client as client_module
from cuilink.client import Client
from cuilink.errors import OptionError, ServiceError, UnknownConceptError
from cuilink.retry import LONGEST_BACKOFF, is_loopback, pause_before_retry
from cuilink.schema import Options, Phrase

INDEX = {"id": "i", "release": None, "model": "m"}
CONCEPT = {
    "id": "C1",
    "cui": None,
    "name": "n",
    "semantic_types": [],
    "names": [],
    "definitions": [],
    "codes": [],
}


class Service:
    """Gives the scripted replies or errors first, then echoes."""

    def __init__(self, *script):
        self.script = list(script)
        self.requests = []
        self.client = Client("http://localhost/api", "key", transport=httpx.MockTransport(self.answer))

    @property
    def bodies(self):
        return [json.loads(request.content) for request in self.requests]

    def answer(self, request):
        self.requests.append(request)
        if self.script:
            step = self.script.pop(0)
            if isinstance(step, Exception):
                raise step
            return step
        body = json.loads(request.content)
        results = [{"phrase": ascii(phrase), "status": "no_match"} for phrase in body.get("phrases", [])]
        results += [{"mentions": []} for _ in body.get("texts", [])]
        return httpx.Response(200, json={"index": INDEX, "results": results})


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(client_module, "time", SimpleNamespace(sleep=taken.append))
    return taken


@pytest.mark.parametrize(
    ("llm", "count", "sizes"),
    [("off", 4100, [2000, 2000, 100]), ("auto", 210, [100, 100, 10]), ("off", 0, [])],
)
def test_lists_are_split_by_count_and_keep_their_order(llm, count, sizes):
    service, phrases = Service(), [str(number) for number in range(count)]
    results = service.client.normalize(phrases, Options(llm=llm))
    assert [result.phrase for result in results] == [ascii(phrase) for phrase in phrases]
    assert [len(body["phrases"]) for body in service.bodies] == sizes


def test_lists_are_split_by_size():
    service = Service()
    assert len(service.client.annotate(["é" * 200_000] * 7, Options(sources=["MSH"], top_k=3))) == 7
    assert [len(body["texts"]) for body in service.bodies] == [6, 1]
    assert all(len(request.content) < 8_000_000 for request in service.requests)
    assert all(body["sources"] == ["MSH"] and "top_k" not in body for body in service.bodies)


def test_the_request():
    service = Service()
    service.client.normalize(["\ud800", Phrase(text="RA", context="arthritis (RA)")], Options(top_k=3))
    [request], [body] = service.requests, service.bodies
    assert (request.url.path, request.headers["authorization"]) == ("/api/normalize", "Bearer key")
    assert body.pop("phrases") == ["\ud800", {"text": "RA", "context": "arthritis (RA)"}]
    assert Options(**body) == Options(top_k=3)


def test_one_string_is_not_taken_for_a_list():
    with pytest.raises(TypeError):
        Service().client.normalize("fever")


@pytest.mark.parametrize(("id", "segment"), [("HP:1/a?b#", b"HP%3A1%2Fa%3Fb%23"), ("..", b"%2E%2E")])
def test_a_concept_id_is_one_path_segment(id, segment):
    service = Service(httpx.Response(200, json=CONCEPT))
    assert service.client.concept(id).id == "C1"
    assert service.requests[0].url.raw_path == b"/api/concepts/" + segment


def test_passing_faults_are_retried(pauses):
    busy = [httpx.Response(status, headers={"Retry-After": "7"}) for status in (429, 502, 503, 504)]
    service = Service(httpx.ConnectError("refused"), *busy)
    assert len(service.client.normalize(["a"])) == 1
    assert pauses[1:] == [7] * 4
    assert len({request.content for request in service.requests}) == 1


@pytest.mark.parametrize(
    ("fault", "tries", "message"),
    [
        (httpx.Response(503, json={"detail": "The queue is full"}), 6, "503: The queue is full"),
        (httpx.ReadError("reset"), 6, "localhost cannot be reached"),
        (httpx.ReadTimeout("slow"), 1, "ReadTimeout"),
        (httpx.Response(429, headers={"Retry-After": "3600"}), 1, "answered 429"),
        (httpx.Response(500, text="<html>"), 1, "answered 500"),
        (httpx.Response(401, json={"detail": "A key is needed"}), 1, "A key is needed"),
        (httpx.Response(404, json={"detail": "Not Found"}), 1, "Not Found"),
        (httpx.Response(307, headers={"Location": "/elsewhere"}), 1, "answered 307"),
    ],
)
def test_giving_up(fault, tries, message):
    service = Service(*[fault] * 10)
    with pytest.raises(ServiceError, match=message):
        service.client.normalize(["a"])
    assert len(service.requests) == tries


def test_refusals_keep_their_kind_and_message():
    with pytest.raises(OptionError, match=r"^Unknown source XYZ$"):
        Service(httpx.Response(422, json={"detail": "Unknown source XYZ"})).client.annotate(["a"])
    with pytest.raises(UnknownConceptError, match=r"^No concept C9$"):
        Service(httpx.Response(404, json={"detail": "No concept C9"})).client.concept("C9")


def test_a_malformed_reply_is_not_quoted():
    service = Service(httpx.Response(200, json={"index": INDEX, "results": [{"phrase": "private"}]}))
    with pytest.raises(ServiceError) as raised:
        service.client.normalize(["a"])
    assert "private" not in "".join(traceback.format_exception(raised.value))


def test_info_from_another_kind_of_server():
    with pytest.raises(ServiceError):
        Service(httpx.Response(200, text="<html>")).client.info()


def test_loopback_skips_the_proxy(monkeypatch):
    with MockLlm(lambda request: Raw(body={"starter": True})) as service, MockLlm() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        with Client(service.url) as client:
            assert client.info() == {"starter": True}
    assert proxy.requests == []


def test_which_hosts_are_loopback():
    assert all(map(is_loopback, ["localhost", "LOCALHOST.", "llm.localhost", "127.0.0.2", "::1"]))
    assert not any(map(is_loopback, ["localhost.example", "notlocalhost", "192.0.2.1", ""]))


def test_retry_after_may_be_a_date():
    assert 0 < pause_before_retry(0, {"retry-after": formatdate(time.time() + 50, usegmt=True)}) <= 50
    assert pause_before_retry(0, {"retry-after": formatdate(0, usegmt=True)}) == 0


@pytest.mark.parametrize("value", ["", "soon", "-1", "nan", "1 Jan 99999999999 00:00:00 GMT"])
def test_an_unreadable_retry_after_falls_back_to_backoff(value):
    first, second, late = (pause_before_retry(done, {"retry-after": value}) for done in (0, 1, 9))
    assert 0 < first < second < late <= LONGEST_BACKOFF


def test_the_client_loads_nothing_heavy():
    code = "import sys, cuilink.client; print(sorted({'torch', 'faiss', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
