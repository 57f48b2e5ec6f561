"""Runs every query of Karpenter's published Grafana dashboards, which JOINER_DASHBOARDS holds."""

import json
import os
import re
from pathlib import Path

from prometheus import live_a_little, monitored_sandbox

VARIABLES = {"__rate_interval": "5m", "distribution_filter": "nodepool", "controller": "disruption"}
# docs/reference/prometheus.md says why these are empty.
EXPLAINED = ("node_time_seconds", "histogram_quantile(0, rate(controller_runtime_reconcile_time")


def texts(tree, key):
    if isinstance(tree, dict):
        yield from (value for name, value in tree.items() if name == key and isinstance(value, str))
    for part in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from texts(part, key)


def test_each_query_returns_data(tmp_path):
    files = sorted(Path(os.environ["JOINER_DASHBOARDS"]).glob("*dashboard.json"))
    boards = [json.loads(file.read_text()) for file in files]
    queries = list(texts(boards, "expr"))
    for variable in sorted(set(texts(boards, "query"))):
        if found := re.fullmatch(r"label_values\((.+), *(\w+)\)", variable):
            queries.append(f"count by ({found[2]}) ({found[1]}) unless count(vector(0))")
    assert queries, "the folder has no *dashboard.json"
    with monitored_sandbox(tmp_path) as (sandbox, server):
        live_a_little(sandbox)
        filled = (re.sub(r"\$(\w+)", lambda it: VARIABLES.get(it[1], ".*"), it) for it in queries)
        empty = [query for query in filled if not server.query(query)]
    print(f"\n{len(queries) - len(empty)} of {len(queries)} queries return data. Empty: {empty}")
    assert all(any(part in query for part in EXPLAINED) for query in empty)
