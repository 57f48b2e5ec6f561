"""Holds a recording against a deployment. Each check yields its faults."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from joiner_sandbox.aws.client import Call
from judges.iam import rights, services
from judges.iam.deployment import Deployment
from judges.iam.inventory import Inventory
from judges.iam.recording import Recording
from judges.iam.reference import Keys, requests
from judges.iam.simulator import Request, Right, Simulator
from judges.iam.uses import uses

REMOVALS = ("iam:RemoveRoleFromInstanceProfile", "iam:DeleteInstanceProfile")
READ = "iam:GetInstanceProfile"


class Judge:
    def __init__(self, simulator: Simulator, deployment: Deployment, recording: Recording) -> None:
        self.deployment = deployment
        self.recording = recording
        self._simulator = simulator
        self._inventory = Inventory(recording.resources)

    def requests_of(self, call: Call) -> set[Request]:
        # Lambda's poller has the function's role too, but not its mark.
        is_polling = call.action.removesuffix("Batch") in services.POLLING
        mark = self.deployment.functions[call.caller]["Arn"]
        keys: Keys = {} if is_polling else {"lambda:SourceFunctionArn": mark}
        return {
            request
            for use in uses(call, self._inventory)
            for request in requests(self._simulator, use, call.caller, call.region, keys)
        }

    def allows(self, request: Request) -> bool:
        return self._simulator.decide(self.deployment, request).allowed

    @cached_property
    def late_removals(self) -> list[Call]:
        """Of a profile that is gone. It has no tags, so no policy that goes by tags allows them."""
        removals = (each for each in self.recording.calls if each.action in REMOVALS)
        return [each for each in removals if not self._inventory.profile_for(each)]

    @cached_property
    def made(self) -> set[Request]:
        calls = (each for each in self.recording.calls if each not in self.late_removals)
        return {each for call in calls for each in self.requests_of(call)}

    @cached_property
    def needed_by_services(self) -> set[Request]:
        return set(services.needed(self._simulator, self.deployment))

    @cached_property
    def forbidden_to_services(self) -> list[tuple[str, Request]]:
        return list(services.forbidden(self._simulator, self.deployment))

    @cached_property
    def unused(self) -> set[Right]:
        verdicts = (self._simulator.decide(self.deployment, each) for each in self.made)
        return set(rights.granted(self.deployment)).difference(*(each.used for each in verdicts))

    def refused_calls(self) -> Iterator[str]:
        for each in self.made | self.needed_by_services:
            if not self.allows(each):
                yield f"{each.caller} is refused {each}"

    def unheeded_late_removals(self) -> Iterator[str]:
        """The caller must find out that the profile is gone, and not report a failure."""
        for late in self.late_removals:
            name = late.parameters["InstanceProfileName"]
            if not any(
                (each.action, each.parameters) == (READ, {"InstanceProfileName": name})
                for each in self.recording.calls
                if each.number > late.number
            ):
                yield f"{late.caller} does not read the profile after a refused {late.action}"

    def allowed_attempts(self) -> Iterator[str]:
        """A refusal counts only if it is for the intended cause."""
        for attempt in self.recording.attempts:
            call = attempt.call
            meant = (
                it for it in self.requests_of(call) if fnmatchcase(str(it), attempt.refused_on)
            )
            if all(map(self.allows, meant)):
                yield f"{call.caller} is allowed {call.action}: {attempt.what}"
        for what, request in self.forbidden_to_services:
            if self.allows(request):
                yield f"{request.caller} is allowed {request}: {what}"

    def unexplained_rights(self) -> Iterator[str]:
        reasons = rights.reasons()
        for right in self.unused:
            if not any(reason.covers(right) for reason in reasons):
                yield f"no call of {right.role} uses {right.action} on {right.resource}"
