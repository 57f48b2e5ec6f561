"""`make faults`: what only the real SDK, API server and processes can show.

The simulator injects faults at random, at every call. Each trial here has one, at a chosen write.
"""

import pytest
from stored import abridge_catalog

from faults import sabotage
from faults.conditions import lagging_ec2_and_kill, late_protected_pod, stalled_planner
from faults.flows import (
    Consolidation,
    Drift,
    Expiry,
    GarbageCollection,
    Interruption,
    Provisioning,
    Repair,
    Termination,
)
from faults.strikes import (
    expire_watches,
    freeze,
    kill_after,
    kill_before,
    lose_reply,
    restart_api,
    throttle_ec2,
)
from faults.traps import Write
from faults.trial import OPTIONS, Trial, run
from joiner_sandbox.sandbox import Sandbox

pytestmark = pytest.mark.slow

CLAIM = Write("provisioner", "POST nodeclaims")
LAUNCH = Write("provisioner", "CreateFleet")
WARNING = Write("interruption", "PATCH nodes labels,taints")
REPLACEMENT = Write("disruption", "POST nodeclaims")
TAINT = Write("disruption", "PATCH nodes taints")
EVICTION = Write("termination", "POST pods/eviction")
TERMINATION = Write("termination", "TerminateInstances")
COLLECTION = Write("housekeeping", "TerminateInstances")

TRIALS = {
    "sdk_launch_reply_lost": Trial(Provisioning, lose_reply, LAUNCH),
    "sdk_termination_reply_lost": Trial(Termination, lose_reply, TERMINATION),
    "sdk_launch_throttled": Trial(Provisioning, throttle_ec2, CLAIM),
    "sdk_termination_throttled": Trial(Termination, throttle_ec2, TERMINATION),
    "api_claim_reply_lost": Trial(Provisioning, lose_reply, CLAIM),
    "api_restart_in_launch": Trial(Provisioning, restart_api, CLAIM),
    "api_restart_in_move": Trial(Drift, restart_api, TAINT),
    "api_watches_expired": Trial(Provisioning, expire_watches, LAUNCH),
    "api_planner_stalled": Trial(Provisioning, condition=stalled_planner),
    "api_protected_pod_lands": Trial(Consolidation, condition=late_protected_pod),
    "frozen_in_provisioning": Trial(Provisioning, freeze, CLAIM),
    "frozen_in_drift": Trial(Drift, freeze, TAINT),
    "killed_in_provisioning": Trial(Provisioning, condition=lagging_ec2_and_kill),
    "killed_in_interruption": Trial(Interruption, kill_after, WARNING),
    "killed_in_termination": Trial(Termination, kill_after, EVICTION),
    "killed_in_consolidation": Trial(Consolidation, kill_after, TAINT),
    "killed_in_expiry": Trial(Expiry, kill_before, TAINT),
    "killed_in_repair": Trial(Repair, kill_after, REPLACEMENT),
    "killed_in_garbage_collection": Trial(GarbageCollection, kill_before, COLLECTION),
}
# Each with words from the breach that it must cause.
SABOTAGED = {
    "no_client_token": (
        Trial(Provisioning, lose_reply, LAUNCH, sabotage=sabotage.no_client_token),
        "has had 2 instances",
    ),
    "no_lease": (
        Trial(Provisioning, sabotage.second_planner, CLAIM, sabotage=sabotage.no_lease),
        "past its limit",
    ),
    "no_second_read": (
        Trial(Consolidation, condition=late_protected_pod, sabotage=sabotage.no_second_read),
        "under the protected pod",
    ),
}


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("faults"), OPTIONS) as sandbox:
        abridge_catalog(sandbox)
        yield sandbox


@pytest.mark.parametrize("name", TRIALS)
def test_every_invariant_holds(sandbox, name):
    outcome = run(sandbox, TRIALS[name])
    assert outcome.breaches == []
    assert outcome.was_injected


@pytest.mark.parametrize("name", SABOTAGED)
def test_a_missing_safeguard_is_caught(sandbox, name):
    trial, words = SABOTAGED[name]
    breaches = run(sandbox, trial).breaches
    assert any(words in each for each in breaches), breaches
