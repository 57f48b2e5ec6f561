"""Karpenter's own end-to-end suites, run against Joiner in the sandbox."""
