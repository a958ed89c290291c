"""A service as it runs in production: keys, two workers, an LLM, synonyms and a replaceable index."""

import http.client
import json
import logging
import re
import shutil
import socket
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import httpx
import psutil
import pytest
from mock_llm import MockLlm, Raw
from server import Server, wait_for

from app.service.factory import ROUTERS, create_app
from app.service.logs import JsonFormatter
from app.service.settings import ServiceSettings
from cuilink.index.manifest import read_manifest

KEY, SECOND_KEY, LLM_KEY = "zebra-key-1", "zebra-key-2", "zebra-key-3"
CLOSE = {"Connection": "close"}  # So that any worker may take the next request.
OPEN = ("/", "/docs", "/openapi.json", "/health", "/ready")


@pytest.fixture(scope="module")
def llm():
    with MockLlm() as mock:
        yield mock


@pytest.fixture(scope="module")
def home(tmp_path_factory, index):
    folder = tmp_path_factory.mktemp("operations")
    (folder / "current").symlink_to(index)
    return folder


def llm_settings(llm):
    return {"LLM_BASE_URL": llm.url, "LLM_MODEL": "mock", "LLM_API_KEY": LLM_KEY, "LLM_RETRIES": 0}


@pytest.fixture(scope="module")
def server(home, llm):
    with Server(
        home / "current",
        *("--workers", 2, "--synonyms", home / "synonyms.csv"),
        API_KEYS=f"{KEY},{SECOND_KEY}",
        ALLOWED_HOSTS="cuilink",
        RELOAD_SECONDS=0.1,
        LLM_MAX_PHRASES=60,
        **llm_settings(llm),
    ) as running:
        yield running


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    return [
        child for child in children if child.status() != "zombie" and "spawn_main" in str(child.cmdline())
    ]


@contextmanager
def only(server, worker):
    """The other workers are paused, so this one takes every new connection."""
    with ExitStack() as stack:
        for other in workers_of(server):
            if other != worker:
                other.suspend()
                stack.callback(other.resume)
        yield stack.enter_context(fresh_client(server))


def fresh_client(server, key=KEY):
    headers = {**CLOSE, "Authorization": f"Bearer {key}"} if key else CLOSE
    return httpx.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False, verify=False)


def first_result(client, phrase, **options):
    return client.post("/normalize", json={"phrases": [phrase], **options}).json()["results"][0]


@contextmanager
def held(llm):
    """The LLM answers only when the block ends."""
    released = threading.Event()
    llm.requests.clear()
    llm.reply = lambda request: released.wait(60) and "fever"
    try:
        yield
    finally:
        released.set()


def test_every_route_has_the_key_host_and_origin_rules(server, normalizer):
    app = create_app(normalizer, ServiceSettings())
    routes = [*app.routes, *(route for router in ROUTERS for route in router.routes)]
    calls = {(m, r.path) for r in routes if hasattr(r, "path") for m in getattr(r, "methods", ["GET"])}
    calls |= {(m.upper(), path) for path, operations in app.openapi()["paths"].items() for m in operations}
    assert {("DELETE", "/synonyms"), ("GET", "/metrics"), ("GET", "/openapi.json")} <= calls
    foreign = [{"Host": "evil.example"}, {"Origin": "http://evil.example"}, {"Sec-Fetch-Site": "cross-site"}]
    with fresh_client(server, None) as keyless, fresh_client(server, KEY[:-1]) as wrong:
        for method, template in calls:
            path = re.sub(r"\{.*?\}", "x", template).replace("/static", "/static/x")
            keyed = path not in OPEN and not path.startswith("/static/")
            for client in (keyless, wrong):
                assert (client.request(method, path).status_code == 401) == keyed, path
            for headers in foreign:
                assert server.http.request(method, path, headers=headers).status_code == 403, path
            second = {"Authorization": f"bearer {SECOND_KEY}"}
            assert keyless.request(method, path, headers=second).status_code not in (401, 403), path


def test_the_key_is_checked_before_the_body_and_shown_in_the_spec(server):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("POST", "/normalize", headers={"Content-Length": 10**10})
        assert connection.getresponse().status == 401
    paths = server.http.get("/openapi.json").json()["paths"]
    assert "security" in paths["/normalize"]["post"]
    assert "security" not in paths["/health"]["get"]


def test_the_llm_is_asked_only_on_request_and_its_failure_is_per_phrase(server, llm):
    llm.requests.clear()
    llm.reply = lambda request: "fever" if request.phrase == "burning up" else Raw(400)
    assert first_result(server.http, "burning up")["llm"] is None
    assert not llm.requests
    reply = server.http.post("/normalize", json={"phrases": ["burning up", "pyrexia"], "llm": "rewrite"})
    rewritten, failed = reply.json()["results"]
    assert rewritten["match"]["id"] == first_result(server.http, "fever")["match"]["id"]
    assert failed["llm"]["error"]


