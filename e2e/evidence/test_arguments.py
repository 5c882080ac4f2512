"""vLLM's own parser takes the rendered commands, and reads commands as the double does."""

import json

from evidence.packages import as_vllm_reads
from evidence.renders import LEADER, pod_commands, roles_of, vllm_examples
from vllm_double.flags import SWITCHES, TOGGLES, VALUED, parse_flags
from vllm_double.layout import layout_of

SPREAD = f"-dp 4 -tp 4 -dpl 2 -dpa {LEADER}"
SPANNING = f"-dp 2 -tp 16 --nnodes 4 --master-addr {LEADER}"
SOUND = [
    f"{SPREAD} --host {LEADER}",
    f"{SPREAD} --headless -dpr 2 --port 1",
    f"{SPANNING} --host {LEADER}",
    *(f"{SPANNING} --headless --node-rank {rank}" for rank in (1, 2, 3)),
    f"-dp 8 -tp 2 --nnodes 2 --master-addr {LEADER} --headless --node-rank 1",
]
UNSOUND = {
    "--no-such-flag": "unrecognized arguments",
    "--headless --api-server-count 1": "cannot be used with --headless",
    "-tp 4 --nnodes 3": "evenly divide",
    "-dp 2 -dpl 3": "data_parallel_size_local",
    '--kv-transfer-config {"kv_connector":"NixlConnector"}': "kv_role",
    '--kv-transfer-config {"port":1}': "Unexpected keyword",
}


def test_rendered_commands_make_one_group_of_each_role():
    roles = [role for example in vllm_examples() for role in roles_of(example)]
    assert roles
    verdicts = iter(as_vllm_reads([one for role in roles for one in pod_commands(role)]))
    for role in roles:
        pods = [next(verdicts) for _ in role["pods"]]
        assert [pod["error"] for pod in pods if "error" in pod] == []
        each = role["ranksPerPod"]
        for index, pod in enumerate(pods):
            assert pod["workers"] == list(range(index * each, (index + 1) * each))
            assert pod["headless"] == (index > 0)
            assert pod["balances_internally"]
            assert (pod["dp"], pod["dp"] * pod["tp"]) == (role["dp"], len(pods) * each)
            assert len(pods) == 1 or {pod["leader"], pod["master"]} - {None} == {LEADER}
            assert pod["kv_role"] == json.loads(role["kvTransferConfig"])["kv_role"]


def test_the_double_reads_commands_as_vllm_does():
    names = [name for names in (*VALUED, *SWITCHES, *TOGGLES) for name in names.split()]
    # An unknown flag is reported along with any other that is unknown.
    probes = [f"--no-such-flag {name}" for name in names]
    commands = [f"serve m {flags}".split() for flags in (*SOUND, *UNSOUND, *probes)]
    verdicts = iter(as_vllm_reads(commands))
    for command in commands[: len(SOUND)]:
        assert next(verdicts).get("workers") == list(layout_of(parse_flags(command)).workers)
    for complaint in UNSOUND.values():
        assert complaint in next(verdicts)["error"]
    unknown = [name for name in names if f"--no-such-flag {name}" in next(verdicts)["error"]]
    assert unknown == []
