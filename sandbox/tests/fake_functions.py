import sys
from pathlib import Path


def install_bootstrap(folder, *binaries):
    """Makes `bootstrap.py` stand in for each of the binaries."""
    script = Path(__file__).with_name("bootstrap.py")
    for name in binaries:
        (folder / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{script}"\n')
        (folder / name).chmod(0o755)
    return folder
