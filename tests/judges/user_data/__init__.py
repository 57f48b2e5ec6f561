"""`make user-data-check`: nodeadm reads the user data that Joiner writes for AL2023."""
