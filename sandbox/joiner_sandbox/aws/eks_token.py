"""Checks an EKS bearer token as aws-iam-authenticator and STS would between them."""

from __future__ import annotations

import base64
import hmac
import re
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from .config import Principal

_ALLOWED = {"Action", "Version"} | {
    f"X-Amz-{name}"
    for name in (
        "Algorithm",
        "Credential",
        "Date",
        "Expires",
        "Security-Token",
        "Signature",
        "SignedHeaders",
    )
}
_LIFETIME_SECONDS = 900


def verify(token: str, cluster: str, principals: dict[str, Principal], now: float) -> Principal:
    """The principal that signed it. Raises ValueError with the cause."""
    encoded = re.fullmatch(r"k8s-aws-v1\.([A-Za-z0-9_-]+)", token)
    if not encoded or len(token) > 4096:
        raise ValueError("a token is k8s-aws-v1. and unpadded URL-safe base64, 4096 bytes at most")
    url = urlsplit(base64.urlsafe_b64decode(encoded[1] + "==").decode())
    host = re.fullmatch(r"sts(?:\.([a-z0-9-]+))?\.amazonaws\.com", url.netloc)
    if url.scheme != "https" or not host or url.path != "/":
        raise ValueError(f"{url.scheme}://{url.netloc}{url.path} is not the address of STS")
    pairs = parse_qsl(url.query, keep_blank_values=True)
    query = dict(pairs)
    if len(query) < len(pairs) or not query.keys() <= _ALLOWED:
        raise ValueError("the URL has a repeated or unexpected parameter")
    if query.get("Action") != "GetCallerIdentity":
        raise ValueError("the action is not GetCallerIdentity")
    if query.get("X-Amz-SignedHeaders") != "host;x-k8s-aws-id":
        raise ValueError("the signed headers are not host and x-k8s-aws-id")
    if not 0 <= int(query.get("X-Amz-Expires", -1)) <= _LIFETIME_SECONDS:
        raise ValueError("X-Amz-Expires is not from 0 to 900")
    date = query.get("X-Amz-Date", "")
    signed_at = datetime.strptime(date, "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC).timestamp()
    if abs(now - signed_at) > _LIFETIME_SECONDS:
        raise ValueError("the token has expired")
    principal = principals.get(query.get("X-Amz-Credential", "").partition("/")[0])
    if principal is None:
        raise ValueError("the access key is unknown")

    signature = query.pop("X-Amz-Signature", "")
    request = AWSRequest("GET", f"https://{url.netloc}/", {"x-k8s-aws-id": cluster}, params=query)
    request.context["timestamp"] = date
    credentials = Credentials(principal.access_key, principal.secret_key)
    signer = SigV4Auth(credentials, "sts", host[1] or "us-east-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    if not hmac.compare_digest(signer.signature(text, request).encode(), signature.encode()):
        raise ValueError(f"the signature is not this key's, for the cluster {cluster}")
    return principal
