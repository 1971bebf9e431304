import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.harness import ROOT
from tests.monitoring.watching import DEPLOY, program
from triton_rag.settings.pipeline import load_pipeline

CASES = Path(__file__).with_name("alert_cases.yaml")


def run(*command, **environment):
    return subprocess.run(command, capture_output=True, text=True, env={"PATH": os.defpath, **environment})


def compose(*files, **environment):
    arguments = [f"--file={DEPLOY / name}" for name in ("compose.yaml", *files)]
    command = [program("docker-compose"), f"--env-file={os.devnull}", *arguments, "config", "--format=json"]
    return run(*command, **environment)


def test_promtool_accepts_the_configuration_and_passes_the_alert_cases():
    for arguments in (("check", "config", DEPLOY / "prometheus/prometheus.yaml"), ("test", "rules", CASES)):
        done = run(program("promtool"), *arguments)
        assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_has_a_case_that_fires_and_a_runbook_entry():
    (group,) = yaml.safe_load((DEPLOY / "prometheus/alerts.yaml").read_text())["groups"]
    links = {rule["alert"]: rule["annotations"]["runbook"] for rule in group["rules"]}
    checks = [
        check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]
    ]
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == links.keys()
    headings = re.findall(r"^## (Rag\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert links == {name: f"docs/runbook.md#{name.lower()}" for name in headings}


def test_compose_has_no_default_password():
    done = compose()
    assert done.returncode != 0 and "GRAFANA_PASSWORD" in done.stderr


@pytest.mark.parametrize(
    ("files", "environment", "target"),
    [
        ((), {}, "cpu"),
        (("compose.gpu.yaml",), {}, "trtllm"),
        (("compose.gpu.yaml",), {"ENGINE": "vllm"}, "vllm"),
    ],
)
def test_compose_is_valid_and_stays_on_loopback(files, environment, target):
    done = compose(*files, GRAFANA_PASSWORD="chosen", **environment)
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]
    server = services["server"]

    assert server["build"] == services["index"]["build"] and server["build"]["target"] == target
    assert {"source": "state", "target": "/data"}.items() <= server["volumes"][0].items()
    assert re.search(
        rf"^FROM .* AS {target}$", (ROOT / server["build"]["dockerfile"]).read_text(), re.MULTILINE
    )
    assert ("deploy" in server) == (target != "cpu") and int(server["shm_size"]) >= 2 << 30
    mounts = [volume for service in services.values() for volume in service["volumes"]]
    assert all(Path(mount["source"]).is_dir() for mount in mounts if mount["type"] == "bind")

    pipeline = load_pipeline(f"{ROOT}{server['command'][-1]}")
    assert target in ("cpu", pipeline.llm.engine)
    assert pipeline.server.host == pipeline.gateway.host == "127.0.0.1"
    assert f"127.0.0.1:{pipeline.server.metrics_port}" in (DEPLOY / "prometheus/prometheus.yaml").read_text()
    assert "--web.listen-address=127.0.0.1:9090" in services["prometheus"]["command"]
    assert services["grafana"]["environment"]["GF_SERVER_HTTP_ADDR"] == "127.0.0.1"
    assert not any("ports" in service for service in services.values())
