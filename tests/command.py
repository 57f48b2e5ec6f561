"""Running the `joiner` command against a sandbox."""

import json
import subprocess

from joiner_sandbox.sandbox import Options

ACTORS = ("housekeeping", "provisioner", "lifecycle", "interruption", "termination", "disruption")


def variables(sandbox, kubeconfig=None):
    own = {"KUBECONFIG": str(kubeconfig or sandbox.kube.access.kubeconfig)}
    return sandbox.aws_variables() | own | {"HOME": str(sandbox.directory)}


def joiner(sandbox, *arguments, kubeconfig=None):
    command, environment = (
        [Options().binaries / "joiner", *arguments],
        variables(sandbox, kubeconfig),
    )
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def said(sandbox, *arguments):
    done = joiner(sandbox, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def answer(sandbox, *arguments):
    return json.loads(said(sandbox, *arguments, "-o", "json"))


def doctor(sandbox, kubeconfig=None):
    """The messages of the findings that are not `ok`, by check and status."""
    done = joiner(sandbox, "doctor", "-o", "json", kubeconfig=kubeconfig)
    assert done.stdout, done.stderr
    report, found = json.loads(done.stdout), {}
    for each in report["findings"]:
        if each["status"] != "ok":
            assert each["remedy"]
            key = f"{each['check']} {each['status']}"
            found[key] = f"{found.get(key, '')}{each['message']}\n"
    is_healthy = not any(key.endswith("problem") for key in found)
    assert (report["healthy"], done.returncode) == (is_healthy, 0 if is_healthy else 3)
    return found


def sweep_all(sandbox):
    for function in ACTORS:
        assert sandbox.functions.sweep(function).error is None
