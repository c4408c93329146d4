import json
import re
import shutil
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
import yaml

from gateway.config.load import load
from tests.support.installs import ROOT, clean_environment

DEPLOY = ROOT / "deploy"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def loaded(text, folder):
    for name in ("openai", "APP_KEY"):
        (folder / name).write_text("key")
    (folder / "c.yaml").write_text(re.sub(r"/run/gateway-\w+", str(folder), text))
    return load(str(folder / "c.yaml"), environ={"APP_KEY": "a", "GATEWAY_KEY": "b"})


@pytest.mark.parametrize("kind", ["sidecar", "shared"])
def test_a_pod_fits_its_config(kind, tmp_path):
    folder = DEPLOY / "kubernetes" / kind
    config = loaded((folder / "gateway.yaml").read_text(), tmp_path)
    pod = yaml.safe_load((folder / "deployment.yaml").read_text())["spec"]["template"]["spec"]
    container = pod["initContainers" if kind == "sidecar" else "containers"][0]
    assert {"name": "admin", "containerPort": config.admin_listen.port} in container["ports"]
    assert pod["terminationGracePeriodSeconds"] > config.drain_timeout + 10
    assert config.listen.is_local == (kind == "sidecar") == (not config.clients)


def test_the_compose_file_fits_its_config_and_its_files_exist(tmp_path):
    config = loaded((DEPLOY / "gateway.yaml").read_text(), tmp_path)
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    mounted = [volume.split(":")[0] for s in services.values() for volume in s["volumes"]]
    assert all((DEPLOY / path).exists() for path in mounted if path.startswith("."))
    assert urlsplit(config.store.url).hostname in services
    assert int(services["gateway"]["stop_grace_period"][:-1]) > config.drain_timeout
    assert (
        f"gateway:{config.admin_listen.port}" in (DEPLOY / "prometheus/prometheus.yml").read_text()
    )


def kustomize(folder, home):
    """Some builds of kubectl first ask a cluster for its version, so it is given a closed port."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cluster = {"server": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        config = {
            "clusters": [{"name": "none", "cluster": cluster}],
            "contexts": [{"name": "none", "context": {"cluster": "none"}}],
            "current-context": "none",
        }
        (home / "kubeconfig").write_text(json.dumps(config))
        environ = clean_environment(home, KUBECONFIG=str(home / "kubeconfig"))
        return subprocess.check_output([shutil.which("kubectl"), "kustomize", folder], env=environ)


@needs("kubectl")
@pytest.mark.parametrize(("kind", "more"), [("sidecar", 0), ("shared", 7)])
def test_kustomize_builds(kind, more, tmp_path):
    built = kustomize(DEPLOY / "kubernetes" / kind, tmp_path)
    assert len(list(yaml.safe_load_all(built))) == 3 + more and b"toolstream-gateway:0.2.0" in built


def test_the_operators_rules_are_the_alerts_and_its_monitor_gives_their_job():
    folder = DEPLOY / "kubernetes/prometheus-operator"
    alerts = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())
    assert yaml.safe_load((folder / "rules.yaml").read_text())["spec"] == alerts, "make rules"
    monitor = yaml.safe_load((folder / "monitor.yaml").read_text())["spec"]
    (job,) = monitor["podMetricsEndpoints"][0]["relabelings"]
    assert f'{job["targetLabel"]}="{job["replacement"]}"' in alerts["groups"][0]["rules"][0]["expr"]
    for kind in ("sidecar", "shared"):
        deployment = yaml.safe_load((DEPLOY / "kubernetes" / kind / "deployment.yaml").read_text())
        labels = deployment["spec"]["template"]["metadata"]["labels"]
        assert monitor["selector"]["matchLabels"].items() <= labels.items()


def test_every_alert_has_a_rule_test():
    alerts = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
    tests = yaml.safe_load((DEPLOY / "prometheus/alerts.test.yml").read_text())["tests"]
    checks = [check for test in tests for check in test["alert_rule_test"]]
    fired = {check["alertname"] for check in checks if check.get("exp_alerts")}
    assert fired == {rule["alert"] for rule in alerts}


@needs("kubectl")
def test_kustomize_takes_the_operators_component(tmp_path):
    shutil.copytree(DEPLOY / "kubernetes", tmp_path, dirs_exist_ok=True)
    file = tmp_path / "sidecar/kustomization.yaml"
    file.write_text(file.read_text().replace("# components:", "components:"))
    built = yaml.safe_load_all(kustomize(file.parent, tmp_path))
    assert {"PodMonitor", "PrometheusRule"} <= {resource["kind"] for resource in built}


@needs("systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    unit = (DEPLOY / "systemd/gateway.service").read_text()
    (tmp_path / "gateway.service").write_text(
        unit.replace("/opt/gateway/bin/gateway", sys.executable)
    )
    checked = subprocess.run(
        ["systemd-analyze", "verify", tmp_path / "gateway.service"], capture_output=True
    )
    assert checked.returncode == 0 and b"gateway.service" not in checked.stdout + checked.stderr


@needs("promtool")
@pytest.mark.parametrize(
    "command",
    ["check rules alerts.yml", "test rules alerts.test.yml", "check config prometheus.yml"],
)
def test_promtool(command):
    checked = subprocess.run(
        ["promtool", *command.split()], cwd=DEPLOY / "prometheus", capture_output=True
    )
    assert checked.returncode == 0, checked
