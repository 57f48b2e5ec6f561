"""A new build takes over in the middle of what an earlier release was doing."""
