"""The clients' port: HTTPS, API keys, their renewal, and its limits."""

import http.client
import json
import socket
import ssl
from contextlib import ExitStack, closing

import openai
import pytest

from harness.certificates import Authority, client_context
from harness.command import run_tandem
from harness.external_image import project
from harness.fleet import LONG, PACE
from harness.local import LocalDeployment, cpu_spec, manifest
from harness.local_load import LocalLoad, streamed_text
from harness.processes import memory_kib
from harness.ranks import ADMITTED, wait_for_metric
from harness.wait import wait_for

GUARDED = {"tls": {"infer": {"secretName": "https"}}, "router": {"apiKeySecretName": "keys"}}
POST = b"POST /v1/completions HTTP/1.1\r\nHost: a\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
MIB = 1 << 20


class Guarded(LocalDeployment):
    def __init__(self, model, folder):
        self.authority = Authority(folder)
        self.secrets = folder / "secrets"
        project(self.secrets / "https", self.authority.issue())
        project(self.secrets / "keys", {"team": "sk-lasting\nsk-old\n"})
        super().__init__(cpu_spec(model, **GUARDED), folder, flags=[f"--secrets={self.secrets}"])

    def client(self, key="sk-lasting"):
        """Each request has a connection of its own, and so a handshake."""
        transport = openai.DefaultHttpxClient(
            verify=client_context(self.authority.certificate),
            headers={"Connection": "close"},
            trust_env=False,
        )
        return openai.OpenAI(
            base_url=self.base_url, api_key=key, max_retries=0, timeout=120, http_client=transport
        )

    def served_certificate(self):
        return ssl.get_server_certificate(("127.0.0.1", self.members("router")[0].port))


def rejections(router):
    prefix = "tandem_router_rejections_total"
    samples = router.metrics().items()
    return {name.split('"')[1]: count for name, count in samples if prefix in name and count}


def read_answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read()).get("error", {}).get("message")


class Door:
    """A router with no instances."""

    def __init__(self, programs, folder, secure):
        self._programs = programs
        self._flags = []
        self._context = None
        self.connections = ExitStack()
        if secure:
            files = Authority(folder).issue()
            project(folder / "https", files)
            self._flags = [f"--https-folder={folder}/https"]
            self._context = client_context(files["ca.crt"])

    def open(self, *flags):
        self.router = self._programs.router(flags=[*self._flags, *flags])

    def send(self, data):
        connection = socket.create_connection(("127.0.0.1", self.router.port), timeout=60)
        if self._context:
            connection = self._context.wrap_socket(connection, server_hostname="127.0.0.1")
        self.connections.enter_context(connection).sendall(data)
        return connection


@pytest.fixture(params=["http", "https"])
def door(request, programs, tmp_path):
    made = Door(programs, tmp_path, request.param == "https")
    with made.connections:
        yield made


def test_keys_and_the_certificate_change_under_load(dense_model, tmp_path):
    with Guarded(dense_model, tmp_path) as local, LocalLoad(local, ["test", "test"]) as load:
        assert local.base_url.startswith("https://")
        [router] = local.members("router")
        streamed_text(local.client("sk-old"))
        with pytest.raises(openai.AuthenticationError) as refusal:
            streamed_text(local.client("sk-new"))
        assert refusal.value.code == "invalid_api_key"
        assert refusal.value.response.headers["WWW-Authenticate"] == "Bearer"

        renewed = local.authority.issue()
        project(local.secrets / "https", renewed)
        project(local.secrets / "keys", {"team": "sk-lasting", "other": "sk-new"})
        for secret in ("infer", "api-keys"):
            wait_for_metric(router, f'tandem_secret_loads_total{{secret="{secret}"}}', 2)

        project(local.secrets / "https", renewed | {"tls.crt": renewed["tls.crt"][:-200]})
        project(local.secrets / "keys", {"team": "", "other": "two words"})
        for secret in ("infer", "api-keys"):
            wait_for_metric(router, f'tandem_secret_broken{{secret="{secret}"}}', 1)

        load.next_round()
        assert local.served_certificate() == renewed["tls.crt"]
        streamed_text(local.client("sk-new"))
        with pytest.raises(openai.AuthenticationError):
            local.client("sk-old").models.list()
        assert rejections(router) == {"unauthorized": 2}
        local.wait_for_log("other, line 1: a key is")
        assert not any(text in local.log for text in ("sk-", "two words"))


def test_tandem_up_does_not_serve_without_a_secret_that_the_manifest_names(dense_model):
    document = manifest(cpu_spec(dense_model, router={"apiKeySecretName": "keys"}))
    result = run_tandem("up", "-f-", "--port=0", document=document)
    assert result.returncode == 1
    assert "spec.router.apiKeySecretName: " in result.stderr
    assert "--secrets FOLDER" in result.stderr


def test_a_missing_key_is_refused_before_the_body_is_sent(door, tmp_path):
    project(tmp_path / "keys", {"a": "sk-a"})
    door.open(f"--api-keys-folder={tmp_path}/keys")
    status, message = read_answer(door.send(POST + b"Content-Length: 1000000\r\n\r\n"))
    assert (status, "needs an API key" in message) == (401, True)


