"""`make iam-check`: the calls of a sandbox run, judged by an independent policy simulator."""
