"""The trace header, in which Lambda counts each function's part in a chain of invocations."""

import re
import secrets
import time
import zlib

RECURSION_LIMIT = 16


def next_hop(parent: str | None, function_arn: str) -> tuple[str, int]:
    """An invocation's header, and how often its chain has already run the function."""
    counts = {key: int(n) for key, n in re.findall(r"[=|]([0-9a-f]{8}):(\d+)", parent or "")}
    key = f"{zlib.crc32(function_arn.encode()):08x}"
    counts[key] = counts.get(key, -1) + 1
    lineage = "|".join(f"{key}:{count}" for key, count in counts.items())
    root = f"1-{int(time.time()):08x}-{secrets.token_hex(12)}"
    return f"Root={root};Parent={secrets.token_hex(8)};Sampled=0;Lineage={lineage}", counts[key]