def test_the_llm_limit_counts_the_whole_request(server, llm):
    llm.requests.clear()
    llm.reply = lambda request: "fever"
    phrases = [f"hot {number}" for number in range(61)]
    refused = server.http.post("/normalize", json={"phrases": phrases, "llm": "rewrite"})
    assert (refused.status_code, llm.requests) == (422, [])
    assert "CUILINK_LLM_MAX_PHRASES" in refused.json()["detail"]
    reply = server.http.post("/normalize", json={"phrases": phrases[:60] * 2, "llm": "rewrite"})
    assert [result["phrase"] for result in reply.json()["results"]] == phrases[:60] * 2
    assert len(llm.requests) == 60


def test_a_synonym_reaches_every_worker(server, normalizer):
    fever = normalizer.normalize(["fever"])[0].match.id
    writer, reader = workers_of(server)
    synonyms = [{"phrase": "code 38", "id": fever}, {"phrase": "n/a \ud800", "id": None}]
    with only(server, writer) as client:
        unknown = client.post("/synonyms", json={"synonyms": [{"phrase": "code 39", "id": "C404"}]})
        body, headers = json.dumps({"synonyms": synonyms}), {"Content-Type": "application/json"}
        added = client.post("/synonyms", content=body, headers=headers)
    assert (unknown.status_code, added.json()) == (422, {"added": 2})
    with only(server, reader) as client:
        assert first_result(client, "Code 38")["match"]["reason"].startswith("local synonym")
        assert [entry["id"] for entry in client.get("/synonyms").json()["synonyms"]] == [fever, None]
        removed = client.request("DELETE", "/synonyms", json={"phrases": ["code 38", "n/a ?", "absent"]})
    assert removed.json() == {"removed": 2}
    with only(server, writer) as client:
        assert client.get("/synonyms").json() == {"synonyms": []}


def test_metrics_add_up_over_the_workers(server):
    before = server.metric("cuilink_requests_total", route="/info", status=200)
    for worker in workers_of(server):
        with only(server, worker) as client:
            client.get("/info")
    assert wait_for(
        lambda: server.metric("cuilink_requests_total", route="/info", status=200) == before + 2, 10
    )


def test_nothing_that_a_client_sent_reaches_logs_or_metrics(server, llm):
    llm.reply = lambda request: Raw(400, {"error": {"message": f"{request.phrase} {LLM_KEY}"}})
    failed = first_result(server.http, {"text": "zebra", "context": "zebra"}, llm="rewrite")
    assert "zebra" not in failed["llm"]["error"]
    for path in ("/normalize?phrase=zebra", "/normalize?zebra=1", "/zebra", "/concepts/zebra"):
        server.http.get(path, headers={"X-Request-ID": "zebra", "User-Agent": "zebra"})
    server.http.get("/info", headers={"Host": "zebra", "Upgrade": "zebra", "Connection": "upgrade"})
    server.http.post("/annotate", json={"texts": ["zebra"]})
    with socket.create_connection(("127.0.0.1", server.port), 60) as raw:
        raw.sendall(b"ZEBRA /zebra rash HTTP/1.1\r\n\r\n")
        raw.recv(1)
    last = str(uuid.uuid4())
    assert server.http.get("/info", headers={"X-Request-ID": last}).headers["x-request-id"] == last
    (record,) = wait_for(lambda: [each for each in server.records if each.get("request_id") == last])
    assert (record["method"], record["route"], record["status"]) == ("GET", "/info", 200)
    assert "zebra" not in (server.log + server.http.get("/metrics").text).lower()


@pytest.mark.parametrize("logger", ["app.service", "uvicorn.error", "asyncio"])
def test_an_exception_is_logged_without_its_message(logger):
    with pytest.raises(KeyError) as caught:
        {}["zebra"]
    arguments = ("nothing",) if logger == "app.service" else ("zebra",)
    record = logging.LogRecord(
        logger, logging.ERROR, "", 0, "Got %s", arguments, (KeyError, caught.value, None)
    )
    line = JsonFormatter().format(record)
    assert "zebra" not in line
    assert json.loads(line)["exception"] == "KeyError"
    assert __file__ in json.loads(line)["frames"][0]


