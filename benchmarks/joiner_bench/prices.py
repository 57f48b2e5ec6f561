"""Seeded spot prices, since no public file has real ones."""

import csv
from pathlib import Path
from random import Random

from joiner_bench.workloads import Json


def write(
    path: Path, catalog: list[Json], random: Random, outliers: float = 0, on_demand: bool = True
) -> None:
    """In each zone spot costs 25% to 55% of on-demand, and a quarter of that in an outlier."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["instance_type", "zone", "capacity_type", "usd_per_hour"])
        for entry in catalog:
            for each in (it for it in entry["offerings"] if it["capacityType"] == "on-demand"):
                name, zone, price = entry["name"], each["zone"], each["pricePerHour"]
                share = random.uniform(0.25, 0.55) / (4 if random.random() < outliers else 1)
                writer.writerow([name, zone, "spot", price * share])
                if on_demand:
                    writer.writerow([name, zone, "on-demand", price])
