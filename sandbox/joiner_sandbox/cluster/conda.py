"""Usage: python conda.py PREFIX PACKAGE..."""

import asyncio
import os
import sys

import rattler


async def install(prefix: str, packages: list[str]) -> None:
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=system)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
    # rattler's native threads can outlive the interpreter, and crash in its shutdown.
    os._exit(0)
