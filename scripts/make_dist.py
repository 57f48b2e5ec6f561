"""`make dist`: builds the folder that a user installs from."""

import argparse
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
TRIPLES = {"x86_64": "x86_64-unknown-linux-gnu", "arm64": "aarch64-unknown-linux-gnu"}
HOST = platform.machine().replace("aarch64", "arm64")
# Lambda's provided.al2023 has 2.34. The CLI also runs on Red Hat Enterprise Linux 8.
GLIBC = (2, 28)
COPIED = {
    "README.md": "deploy/README.md",
    "LICENSE": "LICENSE",
    "CHANGELOG.md": "CHANGELOG.md",
    "docs": "docs",
    "gitops": "deploy/gitops",
    "prometheus": "deploy/prometheus",
    "terraform": "deploy/terraform",
}


class DistError(Exception):
    pass


def build(architecture: str, programs: list[str]) -> Path:
    """Returns the folder that has them."""
    triple = TRIPLES[architecture]
    target = ["--target", f"{triple}.{GLIBC[0]}.{GLIBC[1]}"]
    binaries = [f"--bin={name}" for name in programs]
    # aws-lc would otherwise time the processor for entropy at each start. The kernel's serves.
    variables = os.environ | {"AWS_LC_SYS_NO_JITTER_ENTROPY": "1"}
    command = ["cargo", "zigbuild", "--locked", "--profile=dist", *target, *binaries]
    if subprocess.run(command, cwd=CHECKOUT, env=variables, check=False).returncode:
        raise DistError(f"the build failed; it needs `rustup target add {triple}`")
    folder = CHECKOUT / (os.environ.get("CARGO_TARGET_DIR") or "target") / triple / "dist"
    for name in programs:
        if (needed := newest_glibc(folder / name)) > GLIBC:
            raise DistError(f"{folder / name} needs glibc {needed[0]}.{needed[1]}")
    return folder


def newest_glibc(program: Path) -> tuple[int, int]:
    command = ["readelf", "--version-info", str(program)]
    versions = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return max((int(a), int(b)) for a, b in re.findall(r"GLIBC_(\d+)\.(\d+)", versions))


def assemble(folder: Path, cli: Path, functions: Mapping[str, Path], level: int = 9) -> None:
    """`functions` has the program of each architecture. `level` is zlib's."""
    folder.mkdir(parents=True)
    for name, source in COPIED.items():
        copy = shutil.copytree if (CHECKOUT / source).is_dir() else shutil.copy
        copy(CHECKOUT / source, folder / name)
    shutil.copy(cli, folder / "joiner")
    (folder / "kubectl-joiner").symlink_to("joiner")
    manifests = subprocess.run([cli, "manifests"], check=True, capture_output=True).stdout
    (folder / "gitops" / "joiner.yaml").write_bytes(manifests)
    for architecture in TRIPLES:
        name = "template.yaml" if architecture == "x86_64" else f"template-{architecture}.yaml"
        (folder / name).write_text(template_for(architecture))
    for architecture, program in functions.items():
        write_archive(folder / f"functions-{architecture}.zip", program, level)
    write_checksums(folder)


def template_for(architecture: str) -> str:
    """It takes only the `Architecture` that its archive is for."""
    template = (CHECKOUT / "template.yaml").read_text()
    for pattern, replacement in {
        r"(?m)^# Each function's CodeUri.*\n(#.*\n)*": "",
        r"(?m)^    Metadata:\n      BuildMethod:.*\n(      .*\n)*": "",
        r"CodeUri: \.\n": f"CodeUri: functions-{architecture}.zip\n",
        r"\[x86_64, arm64\]\n    Default: x86_64": f"[{architecture}]\n    Default: {architecture}",
    }.items():
        template, count = re.subn(pattern, replacement, template)
        if not count:
            raise DistError(f"template.yaml has nothing like {pattern}")
    return template


def write_archive(path: Path, program: Path, level: int) -> None:
    # With no date, so that the same program gives the same archive, and a stack no update.
    entry = zipfile.ZipInfo("bootstrap")
    entry.external_attr = 0o100755 << 16
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(entry, program.read_bytes(), zipfile.ZIP_DEFLATED, level)


def write_checksums(folder: Path) -> None:
    files = (it for it in folder.rglob("*") if it.is_file() and it.name != "SHA256SUMS")
    lines = (
        f"{hashlib.sha256(it.read_bytes()).hexdigest()}  {it.relative_to(folder)}\n"
        for it in sorted(files)
    )
    (folder / "SHA256SUMS").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(prog="make dist", description=__doc__)
    parser.add_argument("architectures", nargs="*", default=list(TRIPLES), metavar="ARCHITECTURE")
    architectures = parser.parse_args().architectures
    if unknown := set(architectures) - TRIPLES.keys():
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(TRIPLES)}")
    cli = build(HOST, ["joiner", *(["joiner-bootstrap"] if HOST in architectures else [])])
    functions = {it: build(it, ["joiner-bootstrap"]) / "joiner-bootstrap" for it in architectures}
    shutil.rmtree(CHECKOUT / "dist", ignore_errors=True)
    assemble(CHECKOUT / "dist", cli / "joiner", functions)
    print(f"The release is in {CHECKOUT / 'dist'}")


if __name__ == "__main__":
    try:
        main()
    except (DistError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
