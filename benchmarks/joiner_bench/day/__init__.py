"""One time-compressed day under Joiner, and the same under Karpenter's whole controller."""
