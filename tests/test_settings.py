"""The stack's settings, NodeOverlays and prices, in the functions and in `joiner plan`."""

import base64
import json
import subprocess
from contextlib import closing

import pytest
from manifests import CAPACITY_TYPE, INSTANCE_TYPE, deployment, node_class, node_pool, one_of
from observe import (
    fleet_overrides,
    launched_in_all,
    wait_for_condition,
    wait_for_warning,
    wait_until_running,
)
from stored import abridge_catalog, store, stored_catalog
from test_cli import viewer_kubeconfig
from tunnel import Tunnel

from joiner_sandbox.sandbox import Options, Sandbox
from joiner_sandbox.waiting import wait_for

OVERLAY_CRD = ("customresourcedefinitions", "nodeoverlays.karpenter.sh")
PRICES = ("pricing:GetProducts", "ec2:DescribeSpotPriceHistory")


def overlay(name, *requirements, **spec):
    return {
        "apiVersion": "karpenter.sh/v1alpha1",
        "kind": "NodeOverlay",
        "metadata": {"name": name},
        "spec": {"requirements": list(requirements), **spec},
    }


def joiner(kubeconfig, *arguments, given=()):
    files = ["--live", "-f", "-"] if given else []
    done = subprocess.run(
        [Options().binaries / "joiner", *arguments, *files, "-o", "json"],
        env={"KUBECONFIG": str(kubeconfig)},
        input=json.dumps(given).encode(),
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert b"may not read" not in done.stderr
    return json.loads(done.stdout)


def sweep(sandbox):
    assert sandbox.functions.sweep("housekeeping").error is None


def published(sandbox):
    return (sandbox.kube.get("configmaps", "joiner-settings", "joiner") or {}).get("data", {})


@pytest.mark.parameters(Mode="observe", ReservedEnis="1", VmMemoryOverheadPercent="0.25")
def test_the_cli_follows_an_observing_stack_unless_a_flag_overrides(sandbox, tmp_path):
    kubeconfig = viewer_kubeconfig(sandbox, tmp_path)
    sweep(sandbox)
    sandbox.kube.patch("configmaps", "joiner-settings", {"data": {"RESERVED_ENIS": "2"}}, "joiner")
    sweep(sandbox)
    assert published(sandbox)["RESERVED_ENIS"] == "1"

    def size(*flags):
        types = joiner(kubeconfig, "catalog", "--live", *flags)
        capacity = next(each for each in types if each["name"] == "m5.large")["capacity"]
        return capacity["pods"], capacity["memory"]

    assert size() == ("20", "6Gi")
    assert size("--reserved-enis", "0") == ("29", "6Gi")


@pytest.mark.parameters(
    MinValuesPolicy="BestEffort",
    PreferencePolicy="Ignore",
    ReservedCapacity="off",
    ReservedEnis="1",
    ClusterEndpoint="https://proxy.example:8443",
    ClusterCaBundle="b3duIGF1dGhvcml0eQ==",
)
def test_a_launch_follows_the_settings(sandbox):
    reservation = sandbox.aws.add_reservation("m5.large", "us-east-1a", 1)
    families = {"key": "karpenter.k8s.aws/instance-family", "operator": "Exists", "minValues": 2}
    wish = {"weight": 1, "preference": {"matchExpressions": [one_of(INSTANCE_TYPE, "m5.xlarge")]}}
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}}
    sandbox.kube.apply(
        node_class(capacityReservationSelectorTerms=[{"id": reservation}]),
        node_pool(
            types=("m5.large", "m5.xlarge"), capacity=("reserved", "on-demand"), requires=[families]
        ),
        deployment(affinity=affinity),
    )

    def launched():
        claims = sandbox.kube.list("nodeclaims")
        return next((each for each in claims if each.get("status", {}).get("providerID")), None)

    claim = wait_for(launched, "a launch")
    labels = claim["metadata"]["labels"]
    assert (labels[INSTANCE_TYPE], labels[CAPACITY_TYPE]) == ("m5.large", "on-demand")
    assert claim["metadata"]["annotations"]["karpenter.sh/nodeclaim-min-values-relaxed"] == "true"
    assert claim["status"]["capacity"]["pods"] == "20"
    template = sandbox.aws.calls("ec2:CreateLaunchTemplate")[-1].parameters["LaunchTemplateData"]
    assert template["CapacityReservationSpecification"] == {"CapacityReservationPreference": "open"}
    user_data = base64.b64decode(template["UserData"]).decode()
    assert "https://proxy.example:8443" in user_data
    assert "b3duIGF1dGhvcml0eQ==" in user_data


