"""Has promtool, from the PATH, check the alert rules. conda-forge's Prometheus comes without it."""

import subprocess

import yaml
from prometheus import ALERTS, RULES, names_in

# For each alert, series that must raise it within half an hour, and series that must not.
CASES = {
    "JoinerSilent": ({"joiner_functions_silent": "0 0 stale"}, {"joiner_functions_silent": "0x40"}),
    "JoinerFunctionsSilent": (
        {"joiner_functions_silent": "1x40"},
        {"joiner_functions_silent": "0x25 1x10"},
    ),
    "JoinerPodsPending": (
        {"joiner_pods_longest_wait_seconds": "0+60x40"},
        {"joiner_pods_longest_wait_seconds": "60x40"},
    ),
    "JoinerErrors": ({"joiner_errors_total": "0+1x40"}, {"joiner_errors_total": "0x26 5x10"}),
    "JoinerNodePoolNearItsLimit": (
        {"karpenter_nodepools_usage": "95x40", "karpenter_nodepools_limit": "100x40"},
        {"karpenter_nodepools_usage": "2x40", "karpenter_nodepools_limit": "0x40"},
    ),
}


def test_promtool_accepts_the_rules_and_each_fires_for_its_cause_alone(tmp_path):
    tests = []
    for rule in RULES:
        name, [metric, *_] = rule["alert"], sorted(names_in(rule["expr"]))
        for fires, series in zip(
            (1, 0), CASES.get(name, ({metric: "1x40"}, {metric: "0x40"})), strict=True
        ):
            labels = '{cluster="c",reason="QuotaExceeded"}'
            firing = f'count(ALERTS{{alertname="{name}",alertstate="firing"}}) or vector(0)'
            given = [{"series": key + labels, "values": values} for key, values in series.items()]
            wanted = [{"labels": "{}", "value": fires}]
            check = {"expr": firing, "eval_time": "30m", "exp_samples": wanted}
            tests.append({"interval": "1m", "input_series": given, "promql_expr_test": [check]})
    cases = tmp_path / "cases.yaml"
    cases.write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    for arguments in (["check", "rules", ALERTS], ["test", "rules", cases]):
        done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
