"""Checks the plans of `joiner plan` against the real kube-scheduler."""
