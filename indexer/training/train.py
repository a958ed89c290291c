"""`cuilink train`: labelled phrases and an index in, a better index out."""

from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import numpy as np
import torch

from cuilink.arrays import Floats, Ints
from cuilink.data import anchor_phrases
from cuilink.encoder import Encoder
from cuilink.index.examples import FOLDER, Examples
from cuilink.index.folder import Index
from cuilink.index.manifest import Calibration, Manifest, Training
from cuilink.models import EncoderSpec, checksum_model, describe_model
from cuilink.ranking.hits import Ranking
from cuilink.ranking.learned import Learned, evidence, mention_text, trust_inputs
from cuilink.ranking.linker import Linker, chunks
from cuilink.ranking.query import Query
from cuilink.ranking.ranker import logit
from indexer.calibrate import fit_platt
from indexer.noise import misspelt
from indexer.progress import say
from indexer.training import combine, targets
from indexer.training.lessons import Lesson, garbled, names_of, read_lessons, split
from indexer.training.mention_encoder import Labelled, MentionEncoder, Schedule
from indexer.training.options import TrainOptions
from indexer.workspace import check_destination, copy_index, seal, workspace

_MISSPELT_SHARE = 0.15
_REPLAYED_SHARE = 0.3  # Names of untaught concepts in each epoch, so that the encoder keeps them apart.
_SMOOTHING = 0.1  # Coders often disagree between near synonyms.
_FEWEST_STEPS = 100


def train_index(examples: Path, index: Path, out: Path, options: TrainOptions | None = None) -> Manifest:
    options = options or TrainOptions()
    check_destination(out, options.overwrite)
    opened = Index(index, options.device)
    lessons = read_lessons(examples, opened.catalog, options.encoding)
    base = opened.manifest.name_encoder
    if options.model:
        base = describe_model(options.model, options.pooling, base.max_length, fallback="mean")
    torch.manual_seed(options.seed)
    with workspace(out, options.overwrite) as work:
        copy_index(index, opened.manifest, work, without=(f"{FOLDER}/",))
        manifest = seal(work, _Trainer(opened, lessons, base, options, work).run())
    say(f"Index {manifest.id} is in {out}")
    return manifest


@dataclass(frozen=True)
class _Read:
    """Lessons as a query would see them."""

    lessons: list[Lesson]
    queries: list[Query]
    mentions: list[str]
    plain: Floats


