"""Builds the suites from Karpenter's released module, and lists and runs their specs."""

import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from joiner_sandbox.cluster.programs import cache_folder
from joiner_sandbox.go import go

MODULE = "sigs.k8s.io/karpenter"
VERSION = "1.15.2"
# What the specs are configured from, besides their code.
FILES = (
    "test/suites/regression/testdata/kube-scheduler-config.yaml",
    "dra-kwok-driver/pkg/apis/crds/test.karpenter.sh_draconfigs.yaml",
)
# The faults that Karpenter's AWS provider gives these suites: one for a new node, one for a reboot.
FAULTS = (
    "--repair-condition=AcceleratedHardwareReady=False/NvidiaXID79Error",
    "--reboot-condition=AcceleratedHardwareReady=False/NvidiaXID46Error",
)


@dataclass(frozen=True)
class Spec:
    program: Path
    file: str
    line: int
    text: str

    @property
    def name(self) -> str:
        """As the docs' table has it, such as `disruption/drift:52`."""
        return f"{self.program.stem}/{self.file.removesuffix('_test.go')}:{self.line}"


def built() -> Path:
    """The folder that holds a program for each suite, and `FILES`."""
    folder = cache_folder() / f"karpenter-{VERSION}-suites"
    if not folder.is_dir():
        print(f"Building Karpenter {VERSION}'s suites in {folder}", flush=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as module:
            made = Path(module, "made")
            go(module, "mod", "init", "build")
            go(module, "get", f"{MODULE}@v{VERSION}")
            go(module, "test", "-mod=mod", "-c", "-o", f"{made}/", f"{MODULE}/test/suites/...")
            source = json.loads(go(module, "mod", "download", "-json", MODULE))["Dir"]
            for name in FILES:
                shutil.copyfile(Path(source, name), made / Path(name).name)
            made.rename(folder)
    return folder


def specs(folder: Path) -> list[Spec]:
    found = []
    for program in sorted(folder.glob("*.test")):
        for report in _reports(program, ["--ginkgo.dry-run"], {}, Path("/dev/null")):
            where = report["LeafNodeLocation"]
            text = " ".join([*report["ContainerHierarchyTexts"], report["LeafNodeText"]])
            found.append(Spec(program, Path(where["FileName"]).name, where["LineNumber"], text))
    return sorted(found, key=lambda spec: (spec.program, spec.file, spec.line))


def run(spec: Spec, flags: list[str], variables: dict[str, str], log: Path) -> str | None:
    """Returns why the spec did not pass, if it did not. A skipped one has not passed."""
    flags = [f"--ginkgo.focus-file=/{spec.file}:{spec.line}", "--ginkgo.v", *FAULTS, *flags]
    for report in _reports(spec.program, flags, variables, log):
        where = report["LeafNodeLocation"]
        if (Path(where["FileName"]).name, where["LineNumber"]) == (spec.file, spec.line):
            if report["State"] == "passed":
                return None
            message = " ".join(report.get("Failure", {}).get("Message", "").split())
            return f"{report['State']}: {message[:200]}"
    return "it did not run"


def _reports(program: Path, flags: list[str], variables: dict[str, str], log: Path) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
        report = Path(folder, "report.json")
        command = [program, "--ginkgo.no-color", f"--ginkgo.json-report={report}", *flags]
        subprocess.run(command, cwd=folder, env=variables, stdout=output, stderr=output)
        reports = json.loads(report.read_text())[0]["SpecReports"] if report.exists() else []
    return [each for each in reports if each["LeafNodeType"] == "It"]
