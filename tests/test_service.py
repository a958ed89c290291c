"""A keyless service with one worker, no LLM and no synonyms."""

import http.client
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from server import Server, wait_for

from app.service.models import MAX_BODY_BYTES
from cuilink import Options, Phrase

JSON = {"Content-Type": "application/json"}
REFINE = "http://127.0.0.1:3333"


@pytest.fixture(scope="module")
def server(index):
    with Server(index, ALLOWED_HOSTS="cuilink,Terms.example.org", QUEUE_PHRASES=5_000) as running:
        yield running
    assert running.process.returncode == 0
    assert not [record for record in running.records if record["level"] == "error"]


def connect(server):
    return closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60))


def outline(results):
    return [(r["phrase"], r["status"], [c["id"] for c in r["candidates"]]) for r in results]


def test_post_and_get_answer_as_the_library_does(server, normalizer):
    texts, context = ["fever", "short of breath", "RA", "fever"], "She has rheumatoid arthritis (RA)."
    expected = normalizer.normalize([Phrase(text=text, context=context) for text in texts], Options(top_k=2))
    phrases = [{"text": text, "context": context} for text in texts]
    posted = server.http.post("/normalize", json={"phrases": phrases, "top_k": 2})
    got = server.http.get("/normalize", params={"phrase": texts, "context": context, "top_k": 2})
    assert posted.json() == got.json()
    assert got.json()["index"] == normalizer.summary.model_dump()
    assert outline(got.json()["results"]) == outline(result.model_dump() for result in expected)
    assert posted.headers["cache-control"] == got.headers["cache-control"] == "no-store"


def test_annotate_and_concepts_answer_as_the_library_does(server, normalizer):
    texts = ["😀 She has a fever.", "", "All is well. " * 800 + "No fever."]
    results = server.http.post("/annotate", json={"texts": texts}).json()["results"]
    found = [[(m["start"], m["match"]["id"]) for m in result["mentions"]] for result in results]
    assert found == [[(m.start, m.match.id) for m in each.mentions] for each in normalizer.annotate(texts)]
    concept_id = normalizer.normalize(["fever"])[0].match.id
    assert server.http.get(f"/concepts/{concept_id}").json() == normalizer.concept(concept_id).model_dump()
    assert server.http.get("/concepts/no/such").status_code == 404


def test_info_describes_the_index_without_its_path(server, normalizer, index):
    reply = server.http.get("/info")
    info = reply.json()
    assert (info["index"]["id"], info["counts"]) == (normalizer.summary.id, normalizer.index.manifest.counts)
    assert (info["starter"], info["llm"], info["synonyms"]) == (False, False, False)
    assert info["limits"]["phrases"] == 10_000
    assert str(index.parent) not in reply.text


def test_odd_phrases_fail_alone_or_not_at_all(server):
    phrases = [
        " ",
        "x" * 3_001,
        "\0",
        "fe\0ver",
        "\ud800 fever",
        {"text": "🤒", "context": "\udfff"},
        "fever",
    ]
    reply = server.http.post("/normalize", content=json.dumps({"phrases": phrases}), headers=JSON)
    assert [result["status"] == "invalid" for result in reply.json()["results"]] == [True] * 3 + [False] * 4


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"topk": 3}, "topk"),
        ({"top_k": 101}, "top_k"),
        ({"semantic_types": ["T999"]}, "T999"),
        ({"sources": ["NOPE"]}, "NOPE"),
        ({"llm": "rewrite"}, "CUILINK_LLM_BASE_URL"),
        ({"method": "dense", "min_confidence": 0.5}, "min_confidence"),
        ({"min_confidence": "nan"}, "min_confidence"),
        ({"zebra rash": ""}, "Unknown option"),
    ],
)
def test_a_bad_option_is_named_and_the_phrase_is_not(server, options, named):
    posted = server.http.post("/normalize", json={"phrases": ["zebra rash"], **options})
    got = server.http.get("/normalize", params={"phrase": "zebra rash", **options})
    for reply in (posted, got):
        assert reply.status_code == 422
        assert named in reply.json()["detail"]
        assert "zebra" not in reply.text


BAD_BODIES = {
    "empty": ("/normalize", ""),
    "cut": ("/normalize", '{"phrases": ["zebra'),
    "not UTF-8": ("/normalize", b'{"phrases": ["zebra\xff"]}'),
    "one string": ("/normalize", '{"phrases": "zebra"}'),
    "number": ("/normalize", '{"phrases": [NaN, "zebra"]}'),
    "NaN": ("/normalize", '{"phrases": ["zebra"], "min_confidence": NaN}'),
    "infinity": ("/normalize", '{"phrases": ["zebra"], "top_k": Infinity}'),
    "huge number": ("/normalize", '{"phrases": ["zebra"], "top_k": ' + "9" * 5_000 + "}"),
    "surrogate key": ("/normalize", r'{"phrases": ["zebra"], "\ud800": 1}'),
    "surrogate source": ("/normalize", r'{"phrases": ["zebra"], "sources": ["\ud800\u0000"]}'),
    "surrogate type": ("/annotate", r'{"texts": ["zebra"], "semantic_types": ["\ud800"]}'),
    "surrogate method": ("/normalize", r'{"phrases": ["zebra"], "method": "\ud800"}'),
    "nested": ("/normalize", '{"phrases": ' + "[" * 500 + "]" * 500 + "}"),
    "nested deeply": ("/normalize", "[" * 100_000),
    "many phrases": ("/normalize", json.dumps({"phrases": ["zebra"] * 10_001})),
    "many candidates": ("/normalize", json.dumps({"phrases": ["zebra"] * 10_000, "top_k": 100})),
    "many sources": ("/normalize", json.dumps({"phrases": ["zebra"], "sources": ["SRCA"] * 1_001})),
    "many texts": ("/annotate", json.dumps({"texts": ["zebra"] * 1_001})),
    "long text": ("/annotate", json.dumps({"texts": ["zebra" * 40_001]})),
}


