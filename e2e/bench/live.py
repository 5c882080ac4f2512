"""What it costs to change and to watch running ranks."""

import os
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.figures import spread
from bench.memory import resident_mib
from bench.throughput import TOPICS
from harness.adapters import adapter, set_adapters, write_adapter
from harness.local import LocalDeployment, cpu_spec
from harness.local_load import streamed_text
from harness.models import Size, write_model
from harness.ranks import GENERATED, status_of, wait_until_idle
from harness.wait import wait_for

CYCLES = 100
WARM_UP_CYCLES = 10
MOST_GROWTH = 1.02
LEAST_PROFILED_RATIO = 0.98
PROFILE_PAIRS = 24
WINDOW_SECONDS = 3
MIX_ROUNDS = 3
MEDIUM = Size(width=512, layers=4, feed_forward=1536)
TP2 = {"parallelism": {"tp": 2}}


def measure_cycles(folder: Path) -> bool:
    """Prints the table, and returns whether memory stays flat."""
    model = write_model(folder / "cycled.gguf", size=MEDIUM)
    lora = write_adapter(folder / "cycled-lora.gguf", model, seed=1, rank=32)
    print(f"Ranks and agents together, before and after {CYCLES} cycles of load and unload")
    print("| Of | Its size, MiB | Resident, MiB | Ratio | Descriptors |\n|---|---|---|---|---|")
    is_flat = True
    for name, file, cycle in (("An adapter", lora, _cycle_adapter), ("The model", model, _reload)):
        with LocalDeployment(cpu_spec(model, decode=TP2), folder / "cycles") as deployment:
            cycle(deployment, lora, WARM_UP_CYCLES)
            memory, descriptors = _holdings(deployment)
            cycle(deployment, lora, CYCLES)
            memory_after, descriptors_after = _holdings(deployment)
        ratio = memory_after / memory
        row = f"| {name} | {file.stat().st_size / 2**20:.0f} | {memory:.1f}, {memory_after:.1f} |"
        print(f"{row} {ratio:.3f} | {descriptors}, {descriptors_after} |", flush=True)
        is_flat = is_flat and ratio <= MOST_GROWTH and descriptors_after <= descriptors
    print(f"Target: a ratio of at most {MOST_GROWTH}, and no more descriptors\n")
    return is_flat


def _cycle_adapter(deployment: LocalDeployment, lora: Path, count: int) -> None:
    """An unused adapter stays for a few seconds, so each cycle gives it a path of its own."""
    for _ in range(count):
        link = lora.with_name(f"lora-{time.monotonic_ns()}.gguf")
        link.symlink_to(lora)
        set_adapters(deployment, [adapter("tuned", path=link.name)])
        with deployment.client() as client:
            streamed_text(client, "tuned", max_tokens=4)
    set_adapters(deployment, [])
    wait_for(
        "every adapter to be unloaded",
        lambda: deployment.log.count(" loaded the") == deployment.log.count(" unloaded the"),
    )


def _reload(deployment: LocalDeployment, _: Path, count: int) -> None:
    for _cycle in range(count):
        deployment.tandem("reload", "test").check_returncode()
        with deployment.client() as client:
            streamed_text(client, max_tokens=4)


def _holdings(deployment: LocalDeployment) -> tuple[float, int]:
    """Resident MiB, and open descriptors that are not connections."""
    with deployment.client() as client:
        streamed_text(client, max_tokens=4)
    agents = deployment.leaders()
    wait_until_idle(*agents)
    pids = [agent.pid for agent in agents]
    pids += [rank["pid"] for agent in agents for rank in status_of(agent)["ranks"]]
    files = [os.path.realpath(fd) for pid in pids for fd in Path(f"/proc/{pid}/fd").iterdir()]
    return sum(map(resident_mib, pids)), sum("socket:" not in file for file in files)


def measure_profiling(model: Path, folder: Path) -> bool:
    """Prints the table, and returns whether the cost meets the target."""
    with LocalDeployment(cpu_spec(model, decode=TP2), folder / "profiled") as deployment:

        def profile() -> None:
            flags = [f"--seconds={WINDOW_SECONDS}", f"--output={folder}/trace.json"]
            deployment.tandem("profile", "test", *flags).check_returncode()

        on, off = [], []
        with _streams(deployment, ["test"] * 4):
            _rate_during(deployment, _pause)
            for _ in range(PROFILE_PAIRS // 2):
                # In this order, a steady drift favours neither.
                off.append(_rate_during(deployment, _pause))
                on += [_rate_during(deployment, profile) for _ in range(2)]
                off.append(_rate_during(deployment, _pause))
    ratio = statistics.mean(on) / statistics.mean(off)
    error = statistics.stdev(a / b for a, b in zip(on, off, strict=True)) / len(on) ** 0.5
    print("| Tokens/s while profiling | Without | Ratio of means |\n|---|---|---|")
    print(f"| {spread(on)} | {spread(off)} | {ratio:.3f} ± {error:.3f} |")
    print(f"Target: a ratio of at least {LEAST_PROFILED_RATIO}\n")
    return ratio >= LEAST_PROFILED_RATIO


def measure_adapter_mixes(model: Path, folder: Path) -> bool:
    """Prints the table. There is no target."""
    names = ["one", "two", "three", "four"]
    for seed, name in enumerate(names):
        write_adapter(model.with_name(f"{name}.gguf"), model, seed=seed, rank=16, strength=0.01)
    mixes = {"None": ["test"], "One": names[:1], "Two": names[:2], "Four": names}
    rates: dict[str, list[float]] = {mix: [] for mix in mixes}
    spec = cpu_spec(model, model={"adapters": list(map(adapter, names))})
    with LocalDeployment(spec, folder / "mixes") as deployment:
        for _ in range(MIX_ROUNDS):
            for mix, models in mixes.items():
                with _streams(deployment, models * (8 // len(models))):
                    _rate_during(deployment, _pause)
                    rates[mix].append(_rate_during(deployment, _pause))
    print("| Adapters among 8 streams | Tokens/s | Ratio |\n|---|---|---|")
    for mix, measured in rates.items():
        ratio = statistics.median(measured) / statistics.median(rates["None"])
        print(f"| {mix} | {spread(measured)} | {ratio:.2f} |")
    print()
    return True


def _pause() -> None:
    time.sleep(WINDOW_SECONDS)


def _rate_during(deployment: LocalDeployment, action: Callable[[], None]) -> float:
    [decode] = deployment.members("decode")
    tokens, start = decode.metrics()[GENERATED], time.perf_counter()
    action()
    return (decode.metrics()[GENERATED] - tokens) / (time.perf_counter() - start)


@contextmanager
def _streams(deployment: LocalDeployment, models: Sequence[str]) -> Iterator[None]:
    stop = threading.Event()

    def run(model: str, topic: str) -> None:
        client = deployment.client()
        while not stop.is_set():
            prompt = f"A long story about {topic}.\n\nChapter 1\n\n"
            with client.completions.create(
                model=model, prompt=prompt, temperature=0, max_tokens=480, stream=True
            ) as chunks:
                any(stop.is_set() for _ in chunks)

    threads = [threading.Thread(target=run, args=one) for one in zip(models, TOPICS, strict=False)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
