"""The phrases to learn from: the user's examples, and the vocabulary's synonyms where those are few."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np

from cuilink.errors import InputError
from cuilink.index.catalog import Catalog
from cuilink.index.store import take
from cuilink.schema import MAX_PHRASE_LENGTH
from cuilink.text import fold, printable
from indexer.evaluation.gold import gold_rows
from indexer.noise import chatty, misspelt
from indexer.progress import say

_RARE = 10  # A concept with fewer examples gets its synonyms as well.
_VALIDATION_SHARE = 0.1
_FEWEST_TO_VALIDATE = 30
_SYNONYM_CONCEPTS = 4_000  # When there are no labels: the concepts with the most names.


@dataclass(frozen=True)
class Lesson:
    text: str
    concepts: tuple[int, ...]  # The first is taught; any is right.
    context: str | None = None


def read_lessons(path: Path, catalog: Catalog, encoding: str | None) -> list[Lesson]:
    """Reports every row that cannot be used, by line."""
    lessons, unusable = [], []
    for row in gold_rows(path, encoding):
        line, label = row.line, "|".join(row.ids)
        concepts = tuple(concept for concept in map(catalog.same_concept, row.ids) if concept is not None)
        if not 0 < len(row.phrase) <= MAX_PHRASE_LENGTH:
            unusable.append(f"line {line}: the phrase is blank or over {MAX_PHRASE_LENGTH:,} characters")
        elif not concepts:
            shown = (
                any(map(str.isdigit, label)) and " " not in label
            )  # Else perhaps a phrase in the wrong column.
            unusable.append(
                f"line {line}: " + (f"the id {label[:40]} is not in the index" if shown else "no valid id")
            )
        else:
            lessons.append(Lesson(printable(row.phrase), concepts, row.context and printable(row.context)))
    for problem in unusable:
        say(f"{path.name}, {problem}")
    if unusable and not lessons:
        raise InputError(f"{path}: no row has an id of this index. Are the labels from another vocabulary?")
    if unusable:
        say(f"Left out {len(unusable):,} rows, listed above; training on the other {len(lessons):,}.")
    return lessons


def names_of(catalog: Catalog, concept: int, most: int) -> list[str]:
    strings = catalog.atom_string[catalog.concept_starts[concept] : catalog.concept_starts[concept + 1]]
    return take(catalog.strings, list(dict.fromkeys(strings.tolist()))[:most])


def split(lessons: list[Lesson], catalog: Catalog, rng: Random) -> tuple[list[Lesson], list[Lesson]]:
    """Training and validation lessons. No phrase is in both."""
    if not lessons:
        return _from_synonyms(catalog, rng)
    phrases = sorted({fold(lesson.text) for lesson in lessons})
    held = set(rng.sample(phrases, round(len(phrases) * _VALIDATION_SHARE)))
    training = [lesson for lesson in lessons if fold(lesson.text) not in held]
    validation = [lesson for lesson in lessons if fold(lesson.text) in held]
    counts = Counter(lesson.concepts[0] for lesson in training)
    for concept in sorted({lesson.concepts[0] for lesson in lessons}):
        training += [
            Lesson(name, (concept,)) for name in names_of(catalog, concept, max(1, _RARE - counts[concept]))
        ]
    if (missing := _FEWEST_TO_VALIDATE - len(validation)) > 0:
        say("There are few examples, so validation also uses noisy copies of them and will look too good.")
        validation += [garbled(lesson, rng) for lesson in rng.choices(training, k=missing)]
    return training, validation


def garbled(lesson: Lesson, rng: Random) -> Lesson:
    return Lesson(chatty(misspelt(lesson.text, rng), rng), lesson.concepts, lesson.context)


def _from_synonyms(catalog: Catalog, rng: Random) -> tuple[list[Lesson], list[Lesson]]:
    concepts: Sequence[int] = np.argsort(-np.diff(catalog.concept_starts), kind="stable")[
        :_SYNONYM_CONCEPTS
    ].tolist()
    training = [
        Lesson(name, (concept,)) for concept in sorted(concepts) for name in names_of(catalog, concept, 5)
    ]
    say(f"No labelled rows: training on {len(training):,} names, and validating on noisy copies of them.")
    size = min(500, max(_FEWEST_TO_VALIDATE, len(training)))
    return training, [garbled(lesson, rng) for lesson in rng.choices(training, k=size)]