@pytest.mark.parametrize(
    ("data", "status", "reason"),
    [
        (POST + b"Content-Length: 8388609\r\n\r\n", 413, "body_size"),
        (POST + b"A: " + b"a" * 40_000, 431, "header_size"),
        (CHUNKED + b"1;" + b"a" * 200_000, 431, "header_size"),
        (CHUNKED + b"0\r\nA: " + b"a" * 66_000 + b"\r\n\r\n", 431, "header_size"),
        (b"GET /\x00 HTTP/1.1\r\n\r\n", 400, "malformed"),
        (POST, 408, "slow_writer"),
        (POST + b"Content-Length: 9\r\n\r\n{", 408, "slow_writer"),
    ],
    ids=["body", "header", "chunk line", "trailer", "malformed", "slow header", "slow body"],
)
def test_each_limit_has_its_refusal(door, data, status, reason):
    door.open(f"--client-timeout={1 if reason == 'slow_writer' else 60}")
    assert read_answer(door.send(data))[0] == status
    assert rejections(door.router) == {reason: 1}


def test_connections_beyond_the_limit_are_refused_until_one_closes(door):
    door.open("--max-connections=2")
    request = b"GET /v1/models HTTP/1.1\r\n\r\n"
    held = [door.send(request) for _ in range(2)]
    assert [read_answer(connection)[0] for connection in held] == [200, 200]
    with closing(door.send(request)) as third:
        assert read_answer(third) == (503, "the server is at its limit of 2 connections")
    held[0].close()

    def is_served():
        with closing(door.send(request)) as connection:
            return read_answer(connection)[0] == 200

    wait_for("the place to be free", is_served)


def test_bodies_share_a_budget_and_give_it_back(door):
    door.open("--max-buffered-mib=1")
    head = POST + b"Content-Length: %d\r\n\r\n" % (MIB * 3 // 4)
    body = b" " * (MIB * 3 // 4)
    with ExitStack() as unfinished:

        def is_refused():
            # The two are read side by side, so the unfinished one may be refused instead.
            unfinished.enter_context(door.send(head + body[1:]))
            return read_answer(door.send(head + body))[0] == 503

        wait_for("a refusal", is_refused)
        assert "body_budget" in rejections(door.router)
    wait_for("room", lambda: read_answer(door.send(head + body))[0] == 400)


def test_a_flood_of_idle_connections_is_not_kept(programs, tmp_path):
    door = Door(programs, tmp_path, secure=False)
    door.open("--max-connections=2")
    with door.connections:
        for _ in range(300):
            door.send(b"")
        wait_for("the refusals", lambda: rejections(door.router) == {"connections": 298})


def test_idle_connections_do_not_shut_the_probes_out(programs):
    router = programs.router()
    probes = ("127.0.0.1", router.probe_port)
    with ExitStack() as idle:
        for _ in range(400):
            idle.enter_context(socket.create_connection(probes, timeout=60))
        assert router.get("/healthz") == "ok\n"


def test_an_idle_connection_keeps_no_body(programs, tmp_path):
    door = Door(programs, tmp_path, secure=False)
    door.open()
    request = b"POST /nowhere HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (8 * MIB) + bytes(8 * MIB)
    with door.connections:
        assert [read_answer(door.send(request))[0] for _ in range(40)] == [404] * 40
        assert memory_kib(door.router.pid) * 1024 < 20 * 8 * MIB


def test_a_client_that_stops_reading_is_cut_off(programs, tmp_path):
    door = Door(programs, tmp_path, secure=False)
    door.open("--client-timeout=1")
    # Each answer repeats its path, and none is read.
    request = b"GET /" + b"a" * 1900 + b" HTTP/1.1\r\n\r\n"
    with door.connections, pytest.raises(ConnectionError):
        door.send(request * 50_000)
    # The router closes the connection first, and counts afterwards.
    assert wait_for("the count", lambda: rejections(door.router)) == {"slow_reader": 1}


def test_a_client_that_says_farewell_over_tls_frees_its_request(fleet, tmp_path):
    files = Authority(tmp_path).issue()
    project(tmp_path / "https", files)
    _, decode = fleet.serve(f"--https-folder={tmp_path}/https")
    decode.orders.always(PACE)
    body = json.dumps(LONG | {"model": "test", "stream": False, "stream_options": None}).encode()
    plain = socket.create_connection(("127.0.0.1", fleet.router.port), timeout=60)
    with client_context(files["ca.crt"]).wrap_socket(plain, server_hostname="127.0.0.1") as client:
        client.sendall(POST + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        wait_for_metric(decode.agent, ADMITTED, 1)
        client.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            client.unwrap()
    wait_for_metric(fleet.router, 'tandem_router_requests_total{outcome="abandoned"}', 1)


def test_plain_http_gets_nothing_from_the_https_port(programs, tmp_path):
    door = Door(programs, tmp_path, secure=True)
    door.open()
    with closing(http.client.HTTPConnection("127.0.0.1", door.router.port, timeout=60)) as client:
        client.request("GET", "/v1/models")
        with pytest.raises((http.client.HTTPException, ConnectionError)):
            client.getresponse()
    assert rejections(door.router) == {"handshake": 1}
