"""Bad requests get an OpenAI-shaped error that names the cause, and harm nothing."""

import json
import socket

import openai
import pytest

from harness.local import LocalDeployment, cpu_spec
from harness.models import CHATML_TEMPLATE, write_model
from harness.ranks import wait_until_idle
from harness.raw_http import connect, read_json, request

CHAT = "/v1/chat/completions"
COMPLETION = "/v1/completions"
VALID = {
    CHAT: {"messages": [{"role": "user", "content": "né"}]},
    COMPLETION: {"prompt": "né"},
}
STRICT_TEMPLATE = (
    "{% if messages[0].role == 'assistant' %}{{ raise_exception('start with a user') }}{% endif %}"
    + CHATML_TEMPLATE
)


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("errors")
    model = write_model(folder / "strict.gguf", chat_template=STRICT_TEMPLATE)
    with LocalDeployment(cpu_spec(model), folder) as started:
        yield started
        assert request(started, "POST", CHAT, body_of(CHAT).encode())[0] == 200
        wait_until_idle(*started.leaders())


def body_of(path, **fields):
    body = {"model": "test", "max_tokens": 4, "temperature": 0, **VALID[path], **fields}
    return json.dumps(body, ensure_ascii=False, indent=1)


def error_of(answer, status):
    assert answer[0] == status, answer
    error = answer[1]["error"]
    assert set(error) == {"message", "type", "param", "code"}
    assert error["type"] == "invalid_request_error"
    return error


