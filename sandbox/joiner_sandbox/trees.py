from typing import Any


def merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Maps merge, lists join and other values replace, as in SAM's Globals."""
    result = dict(base)
    for key, value in over.items():
        earlier = result.get(key)
        if isinstance(earlier, dict) and isinstance(value, dict):
            result[key] = merged(earlier, value)
        elif isinstance(earlier, list) and isinstance(value, list):
            result[key] = earlier + value
        else:
            result[key] = value
    return result
