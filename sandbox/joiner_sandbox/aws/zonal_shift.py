"""Application Recovery Controller, with the cluster as its one managed resource."""

from __future__ import annotations

import time
from collections.abc import Sequence

from .config import ACCOUNT, REGION, ZONE_IDS
from .wire import AwsError, Document

_SHIFT_SECONDS = 3600


class ZonalShifts:
    def __init__(self, cluster_name: str, zones: Sequence[str]) -> None:
        self._zone_ids = [ZONE_IDS[zone] for zone in zones]
        self._arn = f"arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{cluster_name}"
        self._started: dict[str, float] = {}

    def shift_away_from(self, zones: list[str]) -> None:
        self._started = {ZONE_IDS[zone]: time.time() for zone in zones}

    def describe(self, parameters: Document) -> Document:
        if parameters["resourceIdentifier"] != self._arn:
            raise AwsError("ResourceNotFoundException", "That is not a managed resource.", 404)
        shifts = [
            {
                "appliedStatus": "APPLIED",
                "zonalShiftId": f"shift-{zone_id}",
                "resourceIdentifier": self._arn,
                "awayFrom": zone_id,
                "startTime": start,
                "expiryTime": start + _SHIFT_SECONDS,
                "comment": "",
            }
            for zone_id, start in self._started.items()
        ]
        weights = {each: float(each not in self._started) for each in self._zone_ids}
        return {"arn": self._arn, "appliedWeights": weights, "zonalShifts": shifts}
