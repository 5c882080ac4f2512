"""Queues, pairing and disconnects. A frozen rank holds requests at the stage under test."""

import pytest

from harness.local import LocalDeployment, cpu_spec
from harness.models import Size, write_model
from harness.ranks import (
    ADMITTED,
    GENERATED,
    LEASES,
    QUEUED,
    frozen_rank,
    wait_for_metric,
    wait_until_idle,
)
from harness.raw_http import begin_completion, read_json
from harness.wait import wait_for

ABANDONED = 'tandem_router_requests_total{outcome="abandoned"}'


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("life")
    # Large enough that thousands of tokens take far longer than a hang-up does.
    model = write_model(folder / "slow.gguf", size=Size(width=256, layers=6, feed_forward=1024))
    role = {"config": {"maxBatchSize": 2, "maxQueueSize": 1}}
    spec = cpu_spec(model, maxSeqLen=4096, prefill=role, decode=role)
    with LocalDeployment(spec, folder) as started:
        yield started


@pytest.fixture
def deployment(running):
    """Starts idle, and must end idle and still able to serve."""
    wait_until_idle(*running.leaders())
    yield running
    wait_until_idle(*running.leaders())
    assert read_json(begin_completion(running))[0] == 200


@pytest.fixture
def prefill(deployment):
    return deployment.members("prefill")[0]


@pytest.fixture
def decode(deployment):
    return deployment.members("decode")[0]


def test_a_full_instance_queues_and_then_answers_429(deployment, prefill, decode):
    with frozen_rank(prefill):
        accepted = [begin_completion(deployment) for _ in range(3)]
        wait_for_metric(decode, QUEUED, 1)
        status, body = read_json(begin_completion(deployment))
    assert status == 429
    assert "decode-0: the instance is full" in body["error"]["message"]
    assert [read_json(connection)[0] for connection in accepted] == [200] * 3


def test_disconnect_while_queued_or_with_prefill(deployment, prefill, decode):
    [router] = deployment.members("router")
    abandoned = router.metrics()[ABANDONED]
    with frozen_rank(prefill):
        connections = [begin_completion(deployment) for _ in range(3)]
        wait_for_metric(decode, QUEUED, 1)
        for connection in connections:
            connection.close()
        wait_for_metric(decode, QUEUED, 0)
        wait_for_metric(decode, ADMITTED, 0)
    wait_for_metric(router, ABANDONED, abandoned + 3)


def test_disconnect_during_a_long_prompt(deployment, prefill):
    computed = prefill.metrics()["tandem_agent_prompt_tokens_total"]
    connection = begin_completion(deployment, prompt=[65] * 4000)
    wait_for_metric(prefill, ADMITTED, 1)
    connection.close()
    wait_until_idle(*deployment.leaders())
    # Answered only after whatever was left of the long prompt.
    assert read_json(begin_completion(deployment))[0] == 200
    assert prefill.metrics()["tandem_agent_prompt_tokens_total"] - computed < 4000


def test_disconnect_between_prefill_and_decode(deployment, prefill, decode):
    first_tokens = prefill.metrics()[GENERATED]
    with frozen_rank(decode):
        # The lease stays open unless gRPC's window has grown to take in all of this KV unread.
        connection = begin_completion(deployment, prompt=[65] * 2000)
        wait_for_metric(prefill, GENERATED, first_tokens + 1)
        connection.close()
        wait_for_metric(prefill, LEASES, 0)
        wait_for_metric(prefill, ADMITTED, 0)


@pytest.mark.parametrize("stream", [True, False])
def test_disconnect_while_decoding(deployment, decode, stream):
    generated = decode.metrics()[GENERATED]
    connection = begin_completion(deployment, max_tokens=4000, stream=stream)
    wait_for("some tokens", lambda: decode.metrics()[GENERATED] > generated)
    connection.close()
    wait_until_idle(*deployment.leaders())
    assert decode.metrics()[GENERATED] - generated < 3999


@pytest.mark.parametrize("role", ["prefill", "decode"])
def test_requests_avoid_the_busier_instance(dense_model, tmp_path, role):
    with LocalDeployment(cpu_spec(dense_model, **{role: {"replicas": 2}}), tmp_path) as deployment:
        [router] = deployment.members("router")
        wait_for_metric(router, f'tandem_router_ready_instances{{role="{role}"}}', 2)
        busy, free = deployment.members(role)
        with frozen_rank(busy):
            # Equals take turns, so one of these two sticks on the frozen instance.
            pair = [begin_completion(deployment) for _ in range(2)]
            wait_for_metric(router, 'tandem_router_requests_total{outcome="completed"}', 1)
            for _ in range(4):
                assert read_json(begin_completion(deployment))[0] == 200
        assert [read_json(connection)[0] for connection in pair] == [200, 200]
        assert free.metrics()[GENERATED] == 5 * busy.metrics()[GENERATED]
