"""Run as a program: builds that die, each in a forked child so that the imports are paid for once.

After each failure it prints what the old index answers; at the end, the id of the resumed build.
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import transformers.models.bert.modeling_bert  # noqa: F401
from conftest import AWKWARD, MODEL

import indexer.build
import indexer.shards
from cuilink import CuilinkError, Normalizer
from cuilink.index import vectors
from indexer.build import BuildOptions, build_index

vectors.SHARD_ROWS = 20
STAGES = [
    (indexer.shards, "flush", 2),  # The second shard is written but not yet renamed.
    (indexer.build, "write_metadata", 1),
    (indexer.build, "write_lexicon", 1),
    (indexer.build, "write_shortlist", 1),
    (indexer.build, "seal", 1),
]


def in_child(work):
    if not (pid := os.fork()):
        try:
            print(json.dumps(work()), flush=True)
        except CuilinkError as error:
            print(json.dumps(str(error)), flush=True)
        os._exit(0)
    if os.WIFSIGNALED(os.waitpid(pid, 0)[1]):
        print('"killed"', flush=True)


def build(out):
    return build_index(AWKWARD, out, BuildOptions(model=MODEL, overwrite=True)).id


def build_until(out, module, name, calls):
    original, done = getattr(module, name), []

    def dying(*arguments):
        done.append(original(*arguments))
        if len(done) == calls:
            os.kill(os.getpid(), signal.SIGKILL)

    setattr(module, name, dying)
    return build(out)


def answer(out):
    return Normalizer.from_index(out).normalize(["a high fever"])[0].match.id


if __name__ == "__main__":
    fault, out = sys.argv[1], Path(sys.argv[2])
    if fault == "kill":
        for stage in STAGES:
            in_child(lambda stage=stage: build_until(out, *stage))
            in_child(lambda: answer(out))
        in_child(lambda: build(out.with_name("uninterrupted")))
    else:
        in_child(lambda: build(out))
        in_child(lambda: answer(out))
        subprocess.run(["mount", "-o", "remount,size=64m", out.parent], check=True)
    in_child(lambda: build(out))
    in_child(lambda: answer(out))
