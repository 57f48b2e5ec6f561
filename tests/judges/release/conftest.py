import subprocess
import sys

import pytest
from release import make_release

from joiner_sandbox.cluster.programs import cache_folder, installed
from joiner_sandbox.sandbox import Options, Sandbox

PACKAGES = ("opentofu ==1.11.5", "terraform-provider-aws ==6.46.0", "actionlint", "lua")
SAM = "aws-sam-cli==1.170.0"


@pytest.fixture
def release(tmp_path):
    return make_release(tmp_path)


@pytest.fixture
def empty(tmp_path):
    with Sandbox(tmp_path / "sandbox", Options(installed=False)) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def tools():
    """The prefix of the programs from conda-forge."""
    return installed("opentofu-1.11.5", *PACKAGES).parent


@pytest.fixture(scope="session")
def sam():
    """It pins its own boto3, and so has an environment of its own."""
    prefix = cache_folder() / SAM.replace("==", "-")
    if not (prefix / "bin/sam").exists():
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        subprocess.run([prefix / "bin/pip", "install", "--quiet", SAM], check=True)
    return prefix / "bin/sam"
