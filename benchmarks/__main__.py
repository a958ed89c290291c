"""Run the benchmarks and print their tables. Indexes are built once and kept in the work folder."""

import argparse
from pathlib import Path

from benchmarks import accuracy, agreement, fit_ranker, gpu, interfaces, running_text, soak, speed, training
from benchmarks.sets import Bench

BENCHMARKS = {
    "accuracy": accuracy.run,
    "ablation": fit_ranker.ablate,
    "running-text": running_text.run,
    "agreement": agreement.run,
    "speed": speed.run,
    "growth": speed.growth,
    "interfaces": interfaces.run,
    "training": training.run,
    "soak": lambda bench: soak.run(bench.folder("hpo", "minilm")),
    "gpu": gpu.run,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    tasks = BENCHMARKS | {"fit-ranker": fit_ranker.fit}
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(tasks)}; by default all but the last"
    )
    parser.add_argument("--data", type=Path, required=True, help="the data sets; see docs/benchmarks.md")
    parser.add_argument("--work", type=Path, required=True, help="about 65 GB for everything")
    args = parser.parse_args()
    if unknown := set(args.names) - tasks.keys():
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    args.work.mkdir(parents=True, exist_ok=True)
    for name in args.names or BENCHMARKS:
        print(f"## {name}\n", flush=True)
        tasks[name](Bench(args.data.resolve(), args.work.resolve()))
