"""Judged rows to the figures of `cuilink evaluate`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, get_args

from pydantic import BaseModel, Field

from cuilink.errors import InputError
from cuilink.schema import IndexSummary, Options, Status
from indexer.evaluation.gold import TOP, Labelled, Outcome, judge
from indexer.evaluation.measures import (
    CurvePoint,
    Reliability,
    Scored,
    precision_curve,
    reliability,
    share,
    wilson,
)
from indexer.evaluation.rewrites import LlmUse, llm_use

if TYPE_CHECKING:
    from cuilink.normalizer import Normalizer


class Evaluation(BaseModel):
    """Shares are fractions, and None where there is nothing to take a share of."""

    index: IndexSummary
    options: Options
    rows: int
    covered: int
    coverage: float
    merged: int = Field(description="Uncovered rows with a retired id whose concept the index has.")
    accuracy: float
    accuracy_covered: float | None
    interval: tuple[float, float] | None
    interval_covered: tuple[float, float] | None
    top5: float | None
    top5_covered: float | None
    f1: float = Field(description="2a / (1 + a) for the accuracy a, as in the paper.")
    statuses: dict[str, int]
    answered: float | None
    precision: float | None
    right_kept: float | None = Field(description="Share of right first candidates that were answered.")
    uncovered_declined: float | None
    calibration: Reliability | None
    calibration_covered: Reliability | None
    curve: list[CurvePoint]
    curve_covered: list[CurvePoint]
    llm: LlmUse | None
    outcomes: list[Outcome] = Field(exclude=True, repr=False)


def evaluate(
    normalizer: "Normalizer", rows: Iterable[Labelled], options: Options | None = None
) -> Evaluation:
    options = options or Options()
    outcomes = judge(normalizer, rows, options)
    if not outcomes:
        raise InputError("There are no rows to evaluate.")
    covered = [each for each in outcomes if each.known]
    uncovered = [each for each in outcomes if not each.known]
    right, right_covered = [each.right for each in outcomes], [each.right for each in covered]
    scored, scored_covered = _scored(outcomes), _scored(covered)
    accuracy = sum(right) / len(right)
    statuses = Counter(each.result.status for each in outcomes)
    catalog, full = normalizer.index.catalog, options.method == "full"
    return Evaluation(
        index=normalizer.summary,
        options=options,
        rows=len(outcomes),
        covered=len(covered),
        coverage=len(covered) / len(outcomes),
        merged=sum(
            any(catalog.same_concept(label) is not None for label in each.row.ids) for each in uncovered
        ),
        accuracy=accuracy,
        accuracy_covered=share(right_covered),
        interval=wilson(right),
        interval_covered=wilson(right_covered),
        top5=_in_top(outcomes),
        top5_covered=_in_top(covered),
        f1=2 * accuracy / (1 + accuracy),
        statuses={status: statuses[status] for status in get_args(Status)},
        answered=share([each.result.match is not None for each in outcomes]),
        precision=share([each.right for each in outcomes if each.result.match]),
        right_kept=share([each.result.match is not None for each in outcomes if each.right]),
        uncovered_declined=share([each.result.match is None for each in uncovered]),
        calibration=reliability(scored) if full and scored else None,
        calibration_covered=reliability(scored_covered) if full and scored_covered else None,
        curve=precision_curve(scored, len(outcomes)),
        curve_covered=precision_curve(scored_covered, len(covered)),
        llm=None if options.llm == "off" else llm_use(normalizer.index, outcomes),
        outcomes=outcomes,
    )


def _scored(outcomes: Sequence[Outcome]) -> Scored:
    return [(each.score, each.right) for each in outcomes if each.score is not None]


def _in_top(outcomes: Sequence[Outcome]) -> float | None:
    return share([each.rank is not None and each.rank <= TOP for each in outcomes])