@pytest.mark.parameters(NodeOverlay="on")
def test_overlays_choose_the_instance_and_say_whether_they_apply(sandbox, tmp_path):
    kubeconfig = viewer_kubeconfig(sandbox, tmp_path)
    covered = one_of(INSTANCE_TYPE, "m6a.large")
    sandbox.kube.apply(
        node_class(),
        node_pool(types=("c6a.large", "m6a.large")),
        overlay("savings-plan", covered, priceAdjustment="-28%"),
        overlay("rival", covered, price="9"),
        overlay("fuse", capacity={"example.com/fuse": 4}),
        overlay("misspelt", one_of(CAPACITY_TYPE, "ondemand"), price="0"),
    )
    sweep(sandbox)
    for name, status, reason in [
        ("savings-plan", "True", "ValidationSucceeded"),
        ("misspelt", "False", "RuntimeValidation"),
    ]:
        found = wait_for_condition(sandbox, "nodeoverlays", name, "ValidationSucceeded", status)
        assert found["reason"] == reason
    wait_for_condition(sandbox, "nodepools", "default", "Ready")
    sweep(sandbox)
    assert "savings-plan" in wait_for_warning(sandbox, "NodeOverlay", "rival")["message"]

    def planned(*flags, given=()):
        plan = joiner(kubeconfig, "plan", *flags, given=[deployment(), *given])
        return plan["nodeClaims"][0]

    expected = planned()
    assert expected["instanceType"] == "m6a.large"
    assert planned("--feature-gates", "NodeOverlay=false")["instanceType"] == "c6a.large"
    dearer = overlay("savings-plan", covered, priceAdjustment="+1%")
    assert planned(given=[dearer])["instanceType"] == "c6a.large"

    sandbox.kube.apply(deployment())
    wait_until_running(sandbox)
    [instance] = launched_in_all(sandbox, 1)
    assert instance.instance_type == "m6a.large"
    call = sandbox.aws.calls("ec2:CreateFleet")[-1]
    assert call.parameters["OnDemandOptions"]["AllocationStrategy"] == "prioritized"
    ranks = {(each["InstanceType"], each["Priority"]) for each in fleet_overrides(call)}
    # Each type ranks first in the planned zone, and then in the others.
    assert ranks == {("m6a.large", 0), ("m6a.large", 1), ("c6a.large", 2), ("c6a.large", 3)}
    [claim] = sandbox.kube.list("nodeclaims")
    annotations = claim["metadata"]["annotations"]
    assert annotations["karpenter.sh/price-overlay-applied"] == "true"
    assert annotations["karpenter.sh/capacity-overlay-applied"] == "true"
    assert float(annotations["joiner/price-per-hour"]) == pytest.approx(expected["pricePerHour"])
    assert claim["status"]["allocatable"]["example.com/fuse"] == "4"


@pytest.fixture
def overlay_crd(sandbox):
    """Is put back afterwards: it outlives a reset."""
    crd = sandbox.kube.get(*OVERLAY_CRD)
    crd["metadata"] = {key: crd["metadata"].get(key) for key in ("name", "annotations")}
    del crd["status"]
    yield json.loads(json.dumps(crd))
    sandbox.kube.apply(crd)
    sandbox.kube.kubectl("wait", "--for=condition=Established", "/".join(OVERLAY_CRD))


@pytest.mark.parameters(NodeOverlay="on")
def test_an_unreadable_overlay_or_a_missing_crd_stops_nothing(sandbox, overlay_crd):
    # Karpenter's CRD lets through quantities that are none, such as this one.
    unreadable = overlay("unreadable", capacity={"example.com/x": "1e1.5"})
    schema = overlay_crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    del schema["properties"]["spec"]["properties"]["capacity"]["additionalProperties"]["pattern"]
    sandbox.kube.apply(overlay_crd, node_class(), node_pool(types=("c6a.large", "m6a.large")))
    wait_for_condition(sandbox, "nodepools", "default", "Ready")
    sandbox.kube.apply(unreadable, overlay("m", one_of(INSTANCE_TYPE, "m6a.large"), price="0.01"))
    sweep(sandbox)
    wait_for_warning(sandbox, "NodeOverlay", "unreadable")
    sandbox.kube.apply(deployment(cpu="1500m"))
    wait_until_running(sandbox)

    sandbox.kube.kubectl("delete", *OVERLAY_CRD)
    sandbox.kube.apply(deployment(replicas=2, cpu="1500m"))
    wait_until_running(sandbox, 2)
    bought = [each.instance_type for each in launched_in_all(sandbox, 2)]
    assert sorted(bought) == ["c6a.large", "m6a.large"]


