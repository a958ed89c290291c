"""States that a real server cannot cheaply be put in."""

import asyncio
from contextlib import closing

import httpx

from app.service.factory import create_app
from app.service.logs import JsonFormatter
from app.service.settings import ServiceSettings
from indexer.starter import BUILD_COMMAND, CREDIT


def get(normalizer, path):
    async def ask():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://localhost"
        ) as client:
            return await client.get(path)

    app = create_app(normalizer, ServiceSettings())
    with closing(app.state.engine):
        return asyncio.run(ask())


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
