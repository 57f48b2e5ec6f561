"""The real Kubernetes control plane, and a client for it."""
