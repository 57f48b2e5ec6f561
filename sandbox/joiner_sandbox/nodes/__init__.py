"""The stand-in kubelet and cloud controller, which turn instances into nodes."""
