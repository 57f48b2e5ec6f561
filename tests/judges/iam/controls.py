"""Wrong templates, each of which the judge must find fault with."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass

from judges.iam.inventory import Document
from judges.iam.judge import Judge
from judges.iam.rights import as_list


@dataclass(frozen=True)
class Control:
    resource: str
    action: str
    """The first statement of the resource that has it is changed."""
    change: Callable[[Document], object]
    check: Callable[[Judge], Iterator[str]]
    fault: str
    """Part of a fault that the check must then yield."""

    def applied_to(self, template: Document) -> Document:
        changed = deepcopy(template)
        properties = changed["Resources"][self.resource]["Properties"]
        [policy] = properties.get("Policies", [properties])
        statements = policy["PolicyDocument"]["Statement"]
        self.change(next(it for it in statements if self.action in as_list(it.get("Action"))))
        return changed


def _setting(**elements: object) -> Callable[[Document], None]:
    return lambda statement: statement.update(elements)


def _unconditional(statement: Document) -> None:
    del statement["Condition"]


CONTROLS = (
    Control(
        "PassNodeRolesPolicy",
        "iam:PassRole",
        _setting(Condition={"StringEquals": {"iam:PassedToService": "eks.amazonaws.com"}}),
        Judge.refused_calls,
        "provisioner is refused iam:PassRole",
    ),
    Control(
        "ProvisionerRole",
        "ec2:CreateTags",
        _setting(Condition={"StringEquals": {"ec2:CreateAction": "CreateFleet"}}),
        Judge.refused_calls,
        "provisioner is refused ec2:CreateTags",
    ),
    Control(
        "TerminationRole",
        "ec2:TerminateInstances",
        _unconditional,
        Judge.allowed_attempts,
        "termination is allowed ec2:TerminateInstances: another cluster's instance",
    ),
    Control(
        "PassNodeRolesPolicy",
        "iam:PassRole",
        _setting(Resource="*"),
        Judge.allowed_attempts,
        "provisioner is allowed ec2:CreateFleet: another profile, with another role",
    ),
    Control(
        "HousekeepingRole",
        "iam:DeleteInstanceProfile",
        _setting(Resource="*"),
        Judge.allowed_attempts,
        "housekeeping is allowed iam:DeleteInstanceProfile: another profile",
    ),
    Control(
        "DisruptionRole",
        "ec2:DescribeInstances",
        lambda statement: statement["Action"].append("ec2:DescribeVolumes"),
        Judge.unexplained_rights,
        "no call of disruption uses ec2:DescribeVolumes",
    ),
)
