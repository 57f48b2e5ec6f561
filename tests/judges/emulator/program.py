"""Builds the emulator from its Go module, once."""

import sys
import tempfile
from pathlib import Path

from joiner_sandbox.cluster.programs import cache_folder
from joiner_sandbox.go import go

COMMAND = "github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie"
VERSION = "v0.0.0-20261030222936-bef5c4ba774d"


def emulator() -> Path:
    program = cache_folder() / f"aws-lambda-rie-{VERSION}" / "aws-lambda-rie"
    if not program.is_file():
        print(f"Building the emulator in {program.parent}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory() as module:
            go(module, "mod", "init", "build")
            go(module, "get", f"{COMMAND}@{VERSION}")
            go(module, "build", "-o", str(program), COMMAND)
    return program
