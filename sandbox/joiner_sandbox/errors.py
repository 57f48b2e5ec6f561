class SandboxError(Exception):
    """The sandbox cannot do what was asked. The message is meant for the user."""
