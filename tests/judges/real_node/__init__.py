"""`make real-node`: launched instances run a real kubelet and containerd."""
