"""A real Kubernetes control plane on loopback. It has no nodes, so pods are admitted and never run."""

import json
import secrets
import shutil
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx2
import trustme

from tests.harness import free_ports, wait_for

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager")


@contextmanager
def control_plane(folder):
    """Yields an administrator's client, and writes the same login to `folder/kubeconfig`."""
    etcd, peers, port = free_ports(3)
    authority, token, url = trustme.CA(), secrets.token_hex(16), f"https://127.0.0.1:{port}"
    authority.cert_pem.write_to_path(trusted := folder / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := folder / "tls.pem")
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    login = {
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(trusted)}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **login}))
    with ExitStack() as stack:
        processes = []

        def start(program, **flags):
            arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
            log = stack.enter_context((folder / f"{program}.log").open("w"))
            process = subprocess.Popen([shutil.which(program), *arguments], env={}, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
            processes.append(process)

        def is_ready():
            assert all(process.poll() is None for process in processes), f"see the logs in {folder}"
            with suppress(httpx2.TransportError):
                return api.get("/readyz").is_success

        start(
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls=f"http://127.0.0.1:{etcd}",
            advertise_client_urls=f"http://127.0.0.1:{etcd}",
            listen_peer_urls=f"http://127.0.0.1:{peers}",
            initial_advertise_peer_urls=f"http://127.0.0.1:{peers}",
            initial_cluster=f"default=http://127.0.0.1:{peers}",
        )
        start(
            "kube-apiserver",
            etcd_servers=f"http://127.0.0.1:{etcd}",
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            secure_port=port,
            tls_cert_file=pem,
            tls_private_key_file=pem,
            token_auth_file=folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer=url,
            service_account_key_file=pem,
            service_account_signing_key_file=pem,
            service_cluster_ip_range="10.0.0.0/24",
        )
        verify, headers = ssl.create_default_context(cafile=trusted), {"Authorization": f"Bearer {token}"}
        api = httpx2.Client(base_url=url, verify=verify, headers=headers, trust_env=False, timeout=60)
        stack.enter_context(api)
        wait_for(is_ready, 180)
        start(
            "kube-controller-manager",
            kubeconfig=folder / "kubeconfig",
            controllers="deployment,replicaset,job,serviceaccount",
            secure_port=0,
            leader_elect="false",
            flex_volume_plugin_dir=folder / "plugins",
        )
        yield api
