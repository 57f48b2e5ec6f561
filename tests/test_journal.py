"""What `why`, `history` and `report` tell after a troubled run, and while Joiner only observes."""

import json
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from html.parser import HTMLParser

import past_karpenter
import pytest
from command import answer, joiner, said, sweep_all
from manifests import APART, NODE_POOL, budget, daemon_set, deployment, node_class, node_pool
from observe import (
    age_claims,
    condition,
    is_idle,
    name_of,
    pods,
    wait_for_condition,
    wait_for_warning,
    wait_until_running,
)
from past_karpenter import PastKarpenter
from stored import abridge_catalog

from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.waiting import wait_for

EAGER = {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}
MARKUP = '<img src=x onerror="alert(1)">'
# The stories are for people who know Kubernetes and EC2, and nothing of Joiner.
JARGON = re.compile(r"NodeClaim|claim|Underutilized|[Dd]rifted|sweep|gate|surge|offering")


@dataclass
class Run:
    sandbox: Sandbox
    # By app: its pod at the start, and at the end.
    first: dict
    last: dict

    def why(self, *arguments):
        return said(self.sandbox, "why", *arguments)


def now():
    return f"{datetime.now(UTC):%FT%TZ}"


def app(name, **options):
    """On a pool of its own."""
    return deployment(name, nodeSelector={NODE_POOL: name}, **options)


def running(sandbox, *apps):
    for name in apps:
        wait_until_running(sandbox, app=name)
    return {name: pods(sandbox, name)[0] for name in apps}


def instance_of(sandbox, pod):
    node = sandbox.kube.get("nodes", pod["spec"]["nodeName"])
    return node["spec"]["providerID"].rpartition("/")[2]


def sweep_until(sandbox, check, what):
    def swept():
        sweep_all(sandbox)
        return check()

    return wait_for(swept, what, timeout=150, every=2)


def wait_for_starts(sandbox, started):
    def are_told():
        stories = (joiner(sandbox, "why", name_of(it), "--cluster", "sandbox") for it in started)
        return all("started on" in story.stdout for story in stories)

    sweep_until(sandbox, are_told, "the pods' starts in the journal")


def move_three(sandbox, first):
    """A spot warning, a cheaper type and a changed pool."""
    sandbox.aws.interrupt(instance_of(sandbox, first["api"]))
    sandbox.kube.apply(node_pool("worker", types=["c6a.large", "c6a.2xlarge"], disruption=EAGER))
    changed = node_pool("shop", disruption=EAGER | {"consolidateAfter": "Never"})
    changed["spec"]["template"]["metadata"] = {"labels": {"edition": "second"}}
    sandbox.kube.apply(changed)
    old = {pod["spec"]["nodeName"] for pod in first.values()}

    def are_gone():
        claims = sandbox.kube.list("nodeclaims")
        return old.isdisjoint(claim.get("status", {}).get("nodeName") for claim in claims)

    sweep_until(sandbox, are_gone, "the three nodes to go")


def launch_after(sandbox, name, code, instance_type, **way_out):
    sandbox.aws.sell_out(instance_type, capacity_type="on-demand", code=code)
    sandbox.kube.apply(node_pool(name, types=[instance_type]), app(name))
    [pod] = wait_for(lambda: pods(sandbox, name, "Pending"), "the pod")
    wait_for_warning(sandbox, "Pod", name_of(pod))
    sandbox.kube.apply(node_pool(name, **way_out))
    wait_until_running(sandbox, app=name)


@pytest.fixture(scope="module")
def own_sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("journal")) as sandbox:
        abridge_catalog(sandbox)
        yield sandbox


@pytest.fixture(scope="class")
def run(own_sandbox):
    sandbox = own_sandbox
    sandbox.kube.apply(
        node_class(),
        node_pool("api", capacity=["spot"]),
        node_pool("worker", types=["c6a.2xlarge"]),
        node_pool("shop"),
        daemon_set("logs", "50m"),
        *map(app, ("api", "worker", "shop")),
    )
    first = running(sandbox, "api", "worker", "shop")
    age_claims(sandbox)
    move_three(sandbox, first)
    launch_after(sandbox, "search", "InsufficientInstanceCapacity", "m6a.large", types=["m5.large"])
    launch_after(sandbox, "batch", "VcpuLimitExceeded", "r6a.large", capacity=["spot"])
    last = running(sandbox, *first, "search", "batch")
    wait_for_starts(sandbox, last.values())
    # The journal must need none of them.
    sandbox.kube.kubectl("delete", "events", "--all", "--all-namespaces")
    return Run(sandbox, first, last)


