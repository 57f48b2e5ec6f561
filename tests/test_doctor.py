"""`joiner doctor` on a sound cluster and a damaged one."""

import base64
import gzip
import json

import past_karpenter
import pytest
from command import doctor, joiner, sweep_all
from manifests import node_class, node_pool
from observe import wait_for_condition
from test_cli import viewer_kubeconfig

CRDS = "customresourcedefinitions"
CLAIMS_CRD = "nodeclaims.karpenter.sh"
POLICY = "helm.sh/resource-policy"
OWNED = {"meta.helm.sh/release-name": "karpenter-crd", "meta.helm.sh/release-namespace": "default"}


@pytest.fixture
def sound(sandbox):
    sandbox.kube.apply(node_class(), node_pool())
    sweep_all(sandbox)
    wait_for_condition(sandbox, "nodepools", "default", "Ready")
    return sandbox


def store_release(sandbox, version, annotations):
    metadata = {"name": CLAIMS_CRD, "annotations": annotations}
    manifest = json.dumps({"kind": "CustomResourceDefinition", "metadata": metadata})
    packed = gzip.compress(json.dumps({"manifest": f"---\n{manifest}\n"}).encode())
    labels = {"owner": "helm", "name": "karpenter-crd", "version": str(version)}
    sandbox.kube.apply(
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": f"sh.helm.release.v1.karpenter-crd.v{version}", "labels": labels},
            "stringData": {"release": base64.b64encode(packed).decode()},
        }
    )


def test_a_viewer_finds_a_sound_cluster_well_and_then_each_fault(sound, tmp_path):
    viewer = viewer_kubeconfig(sound, tmp_path)
    assert doctor(sound, viewer) == {}

    lost = node_class("lost", subnetSelectorTerms=[{"tags": {"team": "none"}}])
    sound.kube.apply(lost, node_pool("stranded", class_name="lost"))
    sweep_all(sound)
    wait_for_condition(sound, "nodepools", "stranded", "Ready", "False")
    past_karpenter.lead(sound)
    role = sound.kube.get("clusterroles", "joiner:termination")
    kept = [rule for rule in role["rules"] if rule["resources"] != ["pods/eviction"]]
    sound.kube.patch("clusterroles", "joiner:termination", {"rules": kept})
    try:
        found, table = doctor(sound, viewer), joiner(sound, "doctor", kubeconfig=viewer)
    finally:
        sound.kube.patch("clusterroles", "joiner:termination", {"rules": role["rules"]})
    assert found["rbac problem"] == "ClusterRole joiner:termination lacks: create pods/eviction\n"
    assert "EC2NodeClass lost is not ready" in found["nodeClasses problem"]
    assert "NodePool stranded is not ready" in found["nodePools problem"]
    assert "Karpenter is still active" in found["karpenter problem"]
    assert (table.returncode, "joiner repair" in table.stdout) == (3, True)
    assert table.stdout.splitlines()[-1].startswith("4 problems")

    # Without any right, nothing is known and nothing fails.
    sound.kube.delete("clusterrolebindings", "viewer")
    assert {key.split()[1] for key in doctor(sound, viewer)} == {"unknown"}


def test_only_a_policy_in_helms_own_record_protects_the_crds(sound, tmp_path):
    viewer = viewer_kubeconfig(sound, tmp_path)

    def annotate(annotations):
        sound.kube.patch(CRDS, CLAIMS_CRD, {"metadata": {"annotations": annotations}})

    try:
        annotate(OWNED)
        store_release(sound, 1, {})
        assert doctor(sound, viewer).keys() == {"helm problem"}
        annotate({POLICY: "keep"})
        assert doctor(sound, viewer).keys() == {"helm unknown"}
        assert CLAIMS_CRD in doctor(sound)["helm problem"]
        store_release(sound, 2, {POLICY: "keep"})
        assert doctor(sound) == {}
    finally:
        annotate(dict.fromkeys([*OWNED, POLICY]))
        sound.kube.delete_all("secrets")
