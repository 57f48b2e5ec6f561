from contextlib import ExitStack

import pytest
from stored import abridge_catalog

from joiner_sandbox.errors import SandboxError
from joiner_sandbox.sandbox import Options, Sandbox
from judges.real_node import programs
from judges.real_node.machine import Machine
from judges.user_data import nodeadm

# As on EKS, a kubelet may touch only its own node and pods.
NODE_RIGHTS = ("--authorization-mode=Node", "--enable-admission-plugins=NodeRestriction")


@pytest.fixture(scope="session")
def bare_sandbox(tmp_path_factory):
    """Its instances have no stand-in kubelet."""
    try:
        programs.check_host()
        programs.kubelet()
        nodeadm.programs()
    except SandboxError as error:
        pytest.exit(str(error))
    options = Options({"DisableDryRun": "on"}, api_flags=NODE_RIGHTS)
    with Sandbox(tmp_path_factory.mktemp("sandbox"), options) as sandbox:
        abridge_catalog(sandbox, ("m6a", "m7a", "t3"))
        sandbox.kubelet.enabled = False
        yield sandbox


@pytest.fixture
def sandbox(bare_sandbox):
    bare_sandbox.reset()
    return bare_sandbox


@pytest.fixture
def boot(sandbox, tmp_path):
    """Makes an instance a machine, until the test ends."""
    with ExitStack() as running:

        def start(instance):
            machine = Machine(tmp_path / instance.id, instance, sandbox.kube)
            running.callback(machine.power_off)
            return machine

        yield start
