"""The commands behind `make sandbox` and `make demo`."""

import argparse
import logging
import sys
import time
from dataclasses import replace
from pathlib import Path

from joiner_sandbox import demo
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.sandbox import Options, Sandbox
from joiner_sandbox.stopping import interrupt_on_signals, stop_with_parent


def main() -> int:
    arguments = _parser().parse_args()
    logging.basicConfig(format="warning: %(message)s")
    interrupt_on_signals()
    if arguments.stop_with_parent:
        stop_with_parent()
    try:
        options = Options(parameters=dict(arguments.parameter), prices=arguments.prices)
        options = replace(options, installed=not getattr(arguments, "empty", False))
        if arguments.command == "demo":
            return demo.run(options)
        _serve(arguments.directory, options)
    except KeyboardInterrupt:
        return 130 if arguments.command == "demo" else 0
    except (SandboxError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
    return 1


def _serve(directory: Path, options: Options) -> None:
    with Sandbox(directory, options) as sandbox:
        print(f"The sandbox is ready; Ctrl-C stops it. To use it: . {sandbox.directory}/env")
        sys.stdout.flush()
        while True:
            time.sleep(1)
            sandbox.check()


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--prices", type=Path, help="a CSV file of offerings and their prices")
    common.add_argument(
        "--parameter",
        type=_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of the template",
    )
    common.add_argument(
        "--stop-with-parent", action="store_true", help="stop when the parent process ends"
    )
    parser = argparse.ArgumentParser(prog="python -m joiner_sandbox")
    commands = parser.add_subparsers(dest="command", required=True)
    serve = commands.add_parser("serve", parents=[common], help="run a sandbox until interrupted")
    serve.add_argument("directory", type=Path)
    serve.add_argument("--empty", action="store_true", help="start without Joiner's stack")
    commands.add_parser("demo", parents=[common], help="launch nodes, interrupt one, scale down")
    return parser


if __name__ == "__main__":
    sys.exit(main())
