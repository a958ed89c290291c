"""States that a real server cannot cheaply be put in."""

import asyncio
import base64
import threading
from contextlib import closing

import httpx

from app.service import uploads
from app.service.factory import create_app
from app.service.logs import JsonFormatter
from app.service.settings import ServiceSettings
from indexer.starter import BUILD_COMMAND, CREDIT


def call(normalizer, ask, **settings):
    async def with_client():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://localhost"
        ) as client:
            return await ask(client)

    app = create_app(normalizer, ServiceSettings(**settings))
    with closing(app.state.engine):
        return asyncio.run(with_client())


def get(normalizer, path):
    return call(normalizer, lambda client: client.get(path))


def test_info_presents_the_starter_and_hides_a_models_folder(normalizer, monkeypatch):
    manifest = normalizer.index.manifest.model_copy(update={"starter": True, "credit": CREDIT})
    monkeypatch.setattr(normalizer.index, "manifest", manifest)
    monkeypatch.setattr(normalizer.summary, "model", "/home/someone/sapbert")
    info = get(normalizer, "/info").json()
    assert (info["starter"], info["credit"], info["index"]["model"]) == (True, CREDIT, "sapbert")
    assert BUILD_COMMAND in info["notice"]


def test_a_crash_is_a_500_that_leads_to_its_log_line_and_quotes_nothing(normalizer, monkeypatch, caplog):
    def crash(phrases, options):
        raise RuntimeError(phrases)

    monkeypatch.setattr(normalizer, "normalize", crash)
    caplog.handler.setFormatter(JsonFormatter())
    reply = get(normalizer, "/normalize?phrase=zebra")
    assert reply.status_code == 500
    assert reply.headers["x-request-id"] in reply.json()["detail"]
    assert all(part in caplog.text for part in (reply.headers["x-request-id"], "RuntimeError", "in crash"))
    assert "zebra" not in reply.text + caplog.text


def test_uploads_beyond_the_queue_are_refused_until_it_drains(normalizer, monkeypatch):
    release, open_input = threading.Event(), uploads.open_input

    def held(*arguments, **options):
        assert release.wait(60)
        return open_input(*arguments, **options)

    async def ask(client):
        read = {"content": base64.b64encode(b"fever").decode()}
        write = read | {"format": "csv", "answers": [{"result": {"phrase": "", "status": "no_match"}}]}
        bodies = [("read", read), ("write", write)] * 2
        sent = [asyncio.create_task(client.post(f"/uploads/{to}", json=body)) for to, body in bodies]
        refused = await next(asyncio.as_completed(sent))
        release.set()
        return refused, await asyncio.gather(*sent), await client.post("/uploads/read", json=read)

    monkeypatch.setattr(uploads, "open_input", held)
    refused, replies, later = call(normalizer, ask, queue_requests=3)
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert sorted(reply.status_code for reply in replies) == [200, 200, 200, 503]
    assert later.json()["entries"] == [{"text": "fever", "context": None, "rows": 1}]