def assert_tells(story, *parts):
    """In this order, and in plain words."""
    print(story)
    is_told = re.search(".*".join(parts), story, re.DOTALL)
    assert is_told, parts
    assert JARGON.findall(story) == []


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += f"{data}|"


def report(sandbox, folder):
    said(sandbox, "report", "--file", str(folder / "report.html"))
    return Page((folder / "report.html").read_text())


class TestAfterFiveTroubles:
    @pytest.mark.parametrize(
        ("name", "cause"),
        [("api", "spot instance"), ("worker", "cheaper"), ("shop", "template has changed")],
    )
    def test_a_pod_that_is_gone_has_its_whole_story_and_its_successor_names_it(
        self, run, name, cause
    ):
        old, new = run.first[name], run.last[name]
        node = old["spec"]["nodeName"]
        assert_tells(
            run.why(f"pod/{name_of(old)}"),
            f"was created by Deployment {name}",
            "ordered a new node",
            "EC2 launched instance i-",
            f"started on node {node}",
            f"evicted pod {name_of(old)} from node {node}, because [^\n]*{cause}",
            f"replaced by pod {name_of(new)}",
            "no longer exists",
        )
        assert_tells(
            run.why(f"pod/{name_of(new)}"),
            f"in place of pod {name_of(old)}, [^\n]*{cause}",
            f"started on node {new['spec']['nodeName']}",
        )

    @pytest.mark.parametrize(
        ("name", "cause", "bought"),
        [
            ("search", "had no capacity.*m6a.large", "on-demand m5.large"),
            ("batch", "has reached a quota.*VcpuLimitExceeded", "spot c6a"),
        ],
    )
    def test_a_pod_that_waited_is_told_what_ec2_refused(self, run, name, cause, bought):
        assert_tells(
            run.why(f"pod/{name_of(run.last[name])}"),
            f"EC2 [^\n]*{cause}",
            f"EC2 launched instance [^\n]*{bought}",
            "started on node",
        )

    def test_a_node_is_found_by_its_name_or_instance_also_without_the_cluster(self, run):
        node = run.first["worker"]["spec"]["nodeName"]
        story = run.why(f"node/{node}")
        assert_tells(
            story, "c6a.2xlarge", "decided to remove", r"price goes from \$0\.\d+ to", "removed"
        )
        instance = re.search(r"i-[0-9a-f]+", story)[0]
        steps = answer(run.sandbox, "why", f"node/{node}")["steps"]
        assert answer(run.sandbox, "why", instance)["steps"] == steps
        alone = joiner(run.sandbox, "why", instance, "--cluster", "sandbox", kubeconfig="/absent")
        assert f"removed node {node}" in alone.stdout, alone.stderr

    def test_a_deployment_has_both_its_pods_and_an_unknown_name_is_an_error(self, run):
        old, new = name_of(run.first["api"]), name_of(run.last["api"])
        assert_tells(run.why("deployment/api"), f"evicted pod {old}", f"Pod {new} started")
        unknown = joiner(run.sandbox, "why", "pod/nobody")
        assert (unknown.returncode, unknown.stdout) == (1, "")
        assert "nobody" in unknown.stderr

    def test_the_history_has_every_instance_that_ec2_has(self, run):
        changes = answer(run.sandbox, "history")["changes"]
        instances = run.sandbox.aws.instances()

        def ids(action):
            return sorted(it["instance"] for it in changes if it["action"] == action)

        assert ids("launch") == sorted(it.id for it in instances)
        assert ids("removal") == sorted(it.id for it in instances if not it.alive)
        totals = answer(run.sandbox, "history", "--by", "reason")["totals"]
        removals = {it["name"]: it["podsMoved"] for it in totals if it["removals"]}
        assert removals == {"SpotInterrupted": 1, "Underutilized": 1, "Drifted": 1}
        [total] = answer(run.sandbox, "history", "--nodepool", "worker", "--by", "pool")["totals"]
        assert (total["launches"], total["removals"]) == (2, 1)

    def test_the_report_is_one_page_in_which_names_stay_text(self, run, tmp_path):
        sandbox, node = run.sandbox, run.last["worker"]["spec"]["nodeName"]
        entry = {"time": now(), "kind": "evicted", "message": MARKUP}
        entry |= {"reason": MARKUP, "pods": [{"namespace": "default", "name": MARKUP}]}
        event = {"timestamp": int(time.time() * 1000), "message": json.dumps(entry)}
        sandbox.client("logs").put_log_events(
            logGroupName="/joiner/sandbox/journal", logStreamName="v1", logEvents=[event]
        )
        page = report(sandbox, tmp_path)
        assert not page.tags & {"script", "img", "link", "iframe", "a"}
        for shown in (
            "The bill over time",
            "SpotInterrupted|",
            "default/Deployment/api",
            f"|{node}|",
            MARKUP,
        ):
            assert shown in page.text


