"""A local AWS: moto behind a front that adds what moto lacks.

`config` and `client` are the interface, and import nothing heavy. The rest runs in the process
that `python -m joiner_sandbox.aws CONFIG.json` starts.
"""
