"""Checks what the chart renders. `test_chart_install.py` installs it."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from tests.harness import ROOT
from triton_rag.gateway.app import ROUTES
from triton_rag.settings.pipeline import load_pipeline

pytestmark = pytest.mark.skipif(not shutil.which("helm"), reason="helm is not on PATH")

CHART = ROOT / "deploy/helm/triton-rag"
EVERYTHING = {
    "pipeline": 'extends = "gpu-vllm"\n[llm]\ngpus = [0, 1]\n[server]\nhttp_port = 1',
    "shared": {"url": "s3://rag/minilm"},
    "envSecret": "credentials",
    "cacheClaim": "models",
    "serviceAccountName": "rag",
    "server": {"gpus": 2, "drainSeconds": 90},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "autoscaling": {"enabled": True},
    "indexing": {"gpus": 0, "homeClaim": "home"},
}

# Uploads, users' own tokens, a hosted LLM and remote sources, with no GPU, keys or documents' claim.
HOSTED = {
    "pipeline": """extends = "cpu"
        [gateway.oidc]
        issuer = "https://login.example.invalid"
        audience = "rag"
        """,
    "keysSecret": "",
    "envSecret": "credentials",
    "shared": {"writable": True},
    "server": {"gpus": 0},
    "indexing": {"gpus": 0, "documentsClaim": "", "args": ["s3://documents/handbook"]},
}


def helm(values, *arguments):
    command = ["helm", *arguments, CHART, "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values, release="rag"):
    done = helm(values, "template", release)
    assert done.returncode == 0, done.stderr
    found = filter(None, yaml.safe_load_all(done.stdout))
    return {each["kind"] + each["metadata"]["name"].removeprefix(release): each for each in found}


def pods(objects):
    job = objects["CronJob-index"]["spec"]["jobTemplate"]
    return objects["Deployment"]["spec"]["template"], job["spec"]["template"]


def pipeline_of(objects, folder):
    for name, text in objects["ConfigMap"]["data"].items():
        (folder / name).write_text(text)
    return load_pipeline(str(folder / "pipeline.toml"))


def selects(selector, pod):
    return selector.items() <= pod["metadata"]["labels"].items()


@pytest.mark.parametrize("values", [{}, EVERYTHING])
def test_it_lints_and_its_pods_match_their_pipeline(values, tmp_path):
    assert (done := helm(values, "lint", "--strict")).returncode == 0, done.stdout
    pipeline = pipeline_of(objects := render(values), tmp_path)
    server, job = (pod["spec"] for pod in pods(objects))
    for pod in (server, job):
        mounts = {mount["name"] for mount in pod["containers"][0]["volumeMounts"]}
        assert mounts == {volume["name"] for volume in pod["volumes"]}
    [container] = server["containers"]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == len(pipeline.llm.gpus)
    for probe in ("startupProbe", "readinessProbe"):
        script, port = container[probe]["exec"]["command"]
        assert (ROOT / script.removeprefix("/opt/triton-rag/")).is_file()
        assert int(port) == pipeline.server.http_port
    [alive] = [route for route in ROUTES if route.path == container["livenessProbe"]["httpGet"]["path"]]
    assert not alive.keyed
    pause = int(container["lifecycle"]["preStop"]["exec"]["command"][1])
    assert server["terminationGracePeriodSeconds"] >= pause + pipeline.server.drain_seconds + 40
    assert pipeline.index.shared == ("s3://rag/minilm" if values else "/shared")
    assert pipeline.server.host == ("0.0.0.0" if values else "127.0.0.1")


def test_servers_may_write_and_do_without_keys_only_when_asked(tmp_path):
    def mounts(pod):
        return {each["name"]: each.get("readOnly") for each in pod["spec"]["containers"][0]["volumeMounts"]}

    assert mounts(pods(render({}))[0])["shared"] is True
    server, job = pods(objects := render(HOSTED))
    assert mounts(server)["shared"] is False
    assert "keys" not in mounts(server) and "documents" not in mounts(job)
    assert server["spec"]["containers"][0]["envFrom"] == [{"secretRef": {"name": "credentials"}}]
    assert pipeline_of(objects, tmp_path).gateway.oidc.audience == "rag"


def test_only_the_gateway_is_open_and_metrics_to_prometheus(tmp_path):
    pipeline = pipeline_of(objects := render(EVERYTHING), tmp_path)
    policy = objects["NetworkPolicy"]["spec"]
    sources = {port["port"]: rule["from"] for rule in policy["ingress"] for port in rule["ports"]}
    assert set(sources) == {pipeline.gateway.port, pipeline.server.metrics_port}
    assert "prometheus" in json.dumps(sources[pipeline.server.metrics_port])
    assert all(selects(policy["podSelector"]["matchLabels"], pod) for pod in pods(objects))
    assert selects(objects["ServiceMonitor"]["spec"]["selector"]["matchLabels"], objects["Service-metrics"])


def test_a_canary_joins_the_service_and_nothing_else():
    main, canary = render(EVERYTHING), render(EVERYTHING | {"canaryOf": "rag"}, "next")
    every_pod = [*pods(main), *pods(canary)]
    assert [selects(main["Service"]["spec"]["selector"], pod) for pod in every_pod] == [
        True,
        False,
        True,
        False,
    ]
    for selector in (
        main["Deployment"]["spec"]["selector"]["matchLabels"],
        main["Service-metrics"]["spec"]["selector"],
    ):
        assert [selects(selector, pod) for pod in every_pod] == [True, False, False, False]


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")
def test_the_autoscaler_counts_the_backlog_of_its_own_servers(tmp_path):
    objects = render(EVERYTHING)
    assert "replicas" not in objects["Deployment"]["spec"]
    queries = [trigger["metadata"]["query"] for trigger in objects["ScaledObject"]["spec"]["triggers"]]
    documented = (ROOT / "docs/monitoring.md").read_text()
    assert all(name in documented for name in re.findall(r"\b(?:rag|nv)_\w+", " ".join(queries)))
    readings = {
        "nv_inference_pending_request_count": 10,
        "rag_admit_waiting": 2,
        "rag_tickets_used": 6,
        "rag_tickets": 8,
    }
    series = [
        {
            "series": f'{name}{{model="admit",namespace="default",service="{service}",instance="{pod}"}}',
            "values": f"{value}x2",
        }
        for name, value in readings.items()
        for pod, service in {"a": "rag-metrics", "b": "rag-metrics", "c": "next-metrics"}.items()
    ]
    checks = [
        {"expr": query, "eval_time": "2m", "exp_samples": [{"labels": "{}", "value": value}]}
        for query, value in zip(queries, (24, 1.5), strict=True)
    ]
    case = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (file := tmp_path / "cases.yaml").write_text(yaml.safe_dump({"tests": [case]}))
    done = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("values", "cure"),
    [
        ({"serviceMonitor": {"enabled": True}, "networkPolicy": {"enabled": False}}, "keep networkPolicy"),
        ({"autoscaling": {"enabled": True}}, "set serviceMonitor.enabled"),
        ({"shared": {"url": "/mnt/releases"}}, "set shared.claim"),
        ({"keysSecret": ""}, "set keysSecret"),
        ({"indexing": {"documentsClaim": ""}}, "set indexing.documentsClaim"),
    ],
)
def test_values_that_cannot_work_are_refused(values, cure):
    assert cure in helm(values, "template", "rag").stderr