@pytest.mark.parametrize(("path", "body"), BAD_BODIES.values(), ids=BAD_BODIES)
def test_a_bad_body_is_refused_cleanly(server, path, body):
    reply = server.http.post(path, content=body, headers=JSON)
    assert reply.status_code in (400, 422)
    assert isinstance(reply.json()["detail"], str)
    assert "zebra" not in reply.text


def test_a_body_that_is_not_declared_as_json_gets_the_remedy(server):
    reply = server.http.post("/normalize", content='{"phrases": []}', headers={"Content-Type": "text/plain"})
    assert "Content-Type: application/json" in reply.json()["detail"]


def test_a_large_body_is_refused_from_its_header_or_while_it_streams(server):
    with connect(server) as connection:
        connection.request("POST", "/normalize", headers={**JSON, "Content-Length": MAX_BODY_BYTES + 1})
        assert connection.getresponse().status == 413
    reply = server.http.post("/normalize", content=(b" " * 2**20 for _ in range(33)), headers=JSON)
    assert reply.status_code == 413
    assert f"{MAX_BODY_BYTES:,}" in reply.json()["detail"]


def test_synonyms_need_a_file(server):
    reply = server.http.post("/synonyms", json={"synonyms": [{"phrase": "a", "id": None}]})
    assert reply.status_code == server.http.get("/synonyms").status_code == 409
    assert "--synonyms" in reply.json()["detail"]


def test_concurrent_clients_each_get_their_own_answer(server):
    def ask(number):
        options = {"sources": ["NOPE"]} if number % 10 == 0 else {}
        reply = server.http.post("/normalize", json={"phrases": [f"fever {number}"], **options})
        return reply.json()["results"][0]["phrase"] if reply.is_success else reply.status_code

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(ask, range(100))) == [f"fever {n}" if n % 10 else 422 for n in range(100)]


def test_a_big_batch_fills_its_lane_starves_nobody_and_leaves_with_its_client(server):
    batch = {"phrases": [f"pain number {number} in the left leg at night" for number in range(10_000)]}
    computed = server.metric("cuilink_turn_size_sum")
    with connect(server) as connection:
        connection.request("POST", "/normalize", json.dumps(batch), JSON)
        wait_for(lambda: server.metric("cuilink_pending_requests"))
        refused = server.http.post("/normalize", json=batch)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert server.http.get("/health").is_success
        assert server.http.get("/normalize?phrase=fever").is_success
        assert server.metric("cuilink_pending_requests") == 1
    wait_for(lambda: server.metric("cuilink_requests_total", status=499))
    assert server.metric("cuilink_pending_requests") == 0
    assert server.metric("cuilink_turn_size_sum") - computed < 10_000


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000"}, 200),
        ({"Host": "[::1]:9000"}, 200),
        ({"Host": "cuilink:8000"}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "https://terms.example.org", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Sec-Fetch-Site": "none"}, 200),
        ({"Host": "evil.example", "Origin": "http://evil.example", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "localhost.evil.example"}, 403),
        ({"Host": "127.0.0.1.evil.example"}, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9001"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": REFINE}, 403),
        ({"Referer": "http://evil.example/page"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
    ],
)
def test_only_the_services_own_names_and_pages_are_admitted(server, headers, status):
    reply = server.http.get("/info", headers=headers)
    assert reply.status_code == status
    assert "access-control-allow-origin" not in reply.headers


def test_a_link_from_elsewhere_may_open_the_page_but_not_frame_it(server):
    def status(destination):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        return server.http.get("/", headers=headers).status_code

    assert status("document") != 403
    assert status("iframe") == 403


def test_openrefine_is_admitted_under_reconcile_only(server):
    asking = {"Origin": REFINE, "Access-Control-Request-Method": "POST", "Sec-Fetch-Site": "same-site"}
    preflight = server.http.options("/reconcile", headers=asking)
    assert (preflight.status_code, preflight.headers["access-control-allow-origin"]) == (204, REFINE)
    frame = server.http.get(
        "/reconcile/preview", headers={"Referer": f"{REFINE}/", "Sec-Fetch-Site": "same-site"}
    )
    assert frame.status_code != 403
    assert "x-frame-options" not in frame.headers
    for path, origin in (
        ("/reconciled", REFINE),
        ("/normalize", REFINE),
        ("/reconcile", "http://evil.example"),
    ):
        assert server.http.options(path, headers={**asking, "Origin": origin}).status_code == 403


def test_replies_fit_the_openapi_spec(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    run = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
            *("--checks", checks, "--phases", "examples,fuzzing", "--max-examples", "15", "--seed", "1"),
            *("--suppress-health-check", "all"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "passed" in run.stdout
