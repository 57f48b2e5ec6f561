"""Builds Karpenter's controller for AWS from its released module, and runs it against a sandbox."""

import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from joiner_sandbox.cluster.programs import cache_folder
from joiner_sandbox.go import go

MODULE = "github.com/aws/karpenter-provider-aws"
VERSION = "1.15.2"


def built():
    """The folder that holds `controller` and `crds`."""
    folder = cache_folder() / f"karpenter-aws-{VERSION}"
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as module:
            made = Path(module, "made")
            go(module, "mod", "init", "build")
            go(module, "get", f"{MODULE}@v{VERSION}", f"sigs.k8s.io/karpenter@v{VERSION}")
            go(module, "build", "-mod=mod", "-o", f"{made}/", f"{MODULE}/cmd/controller")
            source = json.loads(go(module, "mod", "download", "-json", MODULE))["Dir"]
            (made / "crds").mkdir()
            for crd in Path(source, "pkg/apis/crds").glob("*.yaml"):
                shutil.copyfile(crd, made / "crds" / crd.name)
            made.rename(folder)
    return folder


@contextmanager
def running(sandbox):
    """As the administrator of both, so that no policy hides what it would do."""
    variables = sandbox.aws_variables() | {
        "KUBECONFIG": str(sandbox.kube.access.kubeconfig),
        "CLUSTER_NAME": "sandbox",
        "LEADER_ELECTION_NAMESPACE": "kube-system",
        "METRICS_PORT": "0",
        "HEALTH_PROBE_PORT": "0",
        "LOG_LEVEL": "debug",
        "HOME": str(sandbox.directory),
    }
    path = sandbox.directory / "logs" / "karpenter.log"
    with path.open("w") as log:
        process = subprocess.Popen([built() / "controller"], env=variables, stdout=log, stderr=log)
    try:
        yield path
        assert process.poll() is None, f"Karpenter has ended; see {path}"
    finally:
        process.kill()
        process.wait()
