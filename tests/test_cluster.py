"""Against a real Ray cluster, in a network namespace with only loopback: Ray cannot be kept from DNS."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from conftest import AWKWARD, MODEL
from huggingface_hub.constants import HF_HUB_CACHE
from server import wait_for

from app.cli import main
from cuilink.errors import OptionError, ServiceError
from cuilink.index.manifest import read_manifest
from cuilink.index.vectors import Vectors
from indexer.cluster import spread

ADDRESS = "127.0.0.1:6379"
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
DRIVER = """
import json, os, signal, sys, uuid
from pathlib import Path
from cuilink.errors import CuilinkError, InputError
from indexer.cluster import spread

address, marker = sys.argv[1], Path(sys.argv[2])

def call(worker, number):
    if number == 7 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    if number < 0:
        raise InputError("refused") if number == -1 else ValueError("secret phrase")
    return number, worker, os.getpid()

report = {"answers": [], "ahead": 0, "errors": []}
def numbers():
    for number in range(40):
        report["ahead"] = max(report["ahead"], number - len(report["answers"]))
        yield number

with spread(address, lambda: uuid.uuid4().hex, call) as run:
    for answer in run(numbers()):
        report["answers"].append(answer)
    for bad in (-1, -2):
        try:
            list(run([bad]))
        except CuilinkError as error:
            report["errors"].append(f"{type(error).__name__}: {error}")
print(json.dumps(report))
"""


@pytest.fixture(scope="module")
def python():
    """Starts Python beside the cluster."""
    if not shutil.which("nsenter") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs unshare, nsenter, ip and the right to make a user namespace")
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # Short, because Ray puts Unix sockets in it.
        # Without this file Ray asks the clouds' metadata addresses, even with its usage statistics off.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}\n")
        env = os.environ | {
            "HOME": home,
            "HF_HUB_CACHE": HF_HUB_CACHE,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or it finds its address by a route to 8.8.8.8.
            "RAY_memory_monitor_refresh_ms": "0",
        }
        log = Path(home) / "log"
        flags = "--head --block --node-ip-address 127.0.0.1 --port 6379 --num-cpus 2 --num-gpus 0"
        flags += " --include-dashboard false --disable-usage-stats --object-store-memory 100000000"
        with log.open("w") as file:
            head = psutil.Popen(
                [*ISOLATED, sys.executable, "-u", "-m", "ray.scripts.scripts", "start", *flags.split()],
                env=env,
                stdout=file,
                stderr=file,
            )
        try:
            wait_for(lambda: "runtime started" in log.read_text() or head.poll() is not None)
            assert head.poll() is None, log.read_text()
            inside = ["nsenter", f"--target={head.pid}", "--user", "--net", "--preserve-credentials"]
            yield lambda *arguments: psutil.Popen(
                [*inside, sys.executable, *map(str, arguments)], env=env, stdout=subprocess.PIPE, text=True
            )
        finally:
            for process in [head, *head.children(recursive=True)] if head.poll() is None else []:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            head.communicate()


def test_order_back_pressure_and_errors_with_a_worker_killed(python, tmp_path):
    report = json.loads(python("-c", DRIVER, ADDRESS, tmp_path / "killed").communicate(timeout=120)[0])
    assert (tmp_path / "killed").exists()
    assert [number for number, _, _ in report["answers"]] == list(range(40))
    assert len({worker for _, worker, _ in report["answers"]}) == len({pid for *_, pid in report["answers"]})
    assert report["ahead"] <= 4
    assert report["errors"][0] == "InputError: On a Ray worker: refused"
    assert "ValueError" in report["errors"][1] and "secret" not in report["errors"][1]


def test_a_file_gets_the_same_answers_with_a_worker_killed(python, index, tmp_path):
    source = tmp_path / "in.txt"
    source.write_text("".join(f"fever for {number % 60} days\n" for number in range(100)))
    command = ["normalize", "--index", str(index), "--input", str(source), "--method", "dense", "--output"]
    driver = python("-m", "app", *command, "-", "--ray", ADDRESS)

    def busy_worker():
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if "".join(process.cmdline()).startswith("ray::_work"):
                    return process
        assert driver.poll() is None
        return None

    wait_for(busy_worker).kill()
    assert main([*command, str(tmp_path / "alone.tsv")]) == 0
    assert driver.communicate(timeout=180)[0] == (tmp_path / "alone.tsv").read_text()


def test_a_build_gives_the_same_vectors(python, index, tmp_path):
    driver = python(
        "-m", "app", "build", AWKWARD, "--model", MODEL, "--out", tmp_path / "ix", "--ray", ADDRESS
    )
    driver.communicate(timeout=180)
    assert read_manifest(tmp_path / "ix").counts == read_manifest(index).counts
    ours, theirs = (Vectors(folder) for folder in (index, tmp_path / "ix"))
    rows = np.arange(read_manifest(index).counts["strings"])
    assert (ours.take(rows) * theirs.take(rows)).sum(axis=1).min() > 0.999


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(OptionError, match="pip install ray"), spread("auto", dict, dict.get):
        pass


def test_a_malformed_address_never_starts_a_cluster(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", object())
    with pytest.raises(OptionError, match="HOST:PORT"), spread("local", dict, dict.get):
        pass


def test_a_closed_port_fails_at_once(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", object())
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ServiceError, match="No Ray cluster"), spread(address, dict, dict.get):
            pass
