"""The deployment files name only what the product has. `deploy/check` asks each tool about their syntax."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client import Counter, Gauge, Histogram
from typer.main import get_command

from sidecart.streams import monitoring
from sidecart.streams.cli import app
from sidecart.streams.gateway import metrics
from sidecart.streams.gateway_settings import GatewaySettings
from sidecart.streams.settings import Settings

DEPLOY = Path(__file__).parents[2] / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
MANIFESTS = [found for path in (DEPLOY / "kubernetes").iterdir() for found in yaml.safe_load_all(path.read_text())]


def named_in(pattern, *paths):
    return {name for path in paths for name in re.findall(pattern, path.read_text())}


def test_every_variable_is_a_setting():
    known = {*Settings.__struct_fields__, *(f"gateway_{name}" for name in GatewaySettings.__struct_fields__)}
    used = named_in(r"SIDECART_(\w+)", DEPLOY / "Dockerfile", DEPLOY / "compose.yaml", *DEPLOY.glob("kubernetes/*"))
    assert {"broker", "gateway_key"} <= {name.lower() for name in used} <= known


def test_compose_and_kubernetes_run_the_same_commands_and_they_parse():
    composed = [service["command"] for service in COMPOSE.values() if "build" in service]
    pods = (found["spec"]["template"]["spec"] for found in MANIFESTS if found["kind"] == "StatefulSet")
    assert sorted(filter(None, (pod["containers"][0].get("args") for pod in pods))) == sorted(composed)
    for name, *arguments in composed:
        get_command(app).commands[name].make_context(name, arguments)


def test_the_shared_volume_has_a_class_whose_driver_gives_it_to_the_group_that_the_image_runs_as():
    of_kind = {found["kind"]: found for found in MANIFESTS}
    assert of_kind["PersistentVolumeClaim"]["spec"]["storageClassName"] == of_kind["StorageClass"]["metadata"]["name"]
    assert of_kind["StorageClass"]["provisioner"] == "nfs.csi.k8s.io"
    groups = named_in(r"fsGroup: (\d+)", DEPLOY / "kubernetes" / "process.yaml")
    assert groups == named_in(r"USER \d+:(\d+)", DEPLOY / "Dockerfile") != set()


def test_compose_publishes_on_loopback_and_has_no_default_secret():
    assert {port.split(":")[0] for service in COMPOSE.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    variables = [pair for service in COMPOSE.values() for pair in service.get("environment", {}).items()]
    assert [":?" in value for name, value in variables if name.endswith(("_KEY", "_PASSWORD"))] == [True, True]


def test_alerts_and_the_dashboard_use_every_metric_and_no_other():
    suffixes = {"counter": "_total", "gauge": "", "histogram": "_bucket"}
    defined = (value for module in (monitoring, metrics) for value in vars(module).values())
    families = (value.describe()[0] for value in defined if isinstance(value, Counter | Gauge | Histogram))
    ours = {family.name + suffixes[family.type] for family in families}
    dashboard = DEPLOY / "grafana" / "dashboard.json"
    assert json.loads(dashboard.read_text())["panels"]
    assert (
        named_in(r"sidecart_\w+", DEPLOY / "prometheus" / "alerts.yml") <= named_in(r"sidecart_\w+", dashboard) == ours
    )


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH: apt install prometheus")
def test_each_alert_fires_on_its_trouble_and_none_on_a_healthy_shop():
    folder = DEPLOY / "prometheus"
    assert named_in(r"alert: (\w+)", folder / "alerts.yml") == named_in(r"alertname: (\w+)", folder / "alerts.test.yml")
    subprocess.run([DEPLOY / "check", "prometheus"], check=True)