class _Trainer:
    def __init__(
        self, index: Index, lessons: list[Lesson], base: EncoderSpec, options: TrainOptions, work: Path
    ) -> None:
        self.index, self.base, self.options, self.work = index, base, options, work
        self.linker, self.rng, self.count = Linker(index), Random(options.seed), len(lessons)
        self.paper = options.recipe == "paper"
        self.training, self.validation = map(self._read, split(lessons, index.catalog, self.rng))
        self.taught: Ints = np.unique([lesson.concepts[0] for lesson in self.training.lessons])
        self.hard, others = targets.negatives(
            index, self.taught, self.training.plain, np.random.default_rng(options.seed)
        )
        concepts = np.concatenate([self.taught, self.hard, others])
        self.row_of = {concept: row for row, concept in enumerate(concepts.tolist())}
        self.targets = (targets.descriptions if self.paper else targets.centres)(index, concepts)
        if options.retrofit:
            self.targets = targets.retrofitted(index, concepts, self.targets)

    def run(self) -> Manifest:
        before = self._rank(self.validation)
        accuracy_before = float(self._right(before).mean())
        say(f"Validation accuracy before training: {accuracy_before:.1%} of {len(before):,} phrases")
        model = MentionEncoder(self.base, self.targets, self.index.name_encoder.device)
        training, validation = self._labelled(self.training), self._labelled(self.validation)
        schedule = self._schedule(len(training), model.model.config.hidden_size)
        model.fit(lambda: self._epoch(training), validation, schedule, self.rng)

        examples = self._save(model, self.training)
        fit = self._fit_combination(examples, before, accuracy_before)
        texts = [lesson.text for lesson in self.validation.lessons]
        learned = Learned(self.index, examples, fit)
        after = learned.revise(texts, self.validation.queries, self.validation.plain, before, None)
        right = self._right(after)
        fit.accuracy_after = float(right.mean())
        say(f"Validation accuracy after training: {fit.accuracy_after:.1%}")

        if self.count:  # Validation is over, so its phrases are taught too.
            last = replace(
                schedule, epochs=schedule.epochs // 2 + 1, learning_rate=schedule.learning_rate / 2
            )
            model.fit(lambda: self._epoch(training + 2 * validation), [], last, self.rng)
            examples = self._save(model, self.training, self.validation)
        examples.save(self.work)
        calibration = (
            fit_platt(logit(np.array([ranking.chance for ranking in after])), right)
            if self.count >= 300
            else Calibration()
        )
        update = {"query_encoder": self.index.query_encoder.spec, "training": fit, "calibration": calibration}
        return self.index.manifest.model_copy(update=update)

    def _read(self, lessons: list[Lesson]) -> _Read:
        texts = [lesson.text for lesson in lessons]
        queries = self.linker.reader.read(texts, [lesson.context for lesson in lessons])
        return _Read(lessons, queries, list(map(mention_text, texts, queries)), self.linker.encode(queries))

    def _rank(self, read: _Read) -> list[Ranking]:
        parts = (
            self.linker.by_vocabulary(read.queries[c], read.plain[c], None, 1)
            for c in chunks(len(read.queries))
        )
        return [ranking for part in parts for ranking in part]

    def _right(self, rankings: list[Ranking]) -> np.ndarray[tuple[int, ...], np.dtype[np.bool_]]:
        pairs = zip(rankings, self.validation.lessons, strict=True)
        return np.array([ranking.hits[0].concept in lesson.concepts for ranking, lesson in pairs])

    def _labelled(self, read: _Read) -> list[Labelled]:
        return [
            (text, self.row_of[lesson.concepts[0]])
            for text, lesson in zip(read.mentions, read.lessons, strict=True)
        ]

    def _schedule(self, lessons: int, width: int) -> Schedule:
        size = min(self.options.batch_size, max(8, lessons // 8))
        epochs = min(
            30,
            max(
                4 if lessons > 5_000 else 12 if width < 512 or self.paper else 6,
                _FEWEST_STEPS * size // lessons,
            ),
        )
        rate = 2e-4 if width < 512 else 7e-5 if width < 1_024 else 2e-5
        return Schedule(
            self.options.epochs or epochs,
            self.options.learning_rate or rate,
            size,
            0 if self.paper else _SMOOTHING,
        )

    def _epoch(self, training: list[Labelled]) -> list[Labelled]:
        if self.paper:
            return training
        rng, catalog = self.rng, self.index.catalog
        noisy = [
            (misspelt(text, rng) if rng.random() < _MISSPELT_SHARE else text, row) for text, row in training
        ]
        replayed = rng.sample(self.hard.tolist(), min(len(self.hard), int(_REPLAYED_SHARE * len(training))))
        return noisy + [
            (rng.choice(names_of(catalog, concept, 8)), self.row_of[concept]) for concept in replayed
        ]

    def _save(self, model: MentionEncoder, *reads: _Read) -> Examples:
        """Write the encoder, open it as a service would, and embed the examples with it."""
        name = f"{FOLDER}/query-encoder"
        model.save(self.work / name)
        place = {
            "id": name,
            "revision": None,
            "inside_index": True,
            "checksum": checksum_model(self.work / name),
        }
        encoder = Encoder(self.base.model_copy(update=place), self.options.device, index=self.work)
        self.index.query_encoder = encoder
        labelled = [lesson for read in reads for lesson in self._labelled(read)]
        labels = np.array([row for _, row in labelled])
        order = np.argsort(labels, kind="stable")
        return Examples(
            concepts=self.taught,
            targets=self.targets[: len(self.taught)],
            labels=labels[order],
            plain=np.concatenate([read.plain for read in reads])[order],
            trained=encoder.encode([text for text, _ in labelled])[order],
        )

    def _fit_combination(
        self, examples: Examples, rankings: list[Ranking], accuracy_before: float
    ) -> Training:
        gauge = self.index.gauge

        def kinds_of(read: _Read, ranked: list[Ranking]) -> Floats:
            return evidence(
                examples, gauge, read.plain, self.index.query_encoder.encode(read.mentions), ranked
            )

        def untaught(lessons: list[Lesson]) -> Floats:
            read = self._read(lessons)
            ranked = self._rank(read)
            return trust_inputs(kinds_of(read, ranked), gauge, ranked, np.ones(len(self.taught), bool))

        kinds = kinds_of(self.validation, rankings)
        labels = np.array([row for _, row in self._labelled(self.validation)])
        own = labels[:, None] == np.arange(len(self.taught))
        everyday = untaught([Lesson(phrase, ()) for phrase in anchor_phrases("everyday")[::3]])
        groups = [(trust_inputs(kinds, gauge, rankings, own | True), True, 1.0), (everyday, False, 0.3)]
        # A phrase whose own concept is hidden stands for the phrases of concepts that have no examples.
        open_share = 1 - len(self.taught) / len(self.index.catalog)
        groups.append((trust_inputs(kinds, gauge, rankings, ~own), False, open_share))
        if len(self.hard):
            concepts = self.rng.choices(self.hard.tolist(), k=len(labels))
            names = [Lesson(self.rng.choice(names_of(self.index.catalog, c, 8)), ()) for c in concepts]
            noisy = [garbled(name, self.rng) if number % 2 else name for number, name in enumerate(names)]
            groups.append((untaught(noisy), False, open_share))
        return Training(
            recipe=self.options.recipe,
            base_model=self.base.name,
            examples=self.count,
            seed=self.options.seed,
            evidence_weights=combine.PAPER_WEIGHTS if self.paper else combine.fit_evidence(kinds, labels),
            trust_weights=combine.fit_trust(groups),
            accuracy_before=accuracy_before,
            accuracy_after=0,
        )
