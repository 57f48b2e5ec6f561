"""The Lambda host: the real function binaries, run over the Runtime API."""
