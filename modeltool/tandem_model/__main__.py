"""The tandem-model command. Each subcommand imports only what it needs, to start quickly."""

import argparse
import contextlib
import signal
import sys
from pathlib import Path

from tandem_model import __version__
from tandem_model.errors import EXIT_INTERRUPTED, PrepareError

WEIGHT_TYPES = ("auto", "f32", "f16", "bf16", "q8_0")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tandem-model",
        description="Fetches and converts models, and renders chat templates.",
        epilog="example: tandem-model prepare ./checkpoint --link model.gguf",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    prepare = commands.add_parser("prepare", help="download, unpack and convert a model as needed")
    add = prepare.add_argument
    add("source", metavar="SOURCE", help="hf://org/name, or a local file or folder")
    add("--link", required=True, type=Path, metavar="FILE", help="becomes a symlink to the GGUF")
    add("--path", default="", help="a file or folder inside SOURCE")
    add("--revision", default="", help="a branch, tag or commit of a hub repository")
    add("--cache", type=Path, metavar="DIR", help="holds downloads and conversions")
    add(
        "--weight-type",
        choices=WEIGHT_TYPES,
        default="auto",
        help="what a checkpoint is converted to; auto keeps its precision",
    )
    add("--termination-log", type=Path, metavar="FILE", help="also gets the cause of a failure")
    commands.add_parser("render-chat", help="render chat templates, as JSON Lines on stdin/stdout")
    return parser


def _prepare(arguments: argparse.Namespace) -> int:
    from tandem_model.prepare import prepare

    try:
        prepare(
            arguments.source,
            link=arguments.link,
            path=arguments.path,
            revision=arguments.revision,
            cache=arguments.cache,
            weight_type=arguments.weight_type,
        )
    except (PrepareError, OSError) as error:
        cause = " ".join(str(error).split())
        print(f"tandem-model: {cause}", file=sys.stderr)
        if arguments.termination_log:
            with contextlib.suppress(OSError):  # the cause is on stderr already
                arguments.termination_log.write_text(cause, "utf-8", errors="replace")
        return error.exit_code if isinstance(error, PrepareError) else PrepareError.exit_code
    return 0


def _render_chat() -> int:
    from tandem_model.chat import serve

    with contextlib.suppress(BrokenPipeError):  # the worker has gone
        serve(sys.stdin.buffer, sys.stdout.buffer)
    return 0


def main() -> int:
    arguments = _parser().parse_args()
    # Both signals unwind the stack, which removes half-written files.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        return _prepare(arguments) if arguments.command == "prepare" else _render_chat()
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
