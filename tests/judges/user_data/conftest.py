import pytest
from stored import abridge_catalog

from joiner_sandbox.errors import SandboxError
from joiner_sandbox.sandbox import Options, Sandbox
from joiner_sandbox.waiting import wait_for
from judges.user_data import nodeadm
from judges.user_data.variant import launch, refusals
from judges.user_data.variants import SLIPS, VALID


class Launched:
    """What Joiner made of each variant, kept after its sandbox has stopped."""

    def __init__(self, folder, ip_family, variants):
        with Sandbox(folder, Options({"DisableDryRun": "on"}, ip_family=ip_family)) as sandbox:
            families = {each.instance_type.partition(".")[0] for each in variants.values()}
            abridge_catalog(sandbox, families)
            sandbox.kubelet.enabled = False
            self.cluster = sandbox.kubelet.cluster
            self.refusals = refusals(sandbox, variants)
            accepted = {name: each for name, each in variants.items() if name not in self.refusals}
            self.instances = launch(sandbox, accepted)
            claims = wait_for(lambda: _recorded(sandbox), "each launch to be recorded")
            self.claims = {each["metadata"]["ownerReferences"][0]["name"]: each for each in claims}


def _recorded(sandbox):
    claims = sandbox.kube.list("nodeclaims")
    return all("capacity" in each.get("status", {}) for each in claims) and claims


@pytest.fixture(scope="session", autouse=True)
def _built():
    try:
        nodeadm.programs()
    except SandboxError as error:
        pytest.exit(str(error))


@pytest.fixture(scope="session")
def ipv4(tmp_path_factory):
    return Launched(tmp_path_factory.mktemp("ipv4"), "ipv4", VALID | SLIPS)


@pytest.fixture(scope="session")
def ipv6(tmp_path_factory):
    return Launched(tmp_path_factory.mktemp("ipv6"), "ipv6", VALID)
