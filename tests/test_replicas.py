"""Two servers behind nginx, with docker/nginx.conf moved to loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
from server import Server, wait_for

from app.service.models import MAX_BODY_BYTES

CONFIG = Path(__file__).parents[1] / "docker" / "nginx.conf"
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
KEY, MARKER = "key5ecret", "zanzibarfever"
PHRASES = ["pyrexia", "feeling sick", "short of breath", MARKER]

pytestmark = pytest.mark.skipif(not NGINX and os.environ.get("CI") != "true", reason="needs nginx")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def access_log(folder):
    return [json.loads(line) for line in (folder / "access.log").read_text().split("\n")[:-1]]


def all_logs(folder):
    return "".join(path.read_text() for path in folder.glob("*.log"))


@contextmanager
def proxy(folder, first_port, second_port):
    assert NGINX, "CI needs nginx"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config = CONFIG.read_text()
    for old, new in {
        "/tmp/": f"{folder}/",
        "listen 8080": f"listen 127.0.0.1:{port}",
        "replica-1:8000": f"127.0.0.1:{first_port}",
        "replica-2:8000": f"127.0.0.1:{second_port}",
    }.items():
        assert old in config
        config = config.replace(old, new)
    (folder / "nginx.conf").write_text(config)
    command = [NGINX, "-e", "stderr", "-c", folder / "nginx.conf", "-g", "daemon off;"]
    with (
        (folder / "access.log").open("ab") as access,
        (folder / "error.log").open("ab") as errors,
        subprocess.Popen(command, stdout=access, stderr=errors) as nginx,
    ):
        try:
            wait_for(lambda: listens(port) or nginx.poll() is not None, 30)
            assert nginx.poll() is None, all_logs(folder)
            for temporary in folder.glob("*_temp"):  # Any use of a temporary file now fails its request.
                temporary.rmdir()
            url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {KEY}"}
            with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as http:
                yield http
        finally:
            nginx.terminate()


@pytest.fixture(scope="module")
def replicas(other_index):
    """Only the second may be killed."""
    with ExitStack() as stack:
        servers = [Server(other_index, API_KEYS=KEY, ALLOWED_HOSTS="nginx") for _ in range(2)]
        for server in servers:
            stack.callback(server.stop)
        yield [stack.enter_context(server) for server in servers]


@pytest.fixture
def http(replicas, tmp_path):
    with proxy(tmp_path, replicas[0].port, replicas[0].port) as client:
        yield client


def test_a_replica_killed_under_load_loses_no_answer(replicas, tmp_path):
    survivor, victim = replicas
    expected = {
        phrase: survivor.http.post("/normalize", json={"phrases": [phrase], "method": "dense"}).json()
        for phrase in PHRASES
    }

    def answers_rightly(number):
        phrase = PHRASES[number % len(PHRASES)]
        reply = http.post("/normalize", json={"phrases": [phrase], "method": "dense"}).raise_for_status()
        [result], [wanted] = reply.json()["results"], expected[phrase]["results"]
        return (result["phrase"], result["match"]["id"]) == (phrase, wanted["match"]["id"])

    with proxy(tmp_path, survivor.port, victim.port) as http, ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(answers_rightly, range(24)))
        # Frozen first, so that it dies with requests that nginx has already sent.
        victim.process.send_signal(signal.SIGSTOP)
        try:
            during = pool.map(answers_rightly, range(120))
            time.sleep(0.5)
        finally:
            victim.process.kill()
        answers += during

    lines = access_log(tmp_path)
    assert answers == [True] * 144
    assert {f"127.0.0.1:{server.port}" for server in replicas} <= {line["upstream"] for line in lines}
    assert "502, 200" in {line["upstream_status"] for line in lines}
    assert MARKER not in all_logs(tmp_path)
    assert KEY not in all_logs(tmp_path)


def test_failures_log_no_phrase_or_key(tmp_path):
    query, headers = f"?phrase={MARKER}&key={KEY}", {"Referer": f"http://localhost/?q={MARKER}"}
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        with proxy(tmp_path, *[dead.getsockname()[1]] * 2) as http:
            replies = [
                http.get(f"/normalize{query}", headers=headers),
                http.get(f"/concepts/{MARKER}"),
                http.post(f"/normalize{query}", content=b" " * (MAX_BODY_BYTES + 1)),
                http.get(f"/normalize{query}", headers={"Host": f"{MARKER}/"}),
            ]
    assert [reply.status_code for reply in replies] == [502, 502, 413, 400]
    assert len(access_log(tmp_path)) == len(replies)
    assert MARKER not in all_logs(tmp_path)
    assert KEY not in all_logs(tmp_path)


def test_an_answer_is_logged_by_the_services_request_id_alone(http, tmp_path):
    reply = http.get("/normalize", params={"phrase": MARKER, "context": "word " * 10_000})
    [line] = wait_for(lambda: access_log(tmp_path), 30)
    assert (line["status"], line["request_id"]) == ("200", reply.headers["x-request-id"])
    assert MARKER not in all_logs(tmp_path)


@pytest.mark.parametrize("chunked", [False, True])
def test_the_largest_body_needs_no_temporary_file(http, chunked):
    body = b'{"phrases": ["fever"]}'.ljust(MAX_BODY_BYTES)
    chunks = (body[start : start + 8192] for start in range(0, len(body), 8192))
    reply = http.post(
        "/normalize", content=chunks if chunked else body, headers={"Content-Type": "application/json"}
    )
    assert reply.json()["results"][0]["match"]["id"] == "X1"


def test_the_guard_works_through_the_proxy(http):
    def status(**headers):
        return http.get("/info", headers=headers).status_code

    assert status(Origin=f"http://127.0.0.1:{http.base_url.port}") == 200
    assert status(Host="nginx:8080") == 200
    assert status(Host="rebound.example") == 403
    assert status(Origin="http://elsewhere.example") == 403
    assert status(Authorization="Bearer wrong") == 401
