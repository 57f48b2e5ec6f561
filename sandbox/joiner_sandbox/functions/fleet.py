"""A stack's functions, with the pollers of their queues."""

from joiner_sandbox.account import Account
from joiner_sandbox.functions.host import LambdaHost
from joiner_sandbox.functions.poller import Poller
from joiner_sandbox.template.stack import Stack


class Functions:
    def __init__(self, host: LambdaHost, account: Account) -> None:
        self.host = host
        self.pollers: dict[str, Poller] = {}
        self._account = account

    def deploy(self, stack: Stack) -> None:
        self.host.deploy(stack)
        for mapping in stack.mappings:
            if mapping.function not in self.pollers:
                sqs = self._account.client("sqs", stack.functions[mapping.function])
                self.pollers[mapping.function] = Poller(mapping, sqs, self.host)

    def undeploy(self) -> None:
        while self.pollers:
            self.pollers.popitem()[1].stop()
        self.host.undeploy()
