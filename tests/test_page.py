"""The page in headless Chromium, and the routes that read and write its files."""

import base64
import csv
import io
import os
import shutil
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mock_llm import MockLlm
from playwright.sync_api import expect, sync_playwright
from server import Server

from app.service.uploads import LIMITS

KEY = "page-key"
MARKUP = "<b>bold</b> marker & tag"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
VISITS = "\ufeffVisits;\r\nid;Complaint\r\n007;pyrexia\r\nNA;qzxv wug\r\n;\r\n9;cold\r\n10;pyrexia\r\n"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def llm():
    with MockLlm(lambda request: "dyspnea") as mock:
        yield mock


@pytest.fixture(scope="module")
def server(index, llm, tmp_path_factory):
    synonyms = tmp_path_factory.mktemp("page") / "synonyms.csv"
    with Server(index, API_KEYS=KEY, SYNONYMS=synonyms, LLM_BASE_URL=llm.url, LLM_MODEL="mock") as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CUILINK_TEST_CHROMIUM") or shutil.which("chromium")
    if not path:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("There is no chromium on PATH, and CUILINK_TEST_CHROMIUM is not set.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as own:
        yield own


@pytest.fixture
def page(browser, server):
    """Every test also checks where requests go, and that the console has no error but a refusal."""
    urls, errors = [], []
    with browser.new_context(base_url=server.url) as context:
        context.on("request", lambda request: urls.append(request.url))
        context.on("weberror", lambda error: errors.append(str(error.error)))
        context.on("console", lambda line: errors.append(line.text) if line.type == "error" else None)
        yield context.new_page()
    assert all(url.startswith((f"{server.url}/", "data:")) and "?" not in url for url in urls)
    assert [error for error in errors if "status of 401" not in error and "status of 422" not in error] == []


def enter(page, view=""):
    page.goto(f"/{view}")
    page.get_by_label("API key").fill(KEY)
    page.keyboard.press("Enter")
    expect(page.locator("#limits")).not_to_be_empty()


def paste(page, *phrases):
    page.locator("#new").evaluate("details => details.open = true")
    page.get_by_label("Paste phrases").fill("\n".join(phrases))
    page.get_by_role("button", name="Start review").click()


def download(page):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download").click()
    return started.value.path().read_bytes()


def upload(server, content, suffix, route="read", **fields):
    body = {"content": base64.b64encode(content).decode(), "suffix": suffix, **fields}
    return server.http.post(f"/uploads/{route}", json=body)


def test_search_shows_concepts_as_text_and_asks_the_llm_only_when_told(page, llm):
    enter(page)
    first = page.locator(".card").first
    page.get_by_label("Phrase", exact=True).fill(MARKUP)
    expect(first.locator(".name")).to_have_text(MARKUP)
    assert page.locator("main b").count() == 0
    page.get_by_label("Phrase", exact=True).fill("pyrexia")
    page.keyboard.press("Enter")
    for text in ("Fever", "C0015967", "Sign or Symptom", "“Pyrexia”", "%", "SRCA"):
        expect(first).to_contain_text(text)
    assert not llm.requests
    page.locator("#llm").select_option("rewrite")
    page.get_by_role("button", name="Search").click()
    expect(page.locator(".verdict")).to_contain_text("The LLM’s term: dyspnea")


def test_the_starter_is_credited_and_absent_features_are_hidden(page, server):
    changes = {"notice": "This is the starter.", "credit": "Uses HPO.", "llm": False, "synonyms": False}
    info = server.http.get("/info").json() | changes
    page.route("**/info", lambda route: route.fulfill(json=info))
    page.goto("/")
    expect(page.get_by_text("This is the starter.")).to_be_visible()
    expect(page.locator("footer")).to_contain_text("Uses HPO.")
    expect(page.locator("#llm")).to_be_hidden()


def test_parts_are_listed(page, server):
    reply = server.http.post("/normalize", json={"phrases": ["nausea"]}).json()
    (result,) = reply["results"]
    result["parts"] = [{"start": 0, "end": 1, "text": MARKUP, "negated": True, "match": result["match"]}]
    page.route("**/normalize", lambda route: route.fulfill(json=reply))
    enter(page)
    page.keyboard.type("x\n")
    expect(page.locator(".parts li")).to_have_text(f"“{MARKUP}”: Nausea C0027497 negated")


def test_the_key_lasts_for_the_tab_only(page):
    page.goto("/")
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The key was refused.")
    enter(page)
    page.reload()
    expect(page.locator("#phrase")).to_be_focused()
    other = page.context.new_page()
    other.goto("/")
    expect(other.get_by_label("API key")).to_be_visible()


def test_a_file_is_reviewed_by_keyboard_reloaded_downloaded_and_learned_from(page, server):
    enter(page, "#review")
    page.locator("#file").set_input_files(
        {"name": "v.csv", "mimeType": "text/csv", "buffer": VISITS.encode()}
    )
    page.get_by_role("button", name="Start review").click()
    expect(page.get_by_role("alert")).to_contain_text("“Phrase column”")
    page.get_by_label("Phrase column").fill("complaint")
    page.keyboard.press("Enter")
    expect(page.locator("#queue li").last).to_contain_text("pyrexia")
    expect(page.locator("#current h2")).to_contain_text("qzxv wug")
    page.keyboard.type("/=1+1 dilution note\n")
    expect(page.locator("#queue")).to_be_focused()
    page.keyboard.press("1")
    expect(page.locator("#current h2")).to_contain_text("cold")
    second = page.locator("#choices .name").nth(1).inner_text()
    page.keyboard.type("20u")
    expect(page.locator("#tally")).to_have_text("2 of 3 phrases reviewed")

    page.on("dialog", lambda dialog: dialog.accept())
    download(page)
    page.reload()
    expect(page.locator("#current h2")).to_have_text("pyrexia 2 rows")
    page.keyboard.press("Enter")
    text = download(page).decode()
    rows = list(csv.reader(io.StringIO(text), delimiter=";"))
    assert [";".join(row[:2]) for row in rows] == VISITS.splitlines()
    results = [dict(zip(rows[1], row, strict=True)) for row in rows[2:]]
    assert [(row["cuilink_name"], row["cuilink_review"]) for row in results] == [
        ("Fever", "accepted"),
        ("'=1+1 dilution note", "searched"),
        ("", ""),
        (second, "corrected"),
        ("Fever", "accepted"),
    ]
    assert results[1]["cuilink_confidence"] == ""

    page.get_by_role("button", name="Save 2 synonyms").click()
    expect(page.get_by_role("status")).to_have_text("Saved 2 synonyms.")
    saved = {each["phrase"]: each["name"] for each in server.http.get("/synonyms").json()["synonyms"]}
    assert saved == {"qzxv wug": "=1+1 dilution note", "cold": second}
    assert "qzxv" not in server.log


def test_a_denial_survives_a_correction_and_makes_no_synonym(page):
    enter(page, "#review")
    paste(page, "no fever", "=1+1 dilution note")
    page.get_by_role("option", name="no fever").click()
    page.keyboard.press("2")
    expect(page.get_by_text("other sheets")).to_be_hidden()
    expect(page.get_by_role("button", name="Save 0 synonyms")).to_be_disabled()
    _, denied, formula = openpyxl.load_workbook(io.BytesIO(download(page))).active.rows
    assert (denied[1].value, denied[-1].value) == ("negated", "corrected")
    assert (formula[0].value, formula[0].data_type) == ("=1+1 dilution note", "s")


def test_a_workbook_comes_with_a_word_on_what_the_download_lacks(page, tmp_path):
    book = openpyxl.Workbook()
    for cell in ("phrase", "nausea"):
        book.active.append([cell])
    book.save(tmp_path / "in.xlsx")
    enter(page, "#review")
    page.locator("#file").set_input_files(tmp_path / "in.xlsx")
    page.get_by_role("button", name="Start review").click()
    expect(page.get_by_text("other sheets")).to_be_visible()


def test_work_is_replaced_or_erased_only_with_consent(page):
    enter(page, "#review")
    paste(page, "nausea")
    page.get_by_role("button", name="No concept").click()
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    paste(page, "insomnia")
    expect(page.locator("#start")).to_be_enabled()
    assert asked == ["Replace the review of “Pasted list” and its 1 decision?"]
    other = page.context.new_page()
    enter(other, "#review")
    expect(other.locator("#queue")).to_contain_text("nauseaNo concept")
    other.on("dialog", lambda dialog: dialog.accept())
    other.get_by_role("button", name="Erase it").click()
    for tab in (other, page):
        expect(tab.locator("#queue li")).to_have_count(0)
        expect(tab.locator("#limits")).not_to_be_empty()
        expect(tab.locator("#stored")).to_be_hidden()


def test_ten_thousand_phrases_resume_after_a_failure_and_draw_one_page(page, server):
    (result,) = server.http.post("/normalize", json={"phrases": ["fever"]}).json()["results"]
    batches = []

    def answer(route):
        batches.append(route.request.post_data_json["phrases"])
        if len(batches) == 3:
            route.fulfill(status=422, json={"detail": "Refused."})
        else:
            route.fulfill(json={"results": [result] * len(batches[-1])})

    page.route("**/normalize", answer)
    enter(page, "#review")
    content = "\n".join(f"phrase {number}" for number in range(10_000)).encode()
    page.locator("#file").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": content})
    page.get_by_role("button", name="Start review").click()
    expect(page.get_by_role("button", name="Continue")).to_be_visible()
    page.reload()
    expect(page.locator("#queue li")).to_have_count(50)
    assert batches[3] == batches[2]
    page.keyboard.press("End")
    page.keyboard.press("0")
    lines = download(page).decode().splitlines()
    assert len(lines) == 10_001
    assert lines[-1].split() == ["phrase", "9999", "no_match", "corrected"]


def test_docs_render_and_try_a_request(page):
    page.goto("/docs")
    operation = page.locator("#operations-status-health")
    operation.get_by_text("/health").click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text('"ok"')
    page.locator("#operations-search-normalize .opblock-summary-path").click()
    expect(page.locator("#operations-search-normalize textarea")).to_contain_text("short of breath")


def test_pages_have_a_strict_policy_and_only_assets_are_served(server):
    for path in ("/", "/docs"):
        policy = server.http.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
    for name in ("index.html", "..%2Fpage.py", "__init__.py"):
        assert server.http.get(f"/static/{name}").status_code == 404


def test_an_encoding_can_be_named(server):
    content = "phrase,context\nMénière,ear\nMénière,\nMénière,ear\n".encode("cp1252")
    assert "“Encoding”" in upload(server, content, ".csv").json()["detail"]
    assert upload(server, content, ".CSV", encoding="cp1252").json()["entries"] == [
        {"text": "Ménière", "context": "ear", "rows": 2},
        {"text": "Ménière", "context": None, "rows": 1},
    ]


def test_typed_files_keep_their_types(server):
    file = io.BytesIO()
    pq.write_table(pa.table({"n": [7], "phrase": ["fever"]}), file)
    answers = [{"result": {"phrase": "", "status": "no_match"}}]
    assert upload(server, file.getvalue(), ".parquet").json()["format"] == "parquet"
    replies = [
        upload(server, file.getvalue(), ".parquet", "write", format="parquet", answers=answers * count)
        for count in range(3)
    ]
    assert [reply.status_code for reply in replies] == [422, 200, 422]
    assert pq.read_table(io.BytesIO(replies[1].content))["n"].to_pylist() == [7]


def test_bad_and_oversized_files_are_refused(server):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("sheet.xml", bytes(LIMITS.unpacked_bytes + 1))
    cases = [
        (b"", "", "no phrases"),
        (b"zebra", ".xlsx", "damaged"),
        (b"zebra", ".parquet", "damaged"),
        (b"zebra", ".pdf", "not a table format"),
        (b"z" * (LIMITS.bytes + 1), "", "bytes"),
        (packed.getvalue(), ".xlsx", "unpacked"),
        (b"zebra\n" * (LIMITS.rows + 1), "", "rows"),
        (b"phrase" + b"," * 9_999 + b"\nzebra" * 201, ".csv", "cells"),
        (b"".join(b"%d\n" % number for number in range(LIMITS.phrases + 1)), "", "distinct phrases"),
    ]
    for content, suffix, cause in cases:
        reply = upload(server, content, suffix)
        assert (reply.status_code, cause in reply.text, "zebra" in reply.text) == (422, True, False), cause