def test_a_new_index_takes_over_under_load_and_a_bad_one_does_not(server, home, index, other_index):
    def load():
        with fresh_client(server) as client:
            while not stop.is_set():
                reply = client.post("/normalize", json={"phrases": phrases, "min_confidence": 0})
                assert reply.status_code == 200
                kinds = frozenset(result["match"]["id"][0] for result in reply.json()["results"])
                seen.add((reply.json()["index"]["id"], kinds))

    def point_at(target):
        (home / "next").symlink_to(target)
        (home / "next").replace(home / "current")

    def reloads(outcome):
        return server.metric("cuilink_index_reloads_total", outcome=outcome)

    phrases, seen, stop = [f"fever {number}" for number in range(60)], set(), threading.Event()
    old, new = (read_manifest(index).id, frozenset("C")), (read_manifest(other_index).id, frozenset("X"))
    broken = shutil.copytree(other_index, home / "broken")
    (broken / "names.parquet").write_bytes(b"cut")
    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(load) for _ in range(2)]
        try:
            point_at(broken)
            wait_for(lambda: reloads("refused") == 2 and seen)
            assert seen == {old}
            assert "names.parquet is truncated" in server.log
            broken.rename(home / "replaced")  # As `build --overwrite` does it.
            shutil.copytree(other_index, home / "building").rename(broken)
            wait_for(lambda: reloads("loaded") == 2 and new in seen)
            point_at(index)
            wait_for(lambda: reloads("loaded") == 4)
        finally:
            stop.set()
    assert [client.result() for client in clients] == [None, None]
    assert seen == {old, new}


def test_a_killed_worker_is_replaced(server):
    killed, survivor = workers_of(server)
    killed.kill()
    with fresh_client(server) as client:
        assert first_result(client, "fever")["status"] == "matched"
    assert wait_for(lambda: set(workers_of(server)) - {killed, survivor})


def assert_shutdown_finishes_its_request(server, llm):
    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port)) != 0

    with fresh_client(server) as client, ThreadPoolExecutor(1) as pool:
        with held(llm):
            answer = pool.submit(first_result, client, "at shutdown", llm="rewrite")
            wait_for(lambda: llm.requests)
            server.process.terminate()
            wait_for(refuses_connections)
        assert answer.result()["llm"] == {"preferred_term": "fever", "error": None}
    assert server.process.wait(60) == 0


def test_shutdown_of_several_workers_finishes_its_requests(server, llm):
    """Stops the shared server, so it follows every test that uses it."""
    workers = workers_of(server)
    assert_shutdown_finishes_its_request(server, llm)
    assert not any(worker.is_running() for worker in workers)


def test_one_worker_bounds_llm_requests_serves_others_meanwhile_and_stops_cleanly(index, llm):
    with Server(index, API_KEYS=KEY, QUEUE_REQUESTS=1, **llm_settings(llm)) as server:
        with ThreadPoolExecutor(1) as pool, held(llm):
            waiting = pool.submit(first_result, server.http, "burning up", llm="rewrite")
            wait_for(lambda: llm.requests)
            assert first_result(server.http, "fever")["status"] == "matched"
            assert server.http.get("/normalize?phrase=hot&llm=rewrite").status_code == 503
        assert waiting.result()["llm"]["preferred_term"] == "fever"
        assert server.http.get("/info", headers={"Host": "any.example.org"}).is_success
        assert_shutdown_finishes_its_request(server, llm)


def refusal_at_start(index, *arguments, **settings):
    server = Server(index, *arguments, **settings)
    try:
        assert server.process.wait(120) == 1
    finally:
        server.stop()
    assert len(server.log.splitlines()) == 1, server.log
    return server.log


@pytest.mark.parametrize("workers", [1, 2])
def test_a_bad_index_is_refused_at_start(index, tmp_path, workers):
    broken = shutil.copytree(index, tmp_path / "broken")
    (broken / "names.parquet").write_bytes(b"cut")
    assert "cuilink build" in refusal_at_start(broken, "--workers", workers)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"HOST": "0.0.0.0"}, "CUILINK_API_KEYS"),
        ({"HOST": "0.0.0.0", "API_KEYS": " , ", "NO_AUTH": "false"}, "--no-auth"),
        ({"LLM_MODEL": "mock", "WORKERS": 2}, "CUILINK_LLM_BASE_URL"),
        ({"WORKERS": 0}, "CUILINK_WORKERS"),
        ({"API_KEYS": "zebra key"}, "CUILINK_API_KEYS"),
        ({"RECONCILE_ORIGINS": "*"}, "CUILINK_RECONCILE_ORIGINS"),
    ],
)
def test_bad_settings_are_refused_at_start(index, settings, remedy):
    message = refusal_at_start(index, **settings)
    assert remedy in message
    assert "zebra" not in message


def test_a_busy_port_is_refused_at_start(index):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal_at_start(index, "--port", taken.getsockname()[1], "--workers", 2)
