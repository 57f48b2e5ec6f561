"""The release's archives, its health checks and the workflow that publishes it."""

import subprocess
import zipfile

import pytest
import yaml

import make_dist
from joiner_sandbox.deployment.resources import MACHINES

LAMBDAS_GLIBC = (2, 34)
# What provided.al2023 has.
LIBRARIES = ("libc.so", "libm.so", "libdl.so", "libpthread.so", "librt.so", "ld-linux")


@pytest.mark.parametrize("architecture", MACHINES)
def test_an_archive_is_for_its_processor_and_needs_only_what_lambda_has(release, architecture):
    with zipfile.ZipFile(release / f"functions-{architecture}.zip") as archive:
        program = release / "unpacked" / "bootstrap"
        archive.extractall(program.parent)
    assert int.from_bytes(program.read_bytes()[18:20], "little") == MACHINES[architecture]
    assert make_dist.newest_glibc(program) <= LAMBDAS_GLIBC
    dynamic = subprocess.run(["readelf", "-d", program], capture_output=True, text=True).stdout
    needed = [line.rpartition("[")[2] for line in dynamic.splitlines() if "(NEEDED)" in line]
    assert needed and all(name.startswith(LIBRARIES) for name in needed)


@pytest.mark.parametrize(
    ("status", "health"),
    [
        ("nil", "Progressing"),
        (
            '{conditions = {{type = "Ready", status = "True", observedGeneration = 1}}}',
            "Progressing",
        ),
        (
            '{conditions = {{type = "Ready", status = "Unknown", observedGeneration = 2}}}',
            "Progressing",
        ),
        ('{conditions = {{type = "Ready", status = "True", observedGeneration = 2}}}', "Healthy"),
        ('{conditions = {{type = "Ready", status = "False", observedGeneration = 2}}}', "Degraded"),
    ],
)
def test_argo_cds_health_check_goes_by_the_present_spec(tools, status, health):
    shipped = yaml.safe_load((make_dist.CHECKOUT / "deploy/gitops/argocd-health.yaml").read_text())
    [check] = set(shipped["data"].values())
    script = f"obj = {{metadata = {{generation = 2}}, status = {status}}}\n"
    script += f"print((function()\n{check}\nend)().status)"
    done = subprocess.run([tools / "bin/lua", "-"], input=script, capture_output=True, text=True)
    assert done.stdout.strip() == health, done.stderr


def test_the_workflow_is_valid(tools):
    subprocess.run([tools / "bin/actionlint"], cwd=make_dist.CHECKOUT, check=True)