def user(content):
    return {"messages": [{"role": "user", "content": content}]}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "unexpected end of input"),
        (b'{"model": "test",}', "JSON: column 18: unexpected '}'"),
        (b'{"stop": ["a",\r\n]}', "remove the comma before it"),
        (b'{"model": "test"\n"n": 1}', "a comma may be missing"),
        (b"{'model': 'test'}", "only double quotes"),
        (b'{"model": "test" // mine\n}', "no comments"),
        (b'{"prompt": "C:\\Users"}', "write a backslash twice"),
        ('{\n"é": “a”}'.encode(), "line 2, column 6: invalid literal; this is a curly quote"),
        ('{\n"prompt": "你好"}'.encode("gbk"), "line 2 is not UTF-8"),
        (b'{"prompt": "caf\xe9"}', "not UTF-8"),
        (b'{"prompt": "\\ud800"}', "surrogate"),
        (b'{"seed": 1e999}', "number in it is too large"),
        (b"[" * 100_000, "deeper than 64"),
        (b"[" + b"{}," * 200_000 + b"{}]", "over 100000 objects"),
        (b"[1]", "must be a JSON object, not a JSON array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_json(deployment, body, cause):
    assert cause in error_of(request(deployment, "POST", CHAT, body), 400)["message"]


@pytest.mark.parametrize(
    ("path", "fields", "param", "cause"),
    [
        (CHAT, {"model": None}, "model", "is required"),
        (CHAT, {"messages": []}, "messages", "at least one message"),
        (CHAT, {"messages": ["hi"]}, "messages[0]", "must be a JSON object"),
        (CHAT, {"messages": [{"role": "tool", "content": ""}]}, "messages[0].role", "must be"),
        (CHAT, user(None), "messages[0].content", "is required"),
        (CHAT, user([{"type": "image_url"}]), "messages[0].content[0].type", "not supported"),
        (CHAT, {"temperature": 2.5}, "temperature", "from 0 to 2, not 2.5"),
        (CHAT, {"top_p": "1"}, "top_p", "not a JSON string"),
        (CHAT, {"max_tokens": 0}, "max_tokens", "from 1 to"),
        (CHAT, {"max_completion_tokens": 1.5}, "max_completion_tokens", "an integer"),
        (CHAT, {"seed": 2**63}, "seed", "an integer"),
        (CHAT, {"stream": "yes"}, "stream", "true or false"),
        (CHAT, {"stop": ["a", 1]}, "stop", "must be a string"),
        (CHAT, {"top_logprobs": 2}, "top_logprobs", "needs 'logprobs'"),
        (CHAT, {"n": 2}, "n", "is not supported"),
        (CHAT, {"presence_penalty": 0.5}, "presence_penalty", "is not supported"),
        (CHAT, {"tools": [{"type": "function"}]}, "tools", "is not supported"),
        (CHAT, {"response_format": {"type": "json_object"}}, "response_format", "not supported"),
        (CHAT, {"temprature": 1}, "temprature", "is not supported"),
        (COMPLETION, {"prompt": ["a", "b"]}, "prompt", "several prompts"),
        (COMPLETION, {"prompt": [-1]}, "prompt", "list of token ids"),
        (COMPLETION, {"logprobs": 21}, "logprobs", "from 0 to 20"),
        (COMPLETION, {"echo": True}, "echo", "is not supported"),
        (COMPLETION, {"prompt": [99999]}, None, "99999 is outside the vocabulary"),
        (COMPLETION, {"prompt": ""}, None, "the prompt is empty"),
        (CHAT, {"messages": [{"role": "assistant", "content": ""}]}, None, "start with a user"),
    ],
)
def test_bad_field(deployment, path, fields, param, cause):
    error = error_of(request(deployment, "POST", path, body_of(path, **fields).encode()), 400)
    assert error["param"] == param
    assert cause in error["message"]


def test_options_that_ask_for_nothing_are_accepted(deployment):
    neutral = {"n": 1, "frequency_penalty": 0.0, "tools": [], "user": "u", "stop": "", "top_k": -1}
    body = body_of(CHAT, max_tokens=4.0, seed=None, **neutral)
    assert request(deployment, "POST", CHAT, body.encode())[0] == 200


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_body_reads_the_same_however_it_was_saved(deployment, encoding):
    clean = request(deployment, "POST", CHAT, body_of(CHAT).encode())[1]
    saved = request(deployment, "POST", CHAT, body_of(CHAT).replace("\n", "\r\n").encode(encoding))
    assert saved[1]["choices"] == clean["choices"]


def test_unknown_model(deployment):
    client = deployment.client()
    with pytest.raises(
        openai.NotFoundError, match=r"'gpt' does not exist.*serves 'test'"
    ) as caught:
        client.completions.create(model="gpt", prompt="a")
    assert caught.value.code == "model_not_found"
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("gpt")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("length", "max_tokens", "cause"),
    [
        (512, 1, "has 512 tokens, but the maximum context length is 512"),
        (500, 13, "ask for at most 12"),
        (7_000_000, 1, "maximum context length is 512"),
    ],
)
def test_over_long_prompt(deployment, stream, length, max_tokens, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as caught:
        deployment.client().completions.create(
            model="test", prompt="X" * length, max_tokens=max_tokens, stream=stream
        )
    assert caught.value.code == "context_length_exceeded"


def test_prompts_that_strain_the_tokenizer_leave_the_rank_serving(tmp_path):
    # This splitting rule goes through std::regex, which recurses on each letter of a word.
    model = write_model(tmp_path / "tekken.gguf", pre_tokenizer="tekken")
    with LocalDeployment(cpu_spec(model, maxSeqLen=4096), tmp_path) as deployment:
        create = deployment.client().completions.create
        for prompt in ("a" * 30_000, " " * 30_000, "<|im_end|>" * 700_000):
            with pytest.raises(openai.BadRequestError, match="maximum context length is 4096"):
                create(model="test", prompt=prompt)
        # It fits, although it has more bytes than the tokenizer is given at first.
        assert create(model="test", prompt="<|im_end|>" * 4000).usage.prompt_tokens == 4000


def test_unknown_route_and_wrong_method(deployment):
    assert CHAT in error_of(request(deployment, "GET", "/chat/completions"), 404)["message"]
    assert "takes POST" in error_of(request(deployment, "GET", CHAT), 405)["message"]


def test_oversized_body_and_headers(deployment):
    answer = request(deployment, "POST", CHAT, b" " * (9 << 20))
    assert "8388608 bytes" in error_of(answer, 413)["message"]
    connection = connect(deployment)
    connection.request("GET", "/v1/models", headers={"X-Long": "x" * 40_000})
    assert "headers" in error_of(read_json(connection), 431)["message"]


def exchange_bytes(deployment, sent):
    with socket.create_connection(("127.0.0.1", deployment.members("router")[0].port), 60) as peer:
        peer.sendall(sent)
        return peer.makefile("rb").read()


def test_bytes_that_are_not_http(deployment):
    assert exchange_bytes(deployment, b"\x16\x03\x01 hello\r\n\r\n").startswith(b"HTTP/1.1 400")


def test_expect_continue_pipelining_and_http_1_0(deployment):
    body = body_of(COMPLETION, stream=True).encode()
    rest = b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
    received = exchange_bytes(
        deployment,
        b"POST /v1/completions HTTP/1.1\r\nExpect: 100-continue\r\n%s" % rest
        + b"POST /v1/completions?a=b HTTP/1.0\r\n%s" % rest,
    )
    assert received.startswith(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK")
    assert received.count(b"data: [DONE]") == 2
    assert received.endswith(b"data: [DONE]\n\n")
