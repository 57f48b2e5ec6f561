"""The fixtures hold what the last release really wrote. `make upgrade-fixtures` captures them."""

import json

import pytest

from upgrade.capture import FIXTURES
from upgrade.replay import Replay
from upgrade.stages import finish


@pytest.mark.parametrize(
    ("stage", "marks"),
    [
        ("launch", ["joiner/launch", "joiner/held-until", '"unschedulable": true']),
        ("move", ['"joiner/move"', "karpenter.sh/disrupted"]),
        ("steered_move", ['"joiner/move"', "joiner/kept-free-until", "joiner/held-until"]),
        ("drain", ["deletionTimestamp", "karpenter.sh/disrupted", "spot_interrupted"]),
    ],
    ids=["launch", "move", "steered move", "drain"],
)
def test_what_the_last_release_began_is_carried_on(cluster, stage, marks):
    text = (FIXTURES / f"{stage}.json").read_text()
    assert [each for each in marks if each not in text] == []
    replay = Replay(cluster.sandbox, json.loads(text))

    def deploy():
        cluster.sandbox.redeploy()
        replay.send_messages()

    finish(cluster, replay.run(), deploy)
