"""TLS and SASL, as a user with no administrator's rights."""

import json
import os
import shutil
import time
from contextlib import suppress
from urllib.request import urlopen

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from sidecart.streams.kafka.broker import free_port
from sidecart.streams.kafka.client import connection
from sidecart.streams.settings import Settings
from tests.on_kafka.test_losses import set_config
from tests.support import events
from tests.support.shop import Broker, Shop

PASSWORD = "correct-horse-battery"
LOGIN = "org.apache.kafka.common.security"
TOKEN_SECONDS = 10
TOKEN_PROVIDER = f"""
import time, jwt

def token(user, seconds={TOKEN_SECONDS}):
    now = time.time()
    return jwt.encode(dict(sub=user, iat=now - 60, exp=now + seconds), None, "none"), (now + seconds) * 1000

def expired(user):
    return token(user, -30)

def away(user):
    raise TimeoutError("no answer")

class Provider:
    def __init__(self, user):
        self.user = user

    def token(self):
        return token(self.user)[0]

    def extensions(self):
        return dict(logicalCluster="one")
"""


@pytest.fixture
def guarded(tmp_path, trained):
    """A shop whose set-up goes through a plaintext listener, and the settings for its SASL_SSL one."""
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "broker.pem").write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
    listener = "listener.name.sasl_ssl"
    broker = Broker(
        tmp_path / "kafka",
        f"listeners=PLAINTEXT://{{address}},CONTROLLER://{{controller}},SASL_SSL://127.0.0.1:{port}",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={tmp_path / 'broker.pem'}",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        # Kafka's own validator of unsigned tokens. It ends a connection whose token has expired.
        f"{listener}.oauthbearer.sasl.jaas.config={LOGIN}.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker";',
        f"{listener}.oauthbearer.connections.max.reauth.ms=60000",
        f'{listener}.plain.sasl.jaas.config={LOGIN}.plain.PlainLoginModule required user_shop="{PASSWORD}";',
        *(f"{listener}.scram-sha-{n}.sasl.jaas.config={LOGIN}.scram.ScramLoginModule required;" for n in (256, 512)),
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS",
    )
    shop = Shop(broker, tmp_path)
    try:
        shutil.copytree(trained, shop.settings.model)
        with shop.admin() as admin:
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                admin.alter_user_scram_credentials([UserScramCredentialUpsertion("shop", mechanism, PASSWORD)])
            rights = [(ResourceType.TOPIC, ACLOperation.READ), (ResourceType.TOPIC, ACLOperation.WRITE)]
            rights += [(ResourceType.GROUP, ACLOperation.READ), (ResourceType.TRANSACTIONAL_ID, ACLOperation.WRITE)]
            for kind, operation in rights:
                ours = ResourcePattern(kind, shop.settings.group, ACLResourcePatternType.PREFIXED)
                admin.create_acls([ACL("User:shop", "*", operation, ACLPermissionType.ALLOW, ours)])
        login = {"sasl_username": "shop", "sasl_password": PASSWORD, "sasl_mechanism": "SCRAM-SHA-512"}
        yield shop, {"broker": f"127.0.0.1:{port}", "tls_ca": tmp_path / "ca.pem", "debug": 1, **login}
    finally:
        shop.close()
        broker.child.kill()


def served(port, user):
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/v1/users/{user}/recommendations") as answer:
        return json.load(answer)
    return None


