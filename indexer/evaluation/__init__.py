"""Measure a normalizer against labelled phrases."""

from indexer.evaluation.gold import GoldRow, Outcome, judge, read_gold
from indexer.evaluation.report import Evaluation, evaluate

__all__ = ["Evaluation", "GoldRow", "Outcome", "evaluate", "judge", "read_gold"]
