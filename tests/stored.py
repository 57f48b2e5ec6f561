"""The catalog that Joiner keeps in the cluster."""

import base64
import gzip
import json

from joiner_sandbox.waiting import wait_for

CONFIG_MAP = ("configmaps", "joiner-catalog")
KEY = "v1.json.gz"
# Those that the tests name.
FAMILIES = ("c6a", "m5", "m5d", "m6a", "r6a")


def stored_catalog(sandbox):
    def read():
        stored = sandbox.kube.get(*CONFIG_MAP, "joiner")
        catalog = stored and json.loads(
            gzip.decompress(base64.b64decode(stored["binaryData"][KEY]))
        )
        return catalog and catalog["types"] and catalog

    return wait_for(read, "the catalog", timeout=120)


def store(sandbox, catalog):
    encoded = base64.b64encode(gzip.compress(json.dumps(catalog).encode())).decode()
    sandbox.kube.patch(*CONFIG_MAP, {"binaryData": {KEY: encoded}}, "joiner")


def abridge_catalog(sandbox, families=FAMILIES):
    """Returns the whole one, as housekeeping read it from AWS."""
    whole = stored_catalog(sandbox)
    store(sandbox, abridged(whole, families))
    return whole


def abridged(catalog, families=FAMILIES):
    """With a few families only, since a debug build is slow to read 1,400 types."""

    def is_kept(name):
        return name.partition(".")[0] in families

    by_type = {
        part: {name: value for name, value in catalog[part].items() if is_kept(name)}
        for part in ("offered", "onDemand", "spot")
    }
    types = [each for each in catalog["types"] if is_kept(each["name"])]
    return {**catalog, **by_type, "types": types}
