"""Builds each target with libFuzzer and the sanitizers, and runs it. Exits 1 on a finding.

Only a target's own parsers are instrumented. The rest comes from the ordinary build's libraries.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz.seeds import SEEDS
from harness.paths import BUILD, DEPS, ROOT

FOLDER = BUILD / "fuzz"
CLANG = [
    *(str(DEPS / "tidy/bin/clang++-22"), "--no-default-config", "--sysroot=/", "-std=c++20"),
    *("-O1", "-g1", "-w", "-DNDEBUG", "-D_GLIBCXX_ASSERTIONS", f"-I{ROOT}", f"-I{BUILD}/generated"),
    *("-DFMT_SHARED", "-DBOOST_BEAST_USE_STD_STRING_VIEW"),
    *("-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"),
]
LIBRARIES = ("protobuf", "spdlog", "fmt", "yaml-cpp", "crypto", "xxhash")
INSTRUMENTED = {
    "ring": ["agent/shm/ring.cc"],
    "kv": ["agent/engine/native/kv_chunks.cc", "agent/worker/split/kv_parts.cc"],
    "watch": [
        *("operator/kube/watch_decoder.cc", "operator/kube/nesting.cc", "operator/kube/fields.cc"),
        *("operator/plan/observed.cc", "operator/plan/problem.cc", "operator/api/agent_status.cc"),
    ],
    "answers": [
        *("agent/engine/mindie/records.cc", "agent/engine/external/metrics_text.cc"),
        *("agent/engine/vllm/event_stream.cc", "agent/engine/vllm/object_text.cc"),
        "agent/engine/vllm/hand_off.cc",
    ],
    "request": [
        *("common/http/request_reader.cc", "common/text.cc", "router/openai/request.cc"),
        *("router/openai/fields.cc", "router/openai/prompt.cc"),
    ],
    "manifest": [
        *("common/text.cc", "common/yaml/builder.cc", "common/yaml/read.cc"),
        *("common/yaml/read_json.cc", "common/yaml/scalar.cc", "common/yaml/write.cc"),
        *("operator/api/parse.cc", "operator/api/fields.cc", "operator/api/model.cc"),
    ],
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(INSTRUMENTED)}; default: all")
    parser.add_argument("--seconds", type=int, default=120, help="for each target")
    options = parser.parse_args()
    targets = options.targets or list(INSTRUMENTED)
    if unknown := set(targets) - INSTRUMENTED.keys():
        parser.error(f"there is no target {unknown.pop()!r}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda name: _run(name, options.seconds), targets))
    return 0 if all(passed) else 1


def _compile(source: str, folder: Path) -> Path:
    output = folder / (source.replace("/", "-") + ".o")
    subprocess.run(["ccache", *CLANG, "-c", ROOT / source, "-o", output], check=True)
    return output


def _build(name: str, folder: Path) -> Path:
    sources = ["e2e/fuzz/entry.cc", f"e2e/fuzz/{name}.cc", *INSTRUMENTED[name]]
    objects = [_compile(source, folder) for source in sources]
    archives = ["-Wl,--start-group", *map(str, BUILD.rglob("libtandem_*.a")), "-Wl,--end-group"]
    libraries = [f"-l{library}" for library in LIBRARIES]
    subprocess.run([*CLANG, *objects, *archives, *libraries, "-o", folder / "run"], check=True)
    return folder / "run"


def _run(name: str, seconds: int) -> bool:
    """The corpus is kept, so a later run goes on from this one."""
    folder = FOLDER / name
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
    command = [str(_build(name, folder)), "corpus", f"-max_total_time={seconds}", "-timeout=20"]
    with (folder / "log").open("w") as log:
        code = subprocess.run(command, cwd=folder, stderr=log, check=False).returncode
    last_line = (folder / "log").read_text(errors="replace").splitlines()[-1]
    print(f"{name}: {last_line if code == 0 else f'a finding; see {folder}/log'}", flush=True)
    return code == 0


if __name__ == "__main__":
    sys.exit(main())
