"""`tandem-model render-chat`, as the worker drives it."""

import json
import re
import subprocess

import pytest

from harness.models import CHATML_TEMPLATE
from harness.paths import BIN
from tandem_model.chat import MAX_REQUEST_BYTES

COMMAND = [BIN / "tandem-model", "render-chat"]
MESSAGES = [{"role": "system", "content": "{{ 1 }}"}, {"role": "user", "content": "<é>\n😀"}]


@pytest.fixture(scope="module")
def send():
    """One process answers every test, so each also shows that it survived the one before."""
    with subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def send_line(line):
            process.stdin.write(line + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        yield send_line


def request(template):
    fields = {"template": template, "messages": MESSAGES, "bos_token": "<s>", "eos_token": "</s>"}
    return json.dumps(fields).encode()


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ raise_exception('roles must alternate') }}", "refused the messages: roles must"),
        ("\n{% if %}", "malformed at line 2"),
        ("{{ messages[5].content }}", "UndefinedError"),
        ("{{ 1 / 0 }}", "ZeroDivisionError"),
        ("{{ messages.append(1) }}", "SecurityError"),
        ("{{ raise_exception.__globals__.json }}", "SecurityError"),
        ("{% include 'other' %}", "no loader"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "RecursionError"),
        ("{% for i in range(99999) %}{{ 'x' * 9999 }}{% endfor %}", "prompt is longer than"),
        ("{{ 'x' * 2 ** 31 }}", "MiB of memory"),
        ("{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}", "ran"),
        ("\ud800", "UnicodeEncodeError"),
    ],
)
def test_a_failing_template_gives_its_cause(send, template, cause):
    assert cause in send(request(template))["error"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"", "not JSON"),
        (b'"\xff"', "not JSON"),
        (b"[]", "'template' string"),
        (b'{"template": ""}', "'messages' list"),
    ],
)
def test_a_malformed_request_gives_its_cause(send, line, cause):
    assert cause in send(line)["error"]


def test_an_oversized_request_gets_one_reply(send):
    assert "longer than" in send(b"x" * (MAX_REQUEST_BYTES + 10))["error"]
    assert send(request("next")) == {"prompt": "next"}


@pytest.mark.parametrize(
    ("template", "prompt"),
    [
        (
            CHATML_TEMPLATE,
            "<|im_start|>system\n{{ 1 }}<|im_end|>\n<|im_start|>user\n<é>\n😀<|im_end|>\n"
            "<|im_start|>assistant\n",
        ),
        ("{{ bos_token }}{{ eos_token }}{{ tools is none }}", "<s></s>True"),
        ("  {% if true %}\nkept\n  {% endif %}\n", "kept\n"),
        ("{% for m in messages %}{{ m.role }}{% break %}{% endfor %}", "system"),
        ("{% generation %}{{ messages[1].role }}{% endgeneration %}", "user"),
        ("{{ messages[1] | tojson }}", '{"role": "user", "content": "<é>\\n😀"}'),
        ("{{ [1] | tojson(indent=1) }}", "[\n 1\n]"),
    ],
)
def test_templates_see_what_transformers_gives_them(send, template, prompt):
    assert send(request(template)) == {"prompt": prompt}


def test_a_template_can_read_the_date(send):
    assert re.fullmatch(r"\d{4}-\d\d", send(request("{{ strftime_now('%Y-%m') }}"))["prompt"])


def test_it_exits_at_the_end_of_input():
    result = subprocess.run(COMMAND, input=request("last"), capture_output=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, b'{"prompt": "last"}\n')
