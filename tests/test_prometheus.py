"""Karpenter's metrics in a real Prometheus, and the alert rules."""

import pytest
from command import sweep_all
from prometheus import RULES, live_a_little, monitored_sandbox, names_in

from joiner_sandbox.nodes.capacity import quantity
from joiner_sandbox.sandbox import CHECKOUT
from joiner_sandbox.waiting import wait_for


@pytest.fixture(scope="module")
def monitored(tmp_path_factory):
    with monitored_sandbox(tmp_path_factory.mktemp("prometheus")) as (sandbox, server):
        live_a_little(sandbox)
        yield sandbox, server


def test_prometheus_loads_the_rules_and_none_fires_for_a_healthy_cluster(monitored):
    _, server = monitored

    def evaluated():
        rules = server.get("rules")["groups"][0]["rules"]
        return all(rule["health"] != "unknown" for rule in rules) and rules

    states = {it["name"]: (it["health"], it["state"]) for it in wait_for(evaluated, "the rules")}
    assert list(states) == [rule["alert"] for rule in RULES]
    assert set(states.values()) <= {("ok", "inactive"), ("ok", "pending")}


def test_the_rules_name_only_metrics_that_the_docs_list():
    pages = [CHECKOUT / "docs/reference" / name for name in ("metrics.md", "prometheus.md")]
    listed = names_in("".join(page.read_text() for page in pages))
    assert names_in("".join(rule["expr"] for rule in RULES)) <= listed


def test_counters_add_up_across_functions_with_karpenters_labels(monitored):
    _, server = monitored
    own = 'cluster="sandbox",job="karpenter",nodepool="default"'
    wanted = {
        f'karpenter_nodeclaims_created_total{{{own},reason="provisioned"}}': 3,
        f'karpenter_nodes_created_total{{{own},zone=~"us-east-1."}}': 3,
        f'karpenter_nodes_terminated_total{{{own},zone=~"us-east-1."}}': 2,
        f'karpenter_nodeclaims_terminated_total{{{own},capacity_type="spot"}}': 1,
        f'karpenter_nodeclaims_disrupted_total{{{own},reason="spot_interrupted"}}': 1,
        'karpenter_voluntary_disruption_decisions_total{decision="delete",reason="empty"}': 1,
        'karpenter_interruption_received_messages_total{message_type="spot_interrupted"}': 1,
        "karpenter_nodes_termination_duration_seconds_count": 2,
        "count(karpenter_scheduler_unschedulable_pods_count == 0)": 1,
        'karpenter_nodes_lifetime_duration_seconds_bucket{le="900"}': 2,
    }
    assert {query: server.value(query) for query in wanted} == wanted


def test_gauges_show_the_cluster_as_it_is_and_what_is_gone_ends_at_once(monitored):
    sandbox, server = monitored
    [node] = sandbox.kube.list("nodes")
    [(labels, cpus)] = server.query('karpenter_nodes_allocatable{resource_type="cpu"}')
    assert f"{cpus * 1000:.0f}m" == node["status"]["allocatable"]["cpu"]
    shown = [labels[key] for key in ("node_name", "instance_type", "capacity_type", "arch")]
    assert shown == [node["metadata"]["name"], "c6a.large", "spot", "amd64"]
    requested = [
        quantity(each["resources"]["requests"]["cpu"])
        for pod in sandbox.kube.list("pods", fields=f"spec.nodeName={shown[0]}")
        for each in pod["spec"]["containers"]
    ]
    sent = server.value('karpenter_nodes_total_pod_requests{resource_type="cpu"}')
    assert sent == pytest.approx(float(sum(requested)))
    assert server.value('karpenter_pods_state{phase="Running",ready="true",name=~"web.*"}') == 1
    assert server.value('karpenter_nodepools_limit{resource_type="cpu"}') == 20
    assert server.value('karpenter_nodepools_allowed_disruptions{reason="drifted"}') == 2
    assert server.value("joiner_nodepools_nodes") == 1


def test_every_metric_that_the_manual_lists_for_prometheus_has_arrived(monitored):
    _, server = monitored
    page = (CHECKOUT / "docs/reference/prometheus.md").read_text()
    table = page.partition("## Metrics")[2].partition("\n## ")[0]
    listed = names_in("".join(row.split("|")[1] for row in table.splitlines() if row[:1] == "|"))
    arrived = {name.removesuffix("_count") for name in server.get("label/__name__/values")}
    lacking = {name for name in listed if name.removesuffix("_count") not in arrived}
    assert len(listed) > 25
    assert lacking == {"karpenter_interruption_instance_status_unhealthy_total"}


@pytest.mark.parametrize("function", ["termination", "lifecycle"])
def test_whichever_function_counts_first_may_create_the_totals(monitored, function):
    sandbox, _ = monitored
    stored = sandbox.kube.get("configmaps", "joiner-metrics", "joiner")
    sandbox.kube.delete("configmaps", "joiner-metrics", "joiner")
    sandbox.functions.sweep(function)
    assert sandbox.kube.get("configmaps", "joiner-metrics", "joiner")["binaryData"]
    patch = {"binaryData": stored["binaryData"]}
    sandbox.kube.patch("configmaps", "joiner-metrics", patch, "joiner")


def test_a_failing_server_is_an_error_that_stops_nothing_and_an_observer_sends_only_its_own(
    monitored,
):
    sandbox, server = monitored
    assert {call.outcome for call in sandbox.aws.calls("aps:RemoteWrite")} == {"ok"}
    assert 403 not in {each.get("responseStatus", {}).get("code") for each in sandbox.logs("audit")}
    sandbox.aws.fail_next("aps:RemoteWrite", code="ServiceUnavailable", status=503)
    assert sandbox.functions.sweep("disruption").error is None
    sweep_all(sandbox)
    assert server.value('joiner_errors_total{function="disruption"}') == 1

    # Also without the managed service, and so unsigned.
    sandbox.redeploy(Mode="observe", PrometheusWorkspaceArn="")
    [(_, sent)] = server.query("max(timestamp(karpenter_build_info))")
    sweep_all(sandbox)
    assert server.value("max(timestamp(joiner_pods_pending))") > sent
    assert server.value("max(timestamp(karpenter_build_info))") == sent
