"""`python -m joiner_sandbox.aws CONFIG.json` serves until it is signalled."""

from __future__ import annotations

import contextlib
import gc
import logging
import os
import sys
from pathlib import Path

from .config import ACCOUNT, Config


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: python -m joiner_sandbox.aws CONFIG.json")
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    os.environ |= {
        "MOTO_ACCOUNT_ID": ACCOUNT,
        "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
        # Queues are purged between tests, more often than the once a minute that SQS allows.
        "MOTO_SQS_ENFORCE_STRICT_QUEUE_PURGE_BEHAVIOUR": "false",
    }
    # moto loads a great many objects that live for ever; collecting among them is wasted time.
    gc.disable()
    from .server import Server

    try:
        server = Server(Config.load(Path(sys.argv[1])))
    except (OSError, ValueError) as error:
        sys.exit(f"The sandbox's AWS cannot start: {error}")
    gc.freeze()
    gc.enable()
    with server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever(poll_interval=3600)


if __name__ == "__main__":
    main()
