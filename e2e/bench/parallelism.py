"""What a second rank gains in decoding speed, and what the ranks' rings cost."""

import math
import time
from contextlib import ExitStack
from pathlib import Path

import gguf
import openai

from bench.figures import print_header, print_row, ratio, spread
from harness.local import LocalDeployment, cpu_spec
from harness.models import LARGE, Size, write_model
from harness.ranks import rank_pid, shared_memory

TOKENS = 64
ROUNDS = 7
TARGET_SHARE_OF_LIMIT = 0.9
RINGS_TARGET_MIB = 8
LAYOUTS = {
    "tp1": {"parallelism": {"tp": 1}},
    "tp2": {"parallelism": {"tp": 2}},
    "tp2 in two pods": {"parallelism": {"tp": 2}, "podsPerReplica": 2},
}


def measure_tensor_parallelism(real_model: Path, folder: Path) -> bool:
    """Prints the table, and returns whether tp2 in one pod meets its target on both models."""
    large_model = write_model(folder / "large.gguf", size=LARGE)
    print(f"Decode tokens/s, median (range), one stream of {TOKENS} tokens, one thread a rank")
    print_header("Model", *LAYOUTS, "tp2 / tp1", "Target", "Limit", "Share of the limit")
    met = []
    for name, model, target in (("SmolLM2", real_model, 1.3), ("Generated", large_model, 1.6)):
        rates = _decode_rates(model, folder)
        gain, limit = ratio(rates[1], rates[0]), _limit_of_two_ranks(model)
        figures = (f"{figure:.2f}" for figure in (gain, target, limit, gain / limit))
        print_row(name, *map(spread, rates), *figures)
        met.append(gain >= target)
        if model == real_model:
            met.append(gain / limit >= TARGET_SHARE_OF_LIMIT)
    print(f"Target for the real model: {TARGET_SHARE_OF_LIMIT} of the limit\n")
    return all(met)


def _limit_of_two_ranks(model: Path) -> float:
    """The gain if time went with the weights read, and each sum waited for the larger share."""
    reader = gguf.GGUFReader(model)
    kv_heads = int(reader.fields["llama.attention.head_count_kv"].contents())
    sizes = {tensor.name: int(tensor.n_bytes) for tensor in reader.tensors}
    matrices = {name: size for name, size in sizes.items() if "norm" not in name}
    attention = sum(size for name, size in matrices.items() if ".attn_" in name)
    feed_forward = sum(size for name, size in matrices.items() if ".ffn_" in name)
    head = sizes.get("output.weight", sizes["token_embd.weight"])
    slowest = attention * math.ceil(kv_heads / 2) / kv_heads + feed_forward / 2 + head
    return (attention + feed_forward + head) / slowest


def measure_rings(folder: Path) -> bool:
    """Prints the table, and returns whether every rank maps less than the target."""
    size = Size(width=256, heads=16, kv_heads=16, feed_forward=512)
    model = write_model(folder / "sixteen-heads.gguf", size=size)
    print("| tp | Root, MiB | Mean for a rank, MiB |\n|---|---|---|")
    largest = 0.0
    for tp in (1, 2, 16):
        spec = cpu_spec(model, decode={"parallelism": {"tp": tp}})
        with LocalDeployment(spec, folder / "rings") as deployment:
            [decode] = deployment.members("decode")
            mapped = [shared_memory(rank_pid(decode, rank)) for rank in range(tp)]
        whole_group = {inode: size for rank in mapped for inode, size in rank.items()}
        root_mib = sum(mapped[0].values()) / 2**20
        print(f"| {tp} | {root_mib:.1f} | {sum(whole_group.values()) / tp / 2**20:.1f} |")
        largest = max(largest, root_mib)
    print(f"Target: under {RINGS_TARGET_MIB} MiB a rank\n")
    return 0 < largest < RINGS_TARGET_MIB


def _decode_rates(model: Path, folder: Path) -> list[tuple[float, ...]]:
    """Each layout's rates. The layouts take turns, after a round to warm up."""
    with ExitStack() as stack:
        clients = [
            stack.enter_context(
                LocalDeployment(cpu_spec(model, decode=role), folder / name)
            ).client()
            for name, role in LAYOUTS.items()
        ]
        rounds = [[_decode_rate(client) for client in clients] for _ in range(ROUNDS + 1)]
    return list(zip(*rounds[1:], strict=True))


def _decode_rate(client: openai.OpenAI) -> float:
    """From prefill's token to the last, so the hand-off counts and the prompt does not."""
    chunks = client.completions.create(
        model="test",
        prompt="Once upon a time, in a village by the sea,",
        temperature=0,
        max_tokens=TOKENS,
        stream=True,
        stream_options={"include_usage": True},
    )
    next(chunks)
    start = time.perf_counter()
    tokens = sum(chunk.usage.completion_tokens for chunk in chunks if chunk.usage)
    return (tokens - 1) / (time.perf_counter() - start)
