import csv
import json

import numpy as np
import pytest
from mock_llm import MockLlm, Raw

from app.cli import main
from cuilink import Normalizer, Options
from cuilink.errors import InputError
from cuilink.index.manifest import check_files, read_manifest
from cuilink.llm import Llm, LlmSettings
from cuilink.ranking.ranker import logit, sigmoid
from indexer.calibrate import calibrate_index, fit_platt
from indexer.evaluation import GoldRow, evaluate, read_gold
from indexer.evaluation.measures import precision_curve, reliability, wilson

FEVER, DYSPNEA, NAUSEA = "C0015967", "C0013404", "C0027497"
GOLD = f"phrase,id\npyrexia,X | {FEVER}\n\nshortness of breath,{DYSPNEA}\nfever,{NAUSEA}\n=qzx,C0\nzzkq,\n"


@pytest.fixture
def gold(tmp_path):
    (tmp_path / "gold.csv").write_text(GOLD)
    return tmp_path / "gold.csv"


def test_gold_keeps_alternatives_blanks_and_lines(gold):
    rows = read_gold(gold)
    assert rows[0] == GoldRow("pyrexia", ("X", FEVER), None, 2)
    assert rows[-1] == GoldRow("zzkq", (), None, 7)


def test_the_contract_figures(normalizer, gold):
    report = evaluate(normalizer, read_gold(gold), Options(method="exact"))
    assert (report.rows, report.covered, report.accuracy, report.accuracy_covered) == (5, 3, 2 / 5, 2 / 3)
    assert report.f1 == pytest.approx(4 / 7)
    assert (report.answered, report.precision, report.uncovered_declined) == (3 / 5, 2 / 3, 1)
    assert report.calibration is report.llm is None


def test_a_declined_row_still_counts_by_its_first_candidate(normalizer):
    report = evaluate(normalizer, [("feverish", (FEVER,), None)], Options(min_confidence=1))
    assert (report.accuracy, report.right_kept, report.statuses["no_match"]) == (1, 0, 1)


def test_nothing_covered_gives_nulls(normalizer):
    report = json.loads(evaluate(normalizer, [("", (), None)]).model_dump_json())
    assert (report["accuracy"], report["accuracy_covered"], report["curve"]) == (0, None, [])


def test_rewrites_are_scored_and_failures_counted(normalizer):
    terms = {"burning up": "FEVER", "queasy": "geographic map"}
    rows = [("burning up", (FEVER,), None), ("queasy", (NAUSEA,), None), ("fever", (FEVER,), None)]
    with (
        MockLlm(lambda request: terms.get(request.phrase) or Raw(200, b"rubbish")) as mock,
        Llm(LlmSettings(base_url=mock.url, model="mock", retries=0, max_phrases=2)) as llm,
    ):
        helped = Normalizer(normalizer.index, llm=llm)
        use = evaluate(helped, rows, Options(method="dense", llm="rewrite")).llm
        assert (use.asked, use.calls_saved, use.errors, use.rewrites) == (3, 0, 1, 2)
        assert use.rewrite_exact == use.rewrite_cosine_50 == use.rewrite_cosine_80 == 0.5
        assert evaluate(helped, rows[2:], Options(llm="auto")).llm.calls_saved == 1


def test_the_command_writes_json_errors_and_a_plot(index, gold, tmp_path, capsys):
    files = ["--errors", str(tmp_path / "errors.csv"), "--plot", str(tmp_path / "curves.png")]
    assert (
        main(["evaluate", str(gold), "--index", str(index), "--min-confidence", "0", "--json", *files]) == 0
    )
    out = capsys.readouterr().out
    assert json.loads(out)["accuracy"] == 0.4 and "pyrexia" not in out
    errors = list(csv.DictReader((tmp_path / "errors.csv").read_text().splitlines()))
    assert [(row["line"], row["covered"]) for row in errors] == [("5", "yes"), ("6", "no"), ("7", "no")]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert main(["evaluate", str(gold), "--index", str(index), "--method", "dense"]) == 0
    assert "0.667" in capsys.readouterr().out


def test_errors_never_replace_the_gold_file(gold):
    assert main(["evaluate", str(gold), "--index", "unused", "--errors", str(gold)]) == 1
    assert gold.read_text() == GOLD


def test_wilson_interval():
    assert wilson([True] * 8 + [False] * 2) == pytest.approx((0.490, 0.943), abs=1e-3)


def test_calibration_error_ignores_the_order_of_ties():
    assert reliability([(0.5, True)] * 50 + [(0.5, False)] * 50).error == 0
    assert reliability([(0.9, False)] * 10 + [(0.2, False)] * 10).error == pytest.approx(0.55)


def test_a_threshold_never_splits_ties():
    curve = precision_curve([(0.9, True), (0.5, True), (0.5, False)], 4)
    assert [(point.answered, point.precision) for point in curve] == [(0.25, 1), (0.75, 2 / 3)]


def test_platt_finds_the_truth_and_keeps_the_slope_positive():
    random = np.random.default_rng(0)
    raw = random.normal(0, 3, 20_000)
    fit = fit_platt(raw, random.random(len(raw)) < sigmoid(0.5 * raw - 1))
    assert (fit.slope, fit.intercept) == pytest.approx((0.5, -1), abs=0.06)
    assert fit_platt(raw, raw < 0).slope > 0


def test_calibrating_again_gives_the_same_fit(index, normalizer, tmp_path):
    rows = [(f"fever for {days} days", (FEVER,) if days % 4 == 0 else (), None) for days in range(40)]
    first = calibrate_index(rows, index, tmp_path / "first")
    second = calibrate_index(rows, tmp_path / "first", tmp_path / "second")
    assert second.manifest.calibration == (fit := first.manifest.calibration)
    assert read_manifest(index).calibration.rows == 0
    check_files(tmp_path / "second", second.manifest, checksums=True)
    before, after = (
        each.normalize(["fever for 3 days"])[0].candidates[0].confidence
        for each in (normalizer, Normalizer.from_index(tmp_path / "second"))
    )
    assert after == pytest.approx(sigmoid(fit.slope * logit(before) + fit.intercept), abs=0.01)
    with pytest.raises(InputError, match="Too few rows"):
        calibrate_index(rows, index, tmp_path / "third", covered_only=True)
