"""A one-node Apache Kafka on loopback, for trying and testing. The jars come from Maven Central, once."""

import base64
import os
import re
import shutil
import socket
import subprocess
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import jgo
from platformdirs import user_cache_path

from sidecart.streams.errors import SidecartError

# 4.4.0 can lose a transaction's markers when the only broker is killed (KAFKA-20734). Kafka can't be downgraded, so a
# folder keeps the version that made it. One that names none was made by Sidecart 0.1.0.
VERSION, UNNAMED_VERSION = "4.0.2", "4.4.0"
JAVA = 17
LOOPBACK = "127.0.0.1"
JVM_OPTIONS = (
    # A small broker that shares its cores gains more from a quick start than from the optimising compiler.
    *("-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"),
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
ONE_NODE = """
process.roles=broker,controller
node.id=1
controller.listener.names=CONTROLLER
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
num.partitions=4
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=500
"""


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


def java_command(artifact: str = "kafka_2.13", version: str = VERSION) -> list[str]:
    """Java with one of Kafka's artifacts on its class path, lacking only the main class."""
    java = shutil.which("java", path=f"{home}/bin" if (home := os.environ.get("JAVA_HOME")) else None)
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    if not java or not (found := re.search(r'version "(\d+)', banner)) or int(found[1]) < JAVA:
        raise SidecartError(
            f"the local broker needs Java {JAVA} or later: `apt install default-jre-headless` or `brew install openjdk`"
        )
    endpoint = f"org.apache.kafka:{artifact}:{version}+org.slf4j:slf4j-simple:1.7.36"
    try:
        jars = jgo.build(endpoint, cache_dir=user_cache_path("sidecart") / "kafka").all_jars
    except (OSError, RuntimeError) as error:
        raise SidecartError(f"can't fetch Kafka {version} from Maven Central: {error}") from None
    return [java, *JVM_OPTIONS, "-cp", os.pathsep.join(map(str, jars))]


def version_for(data: Path) -> str:
    """The Kafka that runs on this folder, which is made if need be."""
    data.mkdir(parents=True, exist_ok=True)
    named = data / "kafka-version"
    if not named.exists():
        named.write_text(UNNAMED_VERSION if (data / "log/meta.properties").exists() else VERSION)
    return named.read_text().strip()


def become_broker(port: int, data: Path, overrides: Sequence[str] = ()) -> NoReturn:
    """Replace this process with Kafka, so that every signal reaches it and nothing is left behind."""
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise SidecartError(f"can't listen on port {port}: {os.strerror(error.errno or 0)}") from None
    version = version_for(data)
    java = java_command(version=version)
    os.chdir(data)  # So that no path needs escaping in the properties file.
    controller = f"{LOOPBACK}:{free_port()}"
    lines = [
        ONE_NODE,
        "log.dirs=log",
        f"listeners=PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{controller}",
        f"controller.quorum.voters=1@{controller}",
        *(override.replace("{controller}", controller) for override in overrides),
    ]
    properties = Path("server.properties")
    properties.touch(mode=0o600)
    properties.write_text("\n".join(lines) + "\n")
    if not Path("log/meta.properties").exists():
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        command = [*java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "--config", str(properties)]
        if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
            cause = (result.stderr + result.stdout).strip().partition("\n")[0]
            raise SidecartError(f"can't format the broker's folder: {cause}")
    print(f"Apache Kafka {version} is starting on {LOOPBACK}:{port}", flush=True)
    os.execv(java[0], [*java, "kafka.Kafka", str(properties)])
