"""The local AWS, as an SDK sees it."""

import base64
import json
import socket
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import boto3
import botocore.config
import pytest
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError, ConnectionClosedError

from joiner_sandbox.aws import config
from joiner_sandbox.aws.client import AwsControl, ControlError
from joiner_sandbox.waiting import wait_for

A, B, C = config.ZONES
OWNED = [{"Key": "owner", "Value": "us"}]
EC2 = "arn:aws:ec2:us-east-1"
LAUNCH = ["ec2:CreateFleet", "ec2:RunInstances"]


def allow(action, resource="*", **condition):
    return {"Effect": "Allow", "Action": action, "Resource": resource, "Condition": condition}


STATEMENTS = {
    "use": allow(
        LAUNCH,
        [f"{EC2}::image/*", f"{EC2}:*:s*", f"{EC2}:*:launch-template/*", f"{EC2}:*:capacity-*"],
    ),
    "create": allow(
        LAUNCH, [f"{EC2}:*:{kind}/*" for kind in ("fleet", "volume", "network-interface")]
    ),
    "instance": allow(LAUNCH, f"{EC2}:*:instance/*", StringEquals={"aws:RequestTag/owner": "us"}),
    "tag": allow(
        "ec2:CreateTags", StringEquals={"ec2:CreateAction": ["CreateFleet", "RunInstances"]}
    ),
    "pass": allow(
        "iam:PassRole",
        config.NODE_ROLE_ARN,
        StringEquals={"iam:PassedToService": "ec2.amazonaws.com"},
    ),
    "end": allow(
        ["ec2:TerminateInstances", "ec2:StopInstances", "ec2:StartInstances"],
        StringEquals={"aws:ResourceTag/owner": "us"},
    ),
    "bill": allow(["savingsplans:Describe*", "servicequotas:ListServiceQuotas"]),
    "read": allow(["ec2:Describe*", "eks:DescribeCluster"]),
}


def principal(name, without=None):
    policy = {"Statement": [statement for key, statement in STATEMENTS.items() if key != without]}
    return config.Principal(
        name, name, f"{name}-secret", f"arn:aws:iam::{config.ACCOUNT}:role/{name}", [policy]
    )


