"""What TLS costs in throughput, and what a scrape costs the steps."""

import statistics
import threading
import time
import urllib.parse
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import openai

from bench.figures import spread
from bench.throughput import SLOTS, tokens_per_second
from harness.certificates import Authority, client_context
from harness.external_image import project
from harness.fleet import Fleet
from harness.local import LocalDeployment, Member, cpu_spec
from harness.models import write_model
from harness.programs import complete

ROUNDS = 9
TARGET_TLS_RATIO = 0.9

RANKS = 16
TARGET_SCRAPE_MS = 5
SCRAPE_PAUSE_SECONDS = 0.02
STEPS = 200
# A scrape that held up the steps would take its own time from them, which is several percent.
TARGET_STEP_RATIO = 1.02


def measure_tls(real_model: Path, folder: Path) -> bool:
    """Prints the table, and returns whether every row meets the target."""
    print("| Model | Streams | Tokens/s with TLS | Without | Ratio |\n|---|---|---|---|---|")
    ratios = []
    tiny_model = write_model(folder / "tiny.gguf", seed=1)
    for name, model in (("Real", real_model), ("Tiny", tiny_model)):
        with _with_and_without_tls(model, folder / f"tls-{name}") as clients:
            for streams in (1, SLOTS):
                rates = [
                    [tokens_per_second(client, streams) for client in clients]
                    for _ in range(ROUNDS + 1)
                ]
                guarded, plain = zip(*rates[1:], strict=True)
                ratios.append(statistics.median(guarded) / statistics.median(plain))
                row = f"| {name} | {streams} | {spread(guarded)} | {spread(plain)} |"
                print(f"{row} {ratios[-1]:.3f} |", flush=True)
    print(f"Target: a ratio of at least {TARGET_TLS_RATIO}\n")
    return bool(min(ratios) >= TARGET_TLS_RATIO)


@contextmanager
def _with_and_without_tls(model: Path, folder: Path) -> Iterator[list[openai.OpenAI]]:
    """The first has mutual TLS between its pods, HTTPS and a key."""
    files = Authority(folder).issue()
    project(folder / "secrets/https", files)
    project(folder / "secrets/keys", {"key": "unused"})
    role = {"config": {"threads": 1, "maxBatchSize": SLOTS}}
    spec = cpu_spec(model, prefill=role, decode=role)
    guards = {"tls": {"infer": {"secretName": "https"}}, "router": {"apiKeySecretName": "keys"}}
    flags = [f"--secrets={folder}/secrets"]
    with (
        LocalDeployment(spec | guards, folder / "guarded", flags=flags) as guarded,
        LocalDeployment(spec | {"tls": {"mode": "Disabled"}}, folder / "plain") as plain,
    ):
        trusting = openai.DefaultHttpxClient(verify=client_context(files["ca.crt"]))
        yield [guarded.client().with_options(http_client=trusting), plain.client()]


def measure_scrapes(folder: Path) -> bool:
    """Prints the table, and returns whether the targets are met."""
    folder = folder / "scrapes"
    folder.mkdir()
    with Fleet(folder, write_model(folder / "tiny.gguf", seed=1)) as fleet:
        fleet.add("prefill")
        decode = fleet.add("decode", native={"dp": RANKS, "ranksPerPod": RANKS})
        fleet.route()
        # Stands in for a device, so that the cores are free for the scrapes.
        decode.orders.always("slow 0.005")
        scrapes: list[float] = []
        rounds = []
        for _ in range(ROUNDS):
            with _scraping(decode.agent, scrapes):
                scraped = _step_ms(fleet.router)
            rounds.append((scraped, _step_ms(fleet.router)))
        series = len(decode.agent.metrics())
    with_scrapes, alone = (statistics.median(column) for column in zip(*rounds, strict=True))
    slow_scrape = statistics.quantiles(scrapes, n=100)[-1]
    print("| Series | Scrape, median ms | p99 | Step while scraped, ms | Alone | Ratio |")
    print("|---|---|---|---|---|---|")
    print(
        f"| {series} | {statistics.median(scrapes):.2f} | {slow_scrape:.2f} "
        f"| {with_scrapes:.3f} | {alone:.3f} | {with_scrapes / alone:.3f} |"
    )
    print(f"Targets: a p99 under {TARGET_SCRAPE_MS} ms, and a ratio under {TARGET_STEP_RATIO}\n")
    return slow_scrape < TARGET_SCRAPE_MS and with_scrapes / alone < TARGET_STEP_RATIO


def _step_ms(router: Member) -> float:
    start = time.perf_counter()
    tokens: int = complete(router, max_tokens=STEPS).usage.completion_tokens
    return 1000 * (time.perf_counter() - start) / tokens


@contextmanager
def _scraping(agent: Member, milliseconds: list[float]) -> Iterator[None]:
    stop = threading.Event()

    def scrape() -> None:
        with closing(HTTPConnection(urllib.parse.urlsplit(agent.probe_url).netloc)) as connection:
            while not stop.wait(SCRAPE_PAUSE_SECONDS):
                start = time.perf_counter()
                connection.request("GET", "/metrics")
                connection.getresponse().read()
                milliseconds.append(1000 * (time.perf_counter() - start))

    thread = threading.Thread(target=scrape)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
