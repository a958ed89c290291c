import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = [sys.executable, Path(__file__).with_name("broken_builds.py")]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks and mounts")


def lines(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, check=False)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def test_a_build_killed_at_each_stage_spares_the_old_index_and_resumes(other_index, tmp_path):
    printed, said = lines(*PROGRAM, "kill", shutil.copytree(other_index, tmp_path / "index"))
    *failures, uninterrupted, resumed, answer = printed
    assert failures == ["killed", "X1"] * 5
    assert (resumed, answer) == (uninterrupted, "C0015967")  # The id is a hash of every file.
    assert "31 to embed, 0 from the previous index, 20 done earlier" in said


def test_a_full_disk_spares_the_old_index_and_the_build_resumes(other_index, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("needs a mount namespace for a small disk")
    size = sum(path.stat().st_size + 4_096 for path in other_index.rglob("*")) + 1_500_000
    script = f'mount -t tmpfs -o size={size} none "$1" && cp -r "$2" "$1/index" && "$3" "$4" disk "$1/index"'
    (error, old, _, new), said = lines(
        "unshare", "-rm", "sh", "-c", script, "sh", tmp_path, other_index, *PROGRAM
    )
    assert "cannot be written" in error
    assert (old, new) == ("X1", "C0015967")
    assert "0 to embed, 0 from the previous index, 51 done earlier" in said