def test_every_command_works_on_pre_created_topics_and_none_prints_a_credential(guarded, monkeypatch):
    shop, secure = guarded
    said = [shop.run("worker", ok=False, state=shop.folder / "early", **secure)]
    assert "`sidecart topics`" in said[0].stderr
    assert {line.split()[1] for line in shop.run("topics").stdout.splitlines()} == set(shop.names.worker_topics)

    shop.create_topics()
    oauth = secure | {"sasl_mechanism": "OAUTHBEARER", "sasl_username": "", "sasl_password": ""}
    oauth |= {"sasl_token_provider": "tokens:token", "sasl_token_argument": "shop"}
    (shop.folder / "tokens.py").write_text(TOKEN_PROVIDER)
    monkeypatch.setenv("PYTHONPATH", f"{shop.folder}{os.pathsep}{os.environ.get('PYTHONPATH', '')}")
    shop.start("worker", **oauth)
    shop.start("learner", **oauth | {"sasl_token_provider": "tokens:Provider"})
    shop.start("gateway", "--port", port := free_port(), **oauth)
    file = events.write(shop.folder / "events.jsonl", [events.purchase("u", "o", ["gin-0", "tonic-0"], event_id="e")])
    said.append(shop.run("publish", file, **oauth))
    shop.list_for("u", "e")
    shop.settle(learner=True)
    assert shop.until(lambda: served(port, "u"))["trigger"] == "e"
    first_tokens_expire = time.monotonic() + TOKEN_SECONDS
    (rules := shop.folder / "rules.toml").write_text('[[rules]]\nid = "r"\ntype = "block"\nitems = ["nothing"]')
    replay = "replay", "--name", "r", "--state", shop.folder / "r"
    shop.configure(run="r")
    shop.create_topics()
    del shop.values["run"]
    shop.configure()
    commands = [
        ("tail", "--no-follow"),
        ("status",),
        ("user", "u"),
        ("dead-letters", "list"),
        ("rules", "set", rules, "--yes"),
    ]
    commands += [replay, ("diff", *[shop.names.output] * 2), ("check", "--topic", shop.names.purchases)]
    said += [shop.run(*command, **oauth) for command in commands]
    assert '"trigger":"e"' in said[2].stdout
    for mechanism in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"):  # `tail` uses both Kafka clients.
        said.append(shop.run("tail", "--no-follow", **secure | {"sasl_mechanism": mechanism}))
        assert '"trigger":"e"' in said[-1].stdout

    shop.until(lambda: time.monotonic() > first_tokens_expire)
    shop.send(events.cart("u", "pasta-0", 1, event_id="later"))
    shop.until(lambda: served(port, "u")["trigger"] == "later")
    shop.settle(learner=True)
    for provider, cause in (("expired", "token"), ("away", "tokens:away failed: TimeoutError")):
        failing = {"sasl_token_provider": f"tokens:{provider}", "debug": "", "connect_seconds": 1}
        said.append(shop.run("status", ok=False, **oauth | failing))
        assert cause in said[-1].stderr

    said.append(shop.run("status", ok=False, **secure | {"sasl_password": PASSWORD + "!", "debug": ""}))
    assert "SASL" in said[-1].stderr
    assert len(said[-1].stderr.splitlines()) == 1
    assert "lacks DescribeConfigs" in (shop.folder / "worker.log").read_text()
    with shop.admin() as admin:
        ours = ResourcePattern(ResourceType.TOPIC, shop.settings.group, ACLResourcePatternType.PREFIXED)
        admin.create_acls([ACL("User:shop", "*", ACLOperation.DESCRIBE_CONFIGS, ACLPermissionType.ALLOW, ours)])
    set_config(shop, shop.names.changelog, cleanup_policy="delete")
    said.append(shop.run("worker", ok=False, state=shop.folder / "late", **secure))
    assert "drops records by age" in said[-1].stderr
    printed = [done.stdout + done.stderr for done in said] + [log.read_text() for log in shop.folder.glob("*.log")]
    assert PASSWORD not in "".join(printed)
    assert "eyJhbGci" not in "".join(printed)  # How every token starts.


def test_a_password_is_sent_in_clear_only_on_request():
    login = {"sasl_username": "shop", "sasl_password": PASSWORD, "sasl_mechanism": "PLAIN"}
    secure = connection(Settings(**login))
    assert (secure["security_protocol"], secure["ssl_context"].check_hostname) == ("SASL_SSL", True)
    assert connection(Settings(**login, tls=False))["security_protocol"] == "SASL_PLAINTEXT"
    assert PASSWORD not in repr(Settings(**login))
