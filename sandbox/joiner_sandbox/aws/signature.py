"""Checks a Signature Version 4."""

from __future__ import annotations

import hashlib
import hmac
import re
from urllib.parse import parse_qsl, quote, urlsplit

from .wire import AwsError, Request

_HEADER = re.compile(r"Credential=[^/]+/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)")


def check_signature(request: Request, secret_key: str) -> None:
    found = _HEADER.search(request.headers["authorization"])
    body = hashlib.sha256(request.body).hexdigest()
    stated = request.headers.get("x-amz-content-sha256", body)
    # Only S3 takes a body that is not signed.
    is_unsigned = request.service == "s3" and "UNSIGNED" in stated
    if not found or (stated != body and not is_unsigned):
        raise AwsError("SignatureDoesNotMatch", "The body is not the one that was signed.", 403)
    scope, names, signature = found.groups()
    url = urlsplit(request.url)
    pairs = parse_qsl(url.query, keep_blank_values=True)
    query = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in pairs)
    canonical = [
        request.method,
        url.path if request.service == "s3" else quote(url.path or "/"),
        "&".join(f"{name}={value}" for name, value in query),
        *(f"{name}:{' '.join(request.headers.get(name, '').split())}" for name in names.split(";")),
        "",
        names,
        stated,
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers.get("x-amz-date", ""), scope, digest])
    key = f"AWS4{secret_key}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    if key.hex() != signature:
        raise AwsError("SignatureDoesNotMatch", "The signature is not this key's.", 403)
