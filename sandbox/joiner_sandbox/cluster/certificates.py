"""The cluster's certificate authority, serving certificate and signing key."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

Key = ec.EllipticCurvePrivateKey
SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=True,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


@dataclass(frozen=True)
class Certificates:
    authority: Path
    server: Path
    server_key: Path
    service_account_key: Path


def write_certificates(folder: Path) -> Certificates:
    files = Certificates(*(folder / name for name in ("ca.crt", "api.crt", "api.key", "sa.key")))
    authority_key, server_key, service_account_key = (
        ec.generate_private_key(ec.SECP256R1()) for _ in range(3)
    )
    authority = (
        _builder("sandbox-ca", authority_key, authority_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(SIGNS_CERTIFICATES, critical=True)
    )
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    server = (
        _builder("kube-apiserver", server_key, authority_key)
        .add_extension(loopback, critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    pem = serialization.Encoding.PEM
    for path, builder in ((files.authority, authority), (files.server, server)):
        path.write_bytes(builder.sign(authority_key, hashes.SHA256()).public_bytes(pem))
    form = serialization.PrivateFormat.TraditionalOpenSSL
    for path, key in (
        (files.server_key, server_key),
        (files.service_account_key, service_account_key),
    ):
        path.write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
    return files


def _builder(subject: str, key: Key, authority_key: Key) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]))
        .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "sandbox-ca")]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(issuer_id, critical=False)
    )
