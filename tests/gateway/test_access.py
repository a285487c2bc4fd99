"""Who may do what."""

import socket
import time
from contextlib import ExitStack

import jwt
import pytest
from aiohttp.test_utils import make_mocked_request

from sidecart.streams.errors import SidecartError
from sidecart.streams.gateway.access import SHOP, Access
from sidecart.streams.gateway.messages import STREAMS_PER_USER, Refusal
from sidecart.streams.gateway_settings import GatewaySettings
from sidecart.streams.settings import load_settings
from tests.support.events import item, other, purchase, view
from tests.support.gateway import KEY, list_path, messages

CONSOLE = {"search": {"words": ""}, "shopper": {"user_id": "me"}, "preview": {"cart": []}, "status": None}


def signed(key=KEY, algorithm="HS256", **claims):
    usual = {"sub": "me", "aud": "sidecart", "exp": int(time.time()) + 600}
    return jwt.encode({name: value for name, value in (usual | claims).items() if value is not None}, key, algorithm)


@pytest.mark.parametrize("settings", [{"host": "0.0.0.0"}, {"host": "::"}, {"host": ""}, {"origins": "*"}])
def test_it_will_not_face_the_world_without_a_key(settings):
    with pytest.raises(SidecartError, match="needs a key"):
        Access(GatewaySettings(**settings))
    Access(GatewaySettings(key=KEY, **settings))


@pytest.mark.parametrize("settings", [{"key": "hunter2"}, {"origins": "https://shop.example/"}])
def test_a_bad_setting_is_named_and_a_key_is_not_quoted(settings):
    with pytest.raises(SidecartError, match=next(iter(settings))) as caught:
        load_settings(gateway=settings)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("path", "headers", "allowed"),
    [
        ("/v1/events", {}, True),
        ("/v1/events", {"Host": "[::1]:8080"}, True),
        ("/console/status", {"Origin": "http://localhost:8080", "Sec-Fetch-Site": "same-origin"}, True),
        ("/v1/events", {"Origin": "http://localhost:3000", "Sec-Fetch-Site": "same-site"}, True),
        ("/console/status", {"Origin": "http://localhost:3000"}, False),
        ("/v1/events", {"Origin": "http://localhost:3001"}, False),
        ("/v1/events", {"Origin": "null"}, False),
        ("/v1/events", {"Sec-Fetch-Site": "cross-site"}, False),
        ("/v1/events", {"Host": "other.example:8080", "Origin": "http://other.example:8080"}, False),
        ("/v1/events", {"Host": "localhost.other.example"}, False),
        ("/v1/events", {"X-Forwarded-For": "192.0.2.1"}, False),
    ],
)
def test_with_no_key_it_serves_this_machine_and_no_other_page(path, headers, allowed):
    access = Access(GatewaySettings(origins="http://localhost:3000"))
    request = make_mocked_request("POST", path, {"Host": "localhost:8080"} | headers)
    if allowed:
        assert access.identify(request) == SHOP
    else:
        with pytest.raises(Refusal, match=r"localhost|origin"):
            access.identify(request)


def test_nothing_opens_without_the_key_or_a_good_token(gateway):
    wrong = [None, KEY[:-1], "é", signed(key=KEY[::-1]), signed(key=None, algorithm="none"), signed(aud="other")]
    wrong += [signed(exp=int(time.time()) - 1), signed(exp=None), signed(exp=int(time.time() * 1000)), signed(sub=None)]
    assert [gateway.ask(secret, item_id="gin-0").status for secret in wrong] == [401] * len(wrong)
    assert gateway.ask(signed(), item_id="gin-0").body["user_id"] == "me"
    for path in (f"{list_path('me')}/stream?token={KEY}", f"{list_path('me')}?token={signed()}", "/console/status"):
        assert gateway.call(path, secret=None).status == 401


def test_a_token_opens_its_own_shopper_and_nothing_else(gateway):
    token = gateway.token("me")
    assert (
        gateway.post(view("me", "gin-0", event_id="e"), other("impression", "me", rec_id="r"), secret=token)[0] == 200
    )
    assert gateway.list_for("me", "e") == gateway.call(list_path("me"), secret=token).body
    events = [view("you", "gin-0"), item("gin-0"), purchase("me", "o", ["gin-0"]), other("erase", "me")]
    events += [
        other("merge", "me", into="you"),
        other("merge", "you", into="me"),
        other("profile", "me", attributes={}),
    ]
    events += [{"type": "alias", "previousId": "me", "userId": "you"}]
    answers = [gateway.post(view("me", "gin-0"), event, secret=token) for event in events]
    answers += [gateway.call(list_path("you") + end, secret=token) for end in ("", "/stream")]
    answers += [gateway.ask(token, cart=[], user_id="you"), gateway.call("/v1/tokens", {"user_id": "me"}, token)]
    answers += [gateway.call(f"/console/{name}", body, token) for name, body in CONSOLE.items()]
    assert [answer.status for answer in answers] == [403] * len(answers)


def test_a_stream_ends_with_its_token(gateway):
    token = gateway.token("brief", seconds=2)
    with gateway.open(f"{list_path('brief')}/stream", secret=token) as response:
        assert len(list(messages(response))) == 1
    assert gateway.call(list_path("brief"), secret=token).status == 401


def test_cors_is_open_only_to_the_named_origin_and_never_to_the_console(gateway):
    def allowed(path, origin):
        asked = {"Access_Control_Request_Method": "POST", "Access_Control_Request_Headers": "authorization"}
        answer = gateway.call(path, None, None, "OPTIONS", Origin=origin, **asked)
        return answer.headers.get("Access-Control-Allow-Origin")

    assert allowed("/v1/events", "https://shop.example") == "https://shop.example"
    assert not allowed("/v1/events", "https://other.example")
    assert not allowed("/console/search", "https://shop.example")
    assert not allowed("/v1/tokens", "https://shop.example")
    refused = gateway.call(list_path("me"), secret=None, Origin="https://shop.example")
    assert (refused.status, refused.headers["Access-Control-Allow-Origin"]) == (401, "https://shop.example")


def test_a_shopper_over_their_rate_is_told_to_wait_and_others_are_not(gateway):
    token = gateway.token("hasty")
    assert gateway.post(*[other("impression", "hasty", rec_id="r")] * 400, secret=token).status == 200
    answer = gateway.ask(gateway.token("hasty", seconds=99), cart=[])
    assert (answer.status, answer.headers["Retry-After"]) == (429, "1")
    assert gateway.ask(gateway.token("calm"), cart=[]).status == 200


def test_streams_are_limited_and_a_closed_one_frees_its_place(gateway):
    def statuses(user, count):
        return [streams.enter_context(gateway.open(f"{list_path(user)}/stream")).status for _ in range(count)]

    for _ in range(2):
        with ExitStack() as streams:
            assert statuses("tabs", STREAMS_PER_USER + 1) == [200] * STREAMS_PER_USER + [429]
            assert statuses("more", 5) == [200] * 4 + [503]
        gateway.ask(cart=[])  # By its answer, the gateway has seen them close.


def test_no_secret_reaches_the_log_even_from_a_malformed_request(gateway):
    token = gateway.token("logged")
    for request in (f"GET /?token={token} x HTTP/1.1\r\n", f"GET / HTTP/1.1\r\nAuthorization: Bearer {KEY}\x01\r\n"):
        with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
            connection.sendall(f"{request}\r\n".encode())
            assert b" 400 " in connection.recv(100)
    logged = gateway.child.log.read_text()
    assert "serving" in logged
    assert not any(text in logged for text in (KEY, token, "Traceback"))