def test_the_report_prices_what_a_budget_keeps_from_being_saved(own_sandbox, tmp_path):
    sandbox = own_sandbox
    sandbox.reset()
    large = node_pool(types=["c6a.4xlarge"])
    sandbox.kube.apply(node_class(), large, deployment(), budget("web", maxUnavailable=0))
    wait_until_running(sandbox)
    age_claims(sandbox)
    sandbox.kube.apply(node_pool(disruption=EAGER))
    sweep_all(sandbox)
    plan = answer(sandbox, "plan")
    gap = 730 * (plan["today"]["totalPricePerHour"] - plan["freshPlan"]["totalPricePerHour"])
    assert gap > 300
    row = rf"default/Deployment/web\|\${gap:.2f}\|1\|[^|]*default/web[^|]*\|[^|]*maxUnavailable"
    assert re.search(row, report(sandbox, tmp_path).text)


def test_an_observers_plan_stands_beside_what_karpenter_did(own_sandbox, monkeypatch, tmp_path):
    sandbox = own_sandbox
    monkeypatch.setattr(past_karpenter, "an_hour_ago", now)
    sandbox.reset(Mode="observe", Watcher="off")
    past_karpenter.lead(sandbox)
    karpenter = PastKarpenter(sandbox)
    sandbox.kube.apply(deployment())

    def is_refused():
        return [it for it in pods(sandbox, phase="Pending") if condition(it, "PodScheduled")]

    [pod] = wait_for(is_refused, "the scheduler's try")

    def actors():
        return {it["actor"] for it in answer(sandbox, "history")["changes"]}

    sweep_until(sandbox, lambda: actors() == {"observer"}, "Joiner's plan")
    karpenter.claim("bought", "Initialized", size="xlarge")
    sweep_until(sandbox, lambda: "karpenter" in actors(), "Karpenter's launch")
    wait_for_starts(sandbox, [pod])
    story = said(sandbox, "why", name_of(pod))
    assert_tells(story, "would have ordered a new node", "c6a.large", "started on")
    assert_tells(story, "Karpenter launched instance [^\n]*c6a.xlarge", "started on")
    page = report(sandbox, tmp_path)
    assert re.search(r"1 . on-demand c6a\.large\|0\.07\d+\|1 . on-demand c6a\.xlarge", page.text)


def test_one_refusal_loses_no_entry_and_a_journal_that_stays_down_holds_up_no_launch(own_sandbox):
    sandbox = own_sandbox
    sandbox.reset()
    sandbox.kube.apply(node_class(), node_pool())
    wait_for_condition(sandbox, "nodepools", "default", "Ready")
    for replicas, refusals in enumerate((1, 1000), start=1):
        down = {"code": "ServiceUnavailableException", "status": 503, "caller": "provisioner"}
        sandbox.aws.fail_next("logs:PutLogEvents", refusals, **down)
        sandbox.kube.apply(deployment(replicas=replicas, affinity=APART))
        wait_until_running(sandbox, replicas)
        wait_for(lambda: is_idle(sandbox, "provisioner"), "the provisioner to rest")
        assert len(answer(sandbox, "history")["changes"]) == 1
