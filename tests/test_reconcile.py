import json

import pandas as pd
import pytest
import reconciler
from mock_llm import MockLlm
from server import Server

from app.service.reconcile import BATCH_SIZE, MATCH_CONFIDENCE, _candidates, _Query

OPENREFINE = "http://127.0.0.1:3333"
FEVER, DYSPNEA, MARKUP = "C0015967", "C0013404", "C9000012"


@pytest.fixture(scope="module")
def llm():
    with MockLlm(lambda request: "fever") as mock:
        yield mock


@pytest.fixture(scope="module")
def server(index, llm):
    with Server(index, LLM_BASE_URL=llm.url, LLM_MODEL="mock") as server:
        yield server


def post(server, queries):
    return server.http.post("/reconcile", data={"queries": queries})


def ask(server, text, **fields):
    return post(server, json.dumps({"q0": {"query": text, **fields}})).json()["q0"]["result"]


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # The client's own use of pandas.
def test_a_real_client_reconciles_a_column(server):
    column = pd.Series(["pyrexia", "shortness of breath", "no fever"])
    found = reconciler.reconcile(column, type_id="T184", reconciliation_endpoint=f"{server.url}/reconcile")
    assert list(found["id"]) == [FEVER, DYSPNEA, FEVER]
    assert list(found["match"]) == [True, True, False]


def test_every_address_in_the_manifest_answers_openrefine(server):
    manifest = server.http.get("/reconcile").json()
    assert manifest["versions"] == ["0.2"]
    assert {"name", "identifierSpace", "schemaSpace"} <= set(manifest)
    urls = [manifest[kind]["url"].replace("{{id}}", FEVER) for kind in ("view", "preview")]
    urls += [f"{each['service_url']}{each['service_path']}?prefix=s" for each in manifest["suggest"].values()]
    for url in urls:
        reply = server.http.get(url, headers={"Origin": OPENREFINE})
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (200, OPENREFINE)
    assert ask(server, "fever", type=manifest["defaultTypes"][0]["id"]) == ask(server, "fever")


def test_the_manifest_follows_a_tls_proxy(server):
    manifest = server.http.get("/reconcile", headers={"X-Forwarded-Proto": "https"}).json()
    assert manifest["view"]["url"].startswith("https://")


def test_get_and_post_agree_and_every_key_has_a_result(server):
    queries = json.dumps(
        {"a": {"query": "fever", "limit": 2}, "b": {"query": " "}, "c": {}, "d": {"query": 7}}
    )
    reply = post(server, queries).json()
    assert reply == server.http.get("/reconcile", params={"queries": queries, "callback": "f"}).json()
    assert [len(reply[key]["result"]) for key in reply] == [2, 0, 0, 5]
    first, second = reply["a"]["result"]
    assert (first["id"], first["match"], second["match"]) == (FEVER, True, False)
    assert first["type"] == [{"id": "T184", "name": "Sign or Symptom"}]
    assert 100 >= first["score"] > second["score"]


@pytest.mark.parametrize("text", ["no fever", "cold", "fever and nausea", "quarterly tax return"])
def test_doubt_is_never_a_match_and_never_goes_to_the_llm(server, llm, text):
    candidates = ask(server, text, llm="rewrite")
    assert candidates
    assert not any(each["match"] for each in candidates)
    assert not llm.requests


def test_a_match_needs_confidence_and_a_single_concept(normalizer):
    (sure,) = normalizer.normalize(["fever"])
    weak = sure.match.model_copy(update={"confidence": MATCH_CONFIDENCE - 0.01})
    changes = ({}, {"match": weak, "candidates": [weak]}, {"parts": ["one", "two"]})
    found = [_candidates(sure.model_copy(update=change), _Query(), {})[0]["match"] for change in changes]
    assert found == [True, False, False]


def test_types_filter(server):
    assert ask(server, "cold", type="T070")[0]["name"] == "Cold temperature"
    either = ask(server, "ibuprofen", type=["T109", "T121"], limit=10**9)
    both = ask(server, "ibuprofen", type=["T109", "T121"], type_strict="all")
    assert (len(either), [each["name"] for each in both]) == (2, ["Ibuprofen"])


def test_the_context_property_explains_an_abbreviation(server):
    context = [{"pid": "context", "v": "Regional enteritis (RE) since May."}, {"pid": "x", "v": {"id": "1"}}]
    assert ask(server, "RE", properties=context)[0]["name"] == "Crohn disease"


def test_suggestions(server):
    def suggest(kind, **params):
        return [
            e["id"] for e in server.http.get(f"/reconcile/suggest/{kind}", params=params).json()["result"]
        ]

    assert suggest("entity", prefix="shortness of br")[0] == DYSPNEA
    assert suggest("entity", prefix=FEVER.lower()) == [FEVER]
    assert FEVER not in suggest("entity", prefix="fever", cursor=1)
    assert suggest("entity") == suggest("entity", prefix="fever", cursor=10**30) == []
    assert suggest("type", prefix="sympt") == suggest("type", prefix="t184") == ["T184"]


@pytest.mark.parametrize("path", ["/reconcile/preview", "/reconcile/view"])
def test_cards_are_escaped_and_framed_by_admitted_origins_only(server, path):
    framed = {"Referer": f"{OPENREFINE}/project", "Sec-Fetch-Site": "same-site"}
    reply = server.http.get(path, params={"id": MARKUP}, headers=framed)
    assert "&lt;b&gt;bold&lt;/b&gt; marker &amp; tag" in reply.text
    assert "<b>" not in reply.text
    assert "x-frame-options" not in reply.headers
    policy = reply.headers["content-security-policy"]
    assert policy.endswith(f"frame-ancestors 'self' {OPENREFINE} http://localhost:3333")
    assert server.http.get(path, params={"id": "C0"}).status_code == 404


@pytest.mark.parametrize(
    "queries",
    [
        "",
        "zebra",
        '["zebra"]',
        '{"zebra": "zebra"}',
        '{"zebra": {"query": ["zebra"]}}',
        '{"zebra": {"query": "zebra", "limit": 0}}',
        '{"zebra": {"query": "zebra", "limit": NaN}}',
        '{"zebra": {"query": "zebra", "type": {"zebra": 1}}}',
        '{"zebra": {"query": "zebra", "type": "T999"}}',
        '{"zebra": {"query": "zebra", "type": "\\ud800"}}',
        '{"zebra": {"query": "zebra", "properties": ["zebra"]}}',
        pytest.param("[" * 50_000, id="nested"),
    ],
)
def test_malformed_queries_are_refused_without_being_quoted(server, queries):
    reply = post(server, queries)
    assert reply.status_code == 422
    assert "zebra" not in reply.json()["detail"] + server.log


def test_odd_characters_are_no_failure(server):
    for queries in ({"\ud800": {"query": "a\0 🤒"}}, {"q": {"query": "\ud800"}}, {"q": {"\ud800": 1}}):
        assert post(server, json.dumps(queries)).status_code == 200


def test_a_batch_is_bounded(server):
    batches = [{n: {"query": "fever"} for n in range(size)} for size in (BATCH_SIZE, BATCH_SIZE + 1)]
    assert [post(server, json.dumps(batch)).status_code for batch in batches] == [200, 413]
    assert post(server, "a" * (2**20 + 1)).status_code == 400