class Aws:
    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.control = AwsControl(endpoint)
        self.session = boto3.Session(region_name=config.REGION)
        self.ec2 = self.client("ec2")
        self.launcher = self.client("ec2", "launcher")

    def client(self, service, key=config.ADMIN_ACCESS_KEY, secret="unused"):
        once = botocore.config.Config(retries={"total_max_attempts": 1}, proxies={})
        return self.session.client(
            service,
            endpoint_url=self.endpoint,
            aws_access_key_id=key,
            aws_secret_access_key=secret,
            config=once,
        )

    def subnet(self, zone):
        return next(subnet.id for subnet in self.control.subnets() if subnet.zone == zone)

    def fleet(self, *pools, market="on-demand", **template):
        """A request for one instance from the pools, each an instance type and a zone."""
        path = "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023"
        path += "/x86_64/standard/recommended/image_id"
        name = str(uuid.uuid4())
        data = {
            "ImageId": self.client("ssm").get_parameter(Name=path)["Parameter"]["Value"],
            "IamInstanceProfile": {"Name": config.NODE_ROLE},
            "UserData": base64.b64encode(b"join").decode(),
            **template,
        }
        self.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
        overrides = [{"InstanceType": name, "SubnetId": self.subnet(zone)} for name, zone in pools]
        reference = {"LaunchTemplateName": name, "Version": "$Latest"}
        return {
            "Type": "instant",
            "ClientToken": name,
            "TargetCapacitySpecification": {
                "TotalTargetCapacity": 1,
                "DefaultTargetCapacityType": market,
            },
            "LaunchTemplateConfigs": [
                {"LaunchTemplateSpecification": reference, "Overrides": overrides}
            ],
            "TagSpecifications": [{"ResourceType": "instance", "Tags": OWNED}],
        }

    def launch(self, request):
        """The instance, if any, and the error codes."""
        reply = self.launcher.create_fleet(**request)
        ids = [each for group in reply["Instances"] for each in group["InstanceIds"]]
        instance = next((each for each in self.control.instances() if each.id in ids), None)
        return instance, [error["ErrorCode"] for error in reply["Errors"]]


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    principals = [principal("launcher"), principal("no-pass", "pass"), principal("no-tag", "tag")]
    principals.append(principal("no-bill", "bill"))
    settings = config.Config(port, "https://127.0.0.1:1", "PEM", principals=principals)
    path = tmp_path_factory.mktemp("aws") / "config.json"
    settings.save(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("PYTHONPATH", ":".join(sys.path))
        with subprocess.Popen([sys.executable, "-m", "joiner_sandbox.aws", path]) as server:
            try:
                wait_for(AwsControl(settings.endpoint).ready, "the local AWS")
                yield Aws(settings.endpoint)
            finally:
                server.kill()


@pytest.fixture
def aws(process):
    process.control.reset()
    return process


def refusal(call, **parameters):
    with pytest.raises(ClientError) as raised:
        call(**parameters)
    return raised.value.response["Error"]["Code"]


def test_a_fleet_takes_the_cheapest_pool_that_has_stock(aws):
    pools = [("c6a.2xlarge", A), ("c6a.large", A), ("c6a.xlarge", B)]
    instance, errors = aws.launch(aws.fleet(*pools))
    assert (instance.instance_type, instance.vcpus, instance.user_data, errors) == (
        "c6a.large",
        2,
        "join",
        [],
    )
    assert instance.role_arn == config.NODE_ROLE_ARN

    aws.control.sell_out(zone=A)
    instance, errors = aws.launch(aws.fleet(*pools))
    assert (instance.instance_type, errors) == ("c6a.xlarge", ["InsufficientInstanceCapacity"])

    aws.control.set_free_addresses(aws.subnet(B), 0)
    instance, errors = aws.launch(aws.fleet(*pools))
    assert (instance, len(errors), errors[1]) == (None, 3, "InsufficientFreeAddressesInSubnet")


def test_an_instance_that_was_ending_at_a_reset_frees_no_address_afterwards(aws):
    aws.control.set_delays(shutting_down=60)
    instance, _ = aws.launch(aws.fleet(("c6a.large", A)))
    aws.ec2.terminate_instances(InstanceIds=[instance.id])
    aws.control.reset()
    (group,) = aws.ec2.describe_instances(InstanceIds=[instance.id])["Reservations"]
    assert group["Instances"][0]["State"]["Name"] == "terminated"


def test_a_client_token_launches_once_even_if_the_reply_is_lost(aws):
    request = aws.fleet(("c6a.large", A))
    before = len(aws.control.instances())
    aws.control.lose_reply("ec2:CreateFleet")
    with pytest.raises(ConnectionClosedError):
        aws.launcher.create_fleet(**request)
    instance, _ = aws.launch(request)
    assert [each.id for each in aws.control.instances()[before:]] == [instance.id]

    request["LaunchTemplateConfigs"][0]["Overrides"][0]["InstanceType"] = "c6a.xlarge"
    assert refusal(aws.launcher.create_fleet, **request) == "IdempotentParameterMismatch"


def test_a_held_reply_leaves_other_calls_free(aws):
    request = aws.fleet(("c6a.large", A))
    aws.control.hold_reply("ec2:CreateFleet")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(aws.launcher.create_fleet, **request)
        wait_for(aws.control.held_replies, "the call")
        assert aws.ec2.describe_instances()["Reservations"] and not reply.done()
        aws.control.release_replies()
        assert reply.result()["Instances"]


def test_bad_fleets_are_refused(aws):
    assert (
        refusal(aws.launcher.create_fleet, **aws.fleet(("c6a.large", A), ("c6a.large", A)))
        == "InvalidFleetConfig"
    )
    assert aws.launch(aws.fleet(("c7g.large", A))) == (None, ["InvalidParameterValue"])
    too_long = base64.b64encode(b"x" * 16385).decode()
    assert refusal(aws.fleet, UserData=too_long) == "InvalidUserData.Malformed"


@pytest.mark.parametrize("kind", ["default", "capacity-block"])
def test_a_reservation_is_used_up_and_given_back(aws, kind):
    reservation = aws.control.add_reservation("c6a.large", B, kind=kind, tags={"team": "a"})
    target = {"CapacityReservationTarget": {"CapacityReservationId": reservation}}
    settings = {"CapacityReservationSpecification": target}
    if kind == "capacity-block":
        assert aws.launch(aws.fleet(("c6a.large", B), **settings)) == (
            None,
            ["InvalidParameterValue"],
        )
        settings |= {"market": kind, "InstanceMarketOptions": {"MarketType": kind}}

    def available():
        reply = aws.ec2.describe_capacity_reservations(
            Filters=[{"Name": "tag:team", "Values": ["*"]}]
        )
        return reply["CapacityReservations"][0]["AvailableInstanceCount"]

    instance, _ = aws.launch(aws.fleet(("c6a.large", B), **settings))
    assert (instance.reservation_id, available()) == (reservation, 0)
    assert aws.launch(aws.fleet(("c6a.large", B), **settings)) == (
        None,
        ["ReservationCapacityExceeded"],
    )
    aws.ec2.terminate_instances(InstanceIds=[instance.id])
    wait_for(available, "the reservation to be free")


def test_calls_are_checked_against_the_callers_policy(aws):
    request = aws.fleet(("c6a.large", A))
    assert (
        refusal(aws.launcher.create_fleet, **{**request, "TagSpecifications": []})
        == "UnauthorizedOperation"
    )
    assert refusal(aws.client("ec2", "no-tag").create_fleet, **request) == "UnauthorizedOperation"
    (error,) = aws.client("ec2", "no-pass").create_fleet(**request)["Errors"]
    assert "iam:PassRole" in error["ErrorMessage"]
    assert refusal(aws.client("sqs", "launcher").list_queues) == "AccessDenied"
    assert (
        refusal(aws.client("iam", "launcher").get_role, RoleName=config.NODE_ROLE) == "AccessDenied"
    )
    assert refusal(aws.client("ec2", "stranger").describe_subnets) == "AuthFailure"

    aws.control.set_delays(visible=0)
    stray = [
        aws.ec2.run_instances(ImageId="ami-1", MinCount=1, MaxCount=1)["Instances"][0]["InstanceId"]
    ]
    assert refusal(aws.launcher.terminate_instances, InstanceIds=stray) == "UnauthorizedOperation"
    aws.ec2.create_tags(Resources=stray, Tags=OWNED)
    (change,) = aws.launcher.terminate_instances(InstanceIds=stray)["TerminatingInstances"]
    assert change["CurrentState"]["Name"] == "shutting-down"
    assert [call.outcome for call in aws.control.calls("ec2:TerminateInstances")] == [
        "UnauthorizedOperation",
        "ok",
    ]


def test_a_fleet_needs_its_own_right_to_a_placement_group_and_a_reservation(aws):
    aws.ec2.create_placement_group(GroupName="racks", Strategy="partition")
    grouped = aws.fleet(("c6a.large", A), Placement={"GroupName": "racks"})
    assert refusal(aws.launcher.create_fleet, **grouped) == "UnauthorizedOperation"

    reservation = aws.control.add_reservation("c6a.large", A)
    target = {"CapacityReservationTarget": {"CapacityReservationId": reservation}}
    aws.launch(aws.fleet(("c6a.large", A), CapacityReservationSpecification=target))
    needed = f"ec2:CreateFleet {EC2}:{config.ACCOUNT}:capacity-reservation/{reservation}"
    assert needed in aws.control.calls("ec2:CreateFleet")[-1].checked


def test_a_role_leaves_a_profile_once(aws):
    iam, names = aws.client("iam"), {"InstanceProfileName": "once", "RoleName": config.NODE_ROLE}
    iam.create_instance_profile(InstanceProfileName="once")
    iam.add_role_to_instance_profile(**names)
    iam.remove_role_from_instance_profile(**names)
    assert refusal(iam.remove_role_from_instance_profile, **names) == "NoSuchEntity"


def test_a_new_instance_is_not_visible_at_once(aws):
    aws.control.set_delays(visible=600)
    instance, _ = aws.launch(aws.fleet(("c6a.large", A)))
    by_id = {"Filters": [{"Name": "instance-id", "Values": [instance.id]}]}
    assert (
        refusal(aws.launcher.describe_instances, InstanceIds=[instance.id])
        == "InvalidInstanceID.NotFound"
    )
    assert not aws.launcher.describe_instances(**by_id)["Reservations"]
    assert aws.ec2.describe_instances(**by_id)["Reservations"]


def test_calls_are_throttled_and_can_be_failed(aws):
    aws.control.set_rate_limit("ec2:DescribeSubnets", burst=1, per_second=0)
    aws.control.fail_next("ec2:DescribeSubnets")
    assert refusal(aws.launcher.describe_subnets) == "InternalError"
    tagged = aws.launcher.describe_subnets(
        Filters=[{"Name": "tag:karpenter.sh/discovery", "Values": ["sandbox"]}]
    )
    assert sorted(subnet["AvailabilityZone"] for subnet in tagged["Subnets"]) == [A, B, C]
    assert refusal(aws.launcher.describe_subnets) == "RequestLimitExceeded"


def test_a_fleet_past_the_instance_bucket_is_throttled_inside_its_answer(aws):
    aws.control.set_rate_limit("launched instances", burst=1, per_second=0)
    pools = [("c6a.large", A), ("c6a.xlarge", B)]
    assert aws.launch(aws.fleet(*pools))[0]
    assert aws.launch(aws.fleet(*pools)) == (
        None,
        ["RequestLimitExceeded", "UnfulfillableCapacity"],
    )


def test_a_disrupted_zone_fails_every_listing_but_one_by_ids_in_other_zones(aws):
    aws.control.set_delays(visible=0)
    hit, spared = (aws.launch(aws.fleet(("c6a.large", zone)))[0].id for zone in (A, B))
    aws.control.disrupt_zones(A)
    describe = aws.launcher.describe_instances
    assert refusal(describe, Filters=[{"Name": "instance-id", "Values": [spared]}]) == "Unavailable"
    assert refusal(describe, InstanceIds=[hit, spared]) == "Unavailable"
    assert len(describe(InstanceIds=[spared])["Reservations"]) == 1


def test_log_events_are_refused_out_of_order_and_found_on_pages_that_may_be_empty(aws):
    logs = aws.client("logs", secret=config.ADMIN_SECRET_KEY)
    place = {"logGroupName": "journal", "logStreamName": "v1"}
    logs.create_log_group(logGroupName="journal")
    now = int(time.time() * 1000)
    events = [{"timestamp": now + at, "message": f"entry-{at}."} for at in range(120)]
    assert refusal(logs.put_log_events, **place, logEvents=events) == "ResourceNotFoundException"
    logs.create_log_stream(**place)
    backwards = refusal(logs.put_log_events, **place, logEvents=events[::-1])
    assert backwards == "InvalidParameterException"
    logs.put_log_events(**place, logEvents=events)
    search = {"logGroupName": "journal", "filterPattern": '?"entry-110."'}
    pages = logs.get_paginator("filter_log_events").paginate(**search)
    assert [len(page["events"]) for page in pages] == [0, 0, 1]


def test_instance_types_come_in_pages_with_every_field(aws):
    from moto.ec2.models.instance_types import INSTANCE_TYPES

    pages = [
        page["InstanceTypes"]
        for page in aws.ec2.get_paginator("describe_instance_types").paginate()
    ]
    assert max(map(len, pages)) == 100
    assert {each["InstanceType"]: each for page in pages for each in page} == INSTANCE_TYPES


def test_spot_is_cheaper_than_on_demand_and_differs_by_zone(aws):
    terms = {
        "instanceType": "m5.large",
        "operatingSystem": "Linux",
        "tenancy": "Shared",
        "capacitystatus": "Used",
    }
    filters = [
        {"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in terms.items()
    ]
    (product,) = aws.client("pricing").get_products(ServiceCode="AmazonEC2", Filters=filters)[
        "PriceList"
    ]
    (term,) = json.loads(product)["terms"]["OnDemand"].values()
    (dimension,) = term["priceDimensions"].values()
    history = aws.ec2.describe_spot_price_history(
        InstanceTypes=["m5.large"], ProductDescriptions=["Linux/UNIX"]
    )
    spot = {float(each["SpotPrice"]) for each in history["SpotPriceHistory"]}
    assert len(spot) == 3 and max(spot) < float(dimension["pricePerUnit"]["USD"])


def test_a_price_file_is_the_offerings(tmp_path):
    from joiner_sandbox.aws.market import Market

    path = tmp_path / "prices.csv"
    path.write_bytes(
        f"\ufeffInstance_Type,zone,capacity_type,usd_per_hour\r\n\r\nm5.large,{B},On-Demand,2\r\n".encode()
    )
    market = Market(str(path))
    assert (market.offerings, market.prices["m5.large", B, "on-demand"]) == ([("m5.large", B)], 2)
    path.write_text(f"instance_type,zone,capacity_type,usd_per_hour\nm5.large,{B},spot,free\n")
    with pytest.raises(ValueError, match="line 2: 'free' is not a price"):
        Market(str(path))


def test_state_changes_reach_a_rules_queue_once_its_policy_allows(aws):
    sqs, events = aws.client("sqs"), aws.client("events")
    wait_for(
        lambda: all(each.state != "pending" for each in aws.control.instances()), "earlier launches"
    )
    url = sqs.create_queue(QueueName="changes")["QueueUrl"]
    events.put_rule(
        Name="running",
        EventPattern=json.dumps({"source": ["aws.ec2"], "detail": {"state": ["running"]}}),
    )
    events.put_targets(
        Rule="running",
        Targets=[{"Id": "q", "Arn": f"arn:aws:sqs:us-east-1:{config.ACCOUNT}:changes"}],
    )
    aws.control.publish("aws.ec2", "Refused", {"state": "running"})
    rule = {"aws:SourceArn": f"arn:aws:events:us-east-1:{config.ACCOUNT}:rule/running"}
    grant = allow("sqs:SendMessage", ArnEquals=rule)
    policy = {"Statement": [{**grant, "Principal": {"Service": "events.amazonaws.com"}}]}
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": json.dumps(policy)})
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(sqs.receive_message, QueueUrl=url, WaitTimeSeconds=20)
        instance, _ = aws.launch(aws.fleet(("c6a.large", A)))
        event = json.loads(poll.result()["Messages"][0]["Body"])
    assert event["detail-type"] == "EC2 Instance State-change Notification"
    assert event["detail"] == {"instance-id": instance.id, "state": "running"}

    entry = {"Source": "aws.ec2", "DetailType": "Played", "Detail": '{"state": "running"}'}
    assert events.put_events(Entries=[entry, {**entry, "Detail": "{"}])["FailedEntryCount"] == 1
    played = json.loads(sqs.receive_message(QueueUrl=url)["Messages"][0]["Body"])
    assert (played["detail-type"], played["account"]) == ("Played", config.ACCOUNT)


def test_a_message_that_keeps_failing_moves_to_the_dead_letter_queue(aws):
    sqs = aws.client("sqs")
    dead = sqs.create_queue(QueueName="dead")["QueueUrl"]
    target = f"arn:aws:sqs:us-east-1:{config.ACCOUNT}:dead"
    redrive = json.dumps({"deadLetterTargetArn": target, "maxReceiveCount": 2})
    url = sqs.create_queue(QueueName="live", Attributes={"RedrivePolicy": redrive})["QueueUrl"]
    sqs.send_message(QueueUrl=url, MessageBody="bad")
    received = []
    for _ in range(3):
        received.append(len(sqs.receive_message(QueueUrl=url).get("Messages", [])))
        aws.control.redeliver("live")
    assert received == [1, 1, 0]
    assert sqs.receive_message(QueueUrl=dead)["Messages"][0]["Body"] == "bad"


def test_only_a_spot_instance_is_reclaimed(aws):
    spot, _ = aws.launch(aws.fleet(("c6a.large", A), market="spot"))
    other, _ = aws.launch(aws.fleet(("c6a.large", A)))
    with pytest.raises(ControlError, match="not a spot instance"):
        aws.control.interrupt(other.id)
    aws.control.interrupt(spot.id, notice=0.1)
    wait_for(lambda: spot.id not in [i.id for i in aws.control.instances() if i.alive], "its end")


def test_instance_status_shows_failed_checks_and_maintenance(aws):
    sick, due = (aws.launch(aws.fleet(("c6a.large", A)))[0].id for _ in range(2))
    aws.ec2.get_waiter("instance_running").wait(InstanceIds=[sick, due], WaiterConfig={"Delay": 1})
    aws.control.impair(sick, "system", since=300)
    aws.control.schedule_event(due, "instance-stop", starts_in=3600)

    def matching(name, value):
        reply = aws.ec2.describe_instance_status(Filters=[{"Name": name, "Values": [value]}])
        return reply["InstanceStatuses"]

    (impaired,) = matching("system-status.status", "impaired")
    assert (impaired["InstanceId"], impaired["InstanceStatus"]["Status"]) == (sick, "ok")
    assert impaired["SystemStatus"]["Details"][0]["ImpairedSince"].timestamp() < time.time() - 299
    (scheduled,) = matching("event.code", "instance-*")
    assert (scheduled["InstanceId"], scheduled["Events"][0]["Code"]) == (due, "instance-stop")
    with pytest.raises(ClientError, match="The filter 'tag:owner' is invalid"):
        matching("tag:owner", "us")


def test_a_long_poll_gets_a_delayed_message_with_its_trace_header(aws):
    sqs = aws.client("sqs")
    url = sqs.create_queue(QueueName="delayed")["QueueUrl"]
    sqs.meta.events.register(
        "before-sign", lambda request, **_: request.headers.add_header("X-Amzn-Trace-Id", "Root=1")
    )
    sqs.send_message(QueueUrl=url, MessageBody="later", DelaySeconds=1)
    (message,) = sqs.receive_message(
        QueueUrl=url, WaitTimeSeconds=20, MessageSystemAttributeNames=["All"]
    )["Messages"]
    assert (message["Body"], message["Attributes"]["AWSTraceHeader"]) == ("later", "Root=1")


def token(secret="launcher-secret", cluster="sandbox"):
    """Signed here and never sent."""
    url = "https://sts.us-east-1.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15"
    request = AWSRequest("GET", url, {"x-k8s-aws-id": cluster} if cluster else {})
    SigV4QueryAuth(
        Credentials("launcher", secret, "session/+="), "sts", "us-east-1", expires=60
    ).add_auth(request)
    return "k8s-aws-v1." + base64.urlsafe_b64encode(request.url.encode()).decode().rstrip("=")


def test_an_eks_token_names_its_role_only_if_signed_for_this_cluster_lately(aws):
    from joiner_sandbox.aws.eks_token import verify

    assert aws.control.verify_token(token()).endswith(":role/launcher")
    for bad in (
        token(secret="wrong"),
        token(cluster="other"),
        token(cluster=None),
        token() + "=",
        "k8s-aws-v1.AAAA",
    ):
        with pytest.raises(ControlError):
            aws.control.verify_token(bad)
    with pytest.raises(ValueError, match="expired"):
        verify(token(), "sandbox", {"launcher": principal("launcher")}, time.time() + 905)


def test_the_cluster_is_described(aws):
    eks = aws.client("eks", "launcher")
    cluster = eks.describe_cluster(name="sandbox")["cluster"]
    assert (cluster["version"], base64.b64decode(cluster["certificateAuthority"]["data"])) == (
        "1.34",
        b"PEM",
    )
    assert refusal(eks.describe_cluster, name="other") == "ResourceNotFoundException"


def reaches(aws, instance_id, state):
    def found():
        return [i for i in aws.control.instances() if (i.id, i.state) == (instance_id, state)]

    return wait_for(found, f"an instance that is {state}")[0]


def stopped(aws, instance_type="c6a.large", **template):
    aws.control.set_delays(visible=0, shutting_down=0.1)
    instance, _ = aws.launch(aws.fleet((instance_type, A), **template))
    reaches(aws, instance.id, "running")
    aws.launcher.stop_instances(InstanceIds=[instance.id])
    return reaches(aws, instance.id, "stopped")


def test_a_stopped_instance_starts_with_its_address_and_volumes(aws):
    old = stopped(aws, BlockDeviceMappings=[{"DeviceName": "/dev/xvdb", "Ebs": {"VolumeSize": 80}}])
    named = {"InstanceIds": [old.id]}
    aws.control.sell_out("c6a.large", A, "on-demand")
    assert refusal(aws.launcher.start_instances, **named) == "InsufficientInstanceCapacity"
    aws.control.restock()
    (change,) = aws.launcher.start_instances(**named)["StartingInstances"]
    assert (change["PreviousState"]["Code"], change["CurrentState"]["Code"]) == (80, 0)
    new = reaches(aws, old.id, "running")
    assert (new.private_ip, new.volumes) == (old.private_ip, {"/dev/xvdb": 80})
    assert new.launched_at > old.launched_at
    aws.launcher.start_instances(**named)
    assert reaches(aws, old.id, "running") == new

    aws.control.set_delays(shutting_down=60)
    aws.launcher.stop_instances(**named)
    assert refusal(aws.launcher.start_instances, **named) == "IncorrectInstanceState"
    aws.ec2.delete_tags(Resources=[old.id], Tags=OWNED)
    assert refusal(aws.launcher.start_instances, **named) == "UnauthorizedOperation"


def test_a_spot_instance_cannot_be_stopped(aws):
    instance, _ = aws.launch(aws.fleet(("c6a.large", A), market="spot"))
    assert refusal(aws.ec2.stop_instances, InstanceIds=[instance.id]) == "UnsupportedOperation"


def test_a_start_with_an_unusable_key_falls_back(aws):
    instance = stopped(aws)
    aws.control.end_new_instances()
    aws.launcher.start_instances(InstanceIds=[instance.id])
    assert reaches(aws, instance.id, "stopped").starts == 0


def test_a_stopped_instance_gives_up_its_reservation(aws):
    reservation = aws.control.add_reservation("c6a.large", A)
    target = {"CapacityReservationTarget": {"CapacityReservationId": reservation}}
    ids = [stopped(aws, CapacityReservationSpecification=target).id for _ in range(2)]
    assert refusal(aws.ec2.start_instances, InstanceIds=ids) == "ReservationCapacityExceeded"
    aws.ec2.start_instances(InstanceIds=ids[:1])
    assert reaches(aws, ids[0], "running").reservation_id == reservation


def test_a_vcpu_quota_counts_what_runs_and_is_listed(aws):
    aws.control.set_vcpu_quota(4, group="Inf")
    ids = [stopped(aws, "inf1.xlarge").id for _ in range(2)]
    assert refusal(aws.launcher.start_instances, InstanceIds=ids) == "VcpuLimitExceeded"
    aws.launcher.start_instances(InstanceIds=ids[1:])
    assert aws.launch(aws.fleet(("inf1.xlarge", A))) == (None, ["VcpuLimitExceeded"])

    quotas = aws.client("service-quotas", "launcher", "launcher-secret")
    pages = list(quotas.get_paginator("list_service_quotas").paginate(ServiceCode="ec2"))
    values = {each["QuotaCode"]: each["Value"] for page in pages for each in page["Quotas"]}
    assert (len(pages), values["L-1945791B"], values["L-1216C47A"]) == (3, 4, 100_000)
    unsigned = aws.client("service-quotas", "launcher").list_service_quotas
    assert refusal(unsigned, ServiceCode="ec2") == "SignatureDoesNotMatch"


def test_a_savings_plan_has_rates_that_need_filtering(aws):
    plans = aws.client("savingsplans", "launcher", "launcher-secret")
    compute = aws.control.add_savings_plan("Compute", 1.5, discount=0.25)
    family = aws.control.add_savings_plan("EC2Instance", 1, family="c6a", state="retired")
    (active,) = plans.describe_savings_plans(states=["active"])["savingsPlans"]
    assert (active["savingsPlanId"], active["commitment"]) == (compute, "1.50000000")
    token = plans.describe_savings_plans(maxResults=1)["nextToken"]
    assert plans.describe_savings_plans(nextToken=token)["savingsPlans"][0]["region"] == "us-east-1"

    def rates(plan, **wanted):
        filters = [{"name": name, "values": [value]} for name, value in wanted.items()]
        found = plans.describe_savings_plan_rates(savingsPlanId=plan, filters=filters)
        return {each["usageType"]: float(each["rate"]) for each in found["searchResults"]}

    linux = {"region": "us-east-1", "productDescription": "Linux/UNIX", "tenancy": "shared"}
    found = rates(compute, instanceType="c6a.large", **linux)
    price = aws.launch(aws.fleet(("c6a.large", A)))[0].price_per_hour
    assert found.keys() == {"BoxUsage:c6a.large", "UnusedBox:c6a.large"}
    assert found["BoxUsage:c6a.large"] == pytest.approx(0.75 * price)
    assert rates(compute, productType="Fargate") and not rates(family, instanceType="m5.large")
    assert refusal(rates, plan=compute, instanceFamily="c6a") == "ValidationException"
    denied = aws.client("savingsplans", "no-bill", "no-bill-secret").describe_savings_plans
    assert refusal(denied) == "AccessDeniedException"
    aws.control.reset()
    assert plans.describe_savings_plans()["savingsPlans"] == []


def test_reserved_instances_are_regional_or_zonal(aws):
    aws.control.add_reserved_instances("c6a.large", 2)
    aws.control.add_reserved_instances("m5.large", zone=A, product="Windows")
    aws.control.add_reserved_instances("m5.large", state="retired")
    reply = aws.launcher.describe_reserved_instances(
        Filters=[{"Name": "state", "Values": ["active"]}]
    )
    found = [(each["Scope"], each.get("AvailabilityZone")) for each in reply["ReservedInstances"]]
    assert found == [("Region", None), ("Availability Zone", A)]
    aws.control.reset()
    assert aws.launcher.describe_reserved_instances()["ReservedInstances"] == []
