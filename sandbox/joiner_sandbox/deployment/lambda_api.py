"""The part of Lambda's API that an installation uses."""

import json

from joiner_sandbox.deployment.api import Action, Document, Refusal
from joiner_sandbox.installation import Installation


class LambdaApi:
    def __init__(self, installation: Installation) -> None:
        self.concurrency = 1000
        """The account's quota, which is reported and not enforced."""
        self._installation = installation

    def actions(self) -> dict[str, Action]:
        return {
            "lambda:GetAccountSettings": self._settings,
            "lambda:GetFunctionConfiguration": self._configuration,
            "lambda:Invoke": self._invoke,
        }

    def _settings(self, _: Document) -> Document:
        names = ("ConcurrentExecutions", "UnreservedConcurrentExecutions")
        return {"AccountLimit": dict.fromkeys(names, self.concurrency)}

    def _configuration(self, given: Document) -> Document:
        self._check_is_installer(given)
        return {"State": "Inactive" if self._installation.is_inactive else "Active"}

    def _invoke(self, given: Document) -> Document:
        self._check_is_installer(given)
        if self._installation.is_inactive:
            self._installation.is_inactive = False
            raise Refusal("The function is being restored.", "ResourceConflictException", 409)
        invocation = self._installation.host.invoke("installer", json.loads(given["Body"] or "{}"))
        if invocation.error:
            return {"FunctionError": "Unhandled", "Payload": {"errorMessage": invocation.error}}
        return {"Payload": invocation.response}

    @staticmethod
    def _check_is_installer(given: Document) -> None:
        if not given["FunctionName"].endswith("-InstallerFunction"):
            raise Refusal(
                "The sandbox offers only the installer.", "ResourceNotFoundException", 404
            )
