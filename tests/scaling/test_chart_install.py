"""Installs and upgrades the chart in a real API server, under the `restricted` pod security level."""

import json
import shutil
import subprocess

import pytest

from tests.harness import wait_for
from tests.scaling.control_plane import PROGRAMS, control_plane
from tests.scaling.test_chart import CHART, EVERYTHING, HOSTED

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(not all(map(shutil.which, ["helm", *PROGRAMS])), reason="needs helm and Kubernetes"),
]


class Namespace:
    def __init__(self, api, folder, name):
        self.api, self.folder, self.name = api, folder, name
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        api.post("/api/v1/namespaces", json={"metadata": {"name": name, "labels": labels}}).raise_for_status()
        self.core = f"/api/v1/namespaces/{name}"
        api.post(f"{self.core}/serviceaccounts", json={"metadata": {"name": "rag"}}).raise_for_status()

    def helm(self, *arguments, values=None):
        login = ["--kubeconfig", self.folder / "kubeconfig", "--namespace", self.name]
        command = [shutil.which("helm"), *login, *arguments, *([] if values is None else ["--values", "-"])]
        environment = {"HOME": str(self.folder)}
        done = subprocess.run(
            command, input=json.dumps(values), env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    def pod(self, condition):
        """Waits for a pod, which the controllers can create only if it is admitted."""
        return wait_for(
            lambda: next(filter(condition, self.api.get(f"{self.core}/pods").json()["items"]), None)
        )

    def server(self, tag):
        pod = self.pod(lambda pod: pod["spec"]["containers"][0]["image"] == f"triton-rag:{tag}")
        return pod["spec"]["containers"][0]

    def run_indexing_job(self):
        batch = f"/apis/batch/v1/namespaces/{self.name}"
        job = self.api.get(f"{batch}/cronjobs/rag-index").json()["spec"]["jobTemplate"]
        self.api.post(f"{batch}/jobs", json=job | {"metadata": {"name": "first"}}).raise_for_status()
        return self.pod(lambda pod: pod["metadata"]["labels"].get("job-name") == "first")


@pytest.fixture(scope="module")
def namespace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    with control_plane(folder) as api:
        yield lambda name: Namespace(api, folder, name)


def define(api, group, version, kind):
    """Stands in for an operator's definition, without its schema."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    body = {
        "metadata": {"name": f"{names['plural']}.{group}"},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions},
    }
    api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=body).raise_for_status()
    wait_for(lambda: api.get(f"/apis/{group}/{version}/{names['plural']}").is_success)


@pytest.mark.parametrize(("name", "values"), [("everything", EVERYTHING), ("hosted", HOSTED)])
def test_its_pods_are_admitted_and_it_upgrades(namespace, name, values):
    cluster = namespace(name)
    if name == "everything":
        define(cluster.api, "keda.sh", "v1alpha1", "ScaledObject")
        define(cluster.api, "monitoring.coreos.com", "v1", "ServiceMonitor")
    cluster.helm("install", "rag", CHART, "--set", "image.tag=first", values=values)
    cluster.server("first")
    pod = cluster.run_indexing_job()
    cluster.helm("upgrade", "rag", CHART, "--set", "image.tag=second", values=values)
    cluster.server("second")
    cluster.helm("install", "next", CHART, "--set", "image.tag=canary,canaryOf=rag", values=values)
    cluster.server("canary")

    # The level really is enforced.
    del pod["spec"]["securityContext"]
    refused = cluster.api.post(
        f"{cluster.core}/pods", json={"metadata": {"name": "lax"}, "spec": pod["spec"]}
    )
    assert refused.status_code == 403 and "restricted" in refused.text