@pytest.fixture
def following_shifts(tmp_path):
    """A sandbox of its own, since the parameter adds to a role, and a reset keeps the roles."""
    with Sandbox(tmp_path / "sandbox", Options(parameters={"EnableZonalShift": "on"})) as sandbox:
        abridge_catalog(sandbox)
        yield sandbox


def test_nothing_launches_in_a_shifted_zone_until_the_shift_ends(following_shifts):
    sandbox = following_shifts
    sandbox.aws.shift_away_from("us-east-1a")
    sweep(sandbox)
    pinned = deployment("pinned", nodeSelector={"topology.kubernetes.io/zone": "us-east-1a"})
    sandbox.kube.apply(node_class(), node_pool(), deployment(), pinned)
    wait_until_running(sandbox)
    launched_in_all(sandbox, 1)
    [call] = sandbox.aws.calls("ec2:CreateFleet")
    assert {each["AvailabilityZone"] for each in fleet_overrides(call)} == {
        "us-east-1b",
        "us-east-1c",
    }
    sandbox.aws.shift_away_from()
    sweep(sandbox)
    wait_until_running(sandbox, app="pinned")


def test_the_last_good_prices_serve_while_both_sources_fail(sandbox, catalog):
    for action in PRICES:
        sandbox.aws.fail_next(action, 99, code="AccessDeniedException", status=400)
    # Prices that neither AWS nor the estimates would give.
    last_good = {
        "onDemand": {**catalog["onDemand"], "c6a.xlarge": 0.01},
        "spot": {**catalog["spot"], "c6a.2xlarge": {"us-east-1b": 0.002}},
        "due": {"instanceTypes": catalog["due"]["instanceTypes"]},
    }
    store(sandbox, {**catalog, **last_good})
    sweep(sandbox)
    assert all(sandbox.aws.calls(action) for action in PRICES)
    assert stored_catalog(sandbox)["read"] == catalog["read"]

    markets = ("on-demand", "spot")
    sandbox.kube.apply(
        node_class(),
        *(node_pool(market, capacity=(market,)) for market in markets),
        *(deployment(market, nodeSelector={CAPACITY_TYPE: market}) for market in markets),
    )
    for market in markets:
        wait_until_running(sandbox, app=market)
    claims = [each["metadata"] for each in sandbox.kube.list("nodeclaims")]
    by_market = {each["labels"][CAPACITY_TYPE]: each for each in claims}
    on_demand, spot = (by_market[market] for market in markets)
    assert on_demand["labels"][INSTANCE_TYPE] == "c6a.xlarge"
    assert on_demand["annotations"]["joiner/price-per-hour"] == "0.01"
    # EC2 chooses among a spot claim's pools by its own prices.
    assert spot["annotations"]["joiner/planned-offering"] == "c6a.2xlarge,us-east-1b,spot"


@pytest.mark.parameters(IsolatedVpc="on")
def test_an_isolated_stack_launches_without_the_pricing_api_or_iam(sandbox, catalog):
    still_fresh = {"instanceTypes": catalog["due"]["instanceTypes"]}
    store(sandbox, {**catalog, "onDemand": {}, "spot": {}, "due": still_fresh})
    sweep(sandbox)
    own = node_class(instanceProfile="sandbox-node")
    del own["spec"]["role"]
    sandbox.kube.apply(own, node_pool(), deployment())
    wait_until_running(sandbox)
    launched_in_all(sandbox, 1)
    assert stored_catalog(sandbox)["spot"].keys() == catalog["spot"].keys()
    services = {call.action.partition(":")[0] for call in sandbox.aws.calls()}
    assert not services & {"pricing", "iam"}


def test_the_functions_reach_the_cluster_through_a_proxy(sandbox):
    with closing(Tunnel(sandbox.kube.access.endpoint.removeprefix("https://"))) as proxy:
        sandbox.redeploy(HttpsProxy=f"http://{proxy.address}", NoProxy="example.com")
        sandbox.kube.apply(node_class(), node_pool(), deployment())
        wait_until_running(sandbox)
        assert proxy.tunnels > len(sandbox.stack.functions)
