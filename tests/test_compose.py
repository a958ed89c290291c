import re
from pathlib import Path, PurePosixPath

import pytest
import yaml

from app.service.settings import ServiceSettings
from app.settings import IndexSettings
from cuilink.llm import LlmSettings

ROOT = Path(__file__).parents[1]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
BUILT = {name: service for name, service in SERVICES.items() if "build" in service}
INDEXERS = [name for name, service in BUILT.items() if "entrypoint" in service]
SERVERS = [name for name in BUILT if name not in INDEXERS]


def test_a_plain_up_starts_one_server():
    assert [name for name, service in SERVICES.items() if "profiles" not in service] == ["cuilink"]


def test_ports_are_distinct_and_on_loopback():
    published = [port.split(":") for service in SERVICES.values() for port in service.get("ports", [])]
    assert {address for address, _, _ in published} == {"127.0.0.1"}
    assert len({port for _, port, _ in published}) == len(published)
    assert not any("network_mode" in service for service in SERVICES.values())


@pytest.mark.parametrize("name", SERVERS)
def test_a_server_admits_its_own_name_and_the_proxys(name):
    assert {name, "nginx"} <= set(SERVICES[name]["environment"]["CUILINK_ALLOWED_HOSTS"].split(","))


@pytest.mark.parametrize("name", SERVERS)
def test_a_server_has_no_llm_by_default_and_cannot_change_an_index(name):
    assert not any(value for key, value in SERVICES[name]["environment"].items() if "_LLM_" in key)
    assert "indexes:/indexes:ro" in SERVICES[name]["volumes"]


def test_every_variable_is_a_setting():
    fields = [*ServiceSettings.model_fields, *IndexSettings.model_fields]
    fields += [f"llm_{name}" for name in LlmSettings.model_fields]
    passed = {name for name in SERVICES["cuilink"]["environment"] if name.startswith("CUILINK_")}
    assert passed <= {f"CUILINK_{name.upper()}" for name in fields}


@pytest.mark.parametrize("name", INDEXERS)
def test_an_indexer_only_reads_the_release_and_writes_inside_a_volume(name):
    *_, source, _, out = SERVICES[name]["entrypoint"]
    *volumes, release = SERVICES[name]["volumes"]
    assert (release["target"], release["read_only"]) == (source, True)
    assert f"indexes:{PurePosixPath(out).parent}" in volumes


def test_targets_exist_and_the_default_is_the_cpu():
    stages = re.findall(r"^FROM .* AS (\w+)$", (ROOT / "Dockerfile").read_text(), re.M)
    assert stages[-1] == "cpu"
    assert {service["build"]["target"] for service in BUILT.values()} == {"cpu", "gpu"} <= set(stages)


def test_the_build_context_is_an_allow_list():
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    assert all((ROOT / rule[1:]).exists() for rule in rules if rule.startswith("!"))
