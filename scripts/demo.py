"""Serves a manifest with `tandem up`, prints one streamed answer, and stops."""

import argparse
import json
import signal
import subprocess
import sys
import urllib.error
import urllib.request

QUESTION = "Why is the sky blue? Answer in two sentences."
TIMEOUT_SECONDS = 300

# A proxy from the environment could not reach this machine's loopback.
_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def print_answer(base_url: str) -> None:
    with _open(f"{base_url}/models", timeout=TIMEOUT_SECONDS) as response:
        model = json.load(response)["data"][0]["id"]
    body = {
        "model": model,
        "messages": [{"role": "user", "content": QUESTION}],
        "max_tokens": 120,
        "temperature": 0,
        "stream": True,
    }
    request = urllib.request.Request(
        f"{base_url}/chat/completions",
        data=json.dumps(body).encode(),
        headers={"Content-Type": "application/json"},
    )
    print(f"\n> {QUESTION}\n", flush=True)
    with _open(request, timeout=TIMEOUT_SECONDS) as response:
        for line in response:
            if not line.startswith(b"data:"):
                continue
            data = line.removeprefix(b"data:").strip()
            if data == b"[DONE]":
                print("\n", flush=True)
                return
            event = json.loads(data)
            if "error" in event:
                sys.exit(f"\ndemo: {event['error']['message']}")
            for choice in event["choices"]:
                print(choice["delta"].get("content") or "", end="", flush=True)
    sys.exit("\ndemo: the answer was cut short")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tandem", help="the tandem program")
    parser.add_argument("manifest")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    serve = [arguments.tandem, "up", "-f", arguments.manifest]
    server = subprocess.Popen([*serve, "--port", "0"], stdout=subprocess.PIPE, text=True)
    assert server.stdout is not None
    try:
        base_url = server.stdout.readline().strip()
        if not base_url:  # it has said why on stderr
            return server.wait(TIMEOUT_SECONDS) or 1
        print_answer(base_url)
    except urllib.error.HTTPError as error:
        sys.exit(f"demo: HTTP {error.code}: {error.read().decode(errors='replace')}")
    except OSError as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        return 130
    finally:
        server.send_signal(signal.SIGINT)
        server.wait(TIMEOUT_SECONDS)
    print("To keep it running:", *serve)
    return 0


if __name__ == "__main__":
    sys.exit(main())
