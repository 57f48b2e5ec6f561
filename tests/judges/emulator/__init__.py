"""`make emulator-check`: the functions under AWS's runtime interface emulator.

The files of tests are named `check_*`, so that `make test` does not collect them.
"""
