"""Where a tracker is, and the certificates that it, its workers and its clients all hold."""

from __future__ import annotations

import datetime
import fcntl
import ipaddress
import os
import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed.security import Security

from oneflow_iree.support.errors import DeviceError, Error
from oneflow_iree.support.files import atomic_folder

LOOPBACK, USUAL_PORT = "127.0.0.1", 8786
ADDRESS_VARIABLE, CERTIFICATES_VARIABLE = "ONEFLOW_IREE_TRACKER", "ONEFLOW_IREE_CERTIFICATES"

_AUTHORITY, _CERTIFICATE, _KEY = "authority.pem", "certificate.pem", "key.pem"
_ROLES = ("scheduler", "worker", "client")
_DAYS_OF_OWN = 36500
"""Nobody asked for them, so nobody would know to renew them."""


def own_certificates() -> Path:
    """The folder that a tracker on loopback makes for its owner."""
    return platformdirs.user_config_path("oneflow-iree").absolute() / "tracker-certificates"


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    certificates: Path

    @classmethod
    def of(cls, text: str | None, certificates: str | Path | None) -> Address:
        """`text` is `HOST[:PORT]`. What is not given comes from the environment."""
        text = text or os.environ.get(ADDRESS_VARIABLE) or LOOPBACK
        folder = certificates or os.environ.get(CERTIFICATES_VARIABLE)
        try:
            parts = urlsplit(text if "://" in text else f"//{text}")
            is_plain = parts.scheme in ("", "tcp", "tls") and not (parts.path or parts.username)
            if not (parts.hostname and is_plain):
                raise ValueError
            port = USUAL_PORT if parts.port is None else parts.port
        except ValueError:
            raise DeviceError(f"'{text}' is not a tracker's address, such as lab:8786") from None
        address = cls(parts.hostname, port, Path(folder or own_certificates()).absolute())
        if not (folder or address.is_loopback):
            raise DeviceError(
                f"{text} needs mutual TLS with certificates that its machines share: "
                "make a folder with `oneflow-iree tracker certificates FOLDER`, and name it with "
                f"--certificates or {CERTIFICATES_VARIABLE}"
            )
        return address

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"tls://{host}:{self.port}"


def security_of(folder: Path) -> Security:
    if folder == own_certificates():
        _check_own(folder)
    authority, certificate, key = (str(folder / x) for x in (_AUTHORITY, _CERTIFICATE, _KEY))
    try:
        ssl.create_default_context(cafile=authority).load_cert_chain(certificate, key)
    except OSError as error:
        raise DeviceError(
            f"{folder} does not hold a usable {_AUTHORITY}, {_CERTIFICATE} and {_KEY}: "
            f"{error.strerror or error}"
        ) from None
    files = {f"tls_{role}_cert": certificate for role in _ROLES}
    files |= {f"tls_{role}_key": key for role in _ROLES}
    return Security(require_encryption=True, tls_ca_file=authority, **files)


def ensure_own_certificates() -> None:
    folder = own_certificates()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        parent = os.open(folder.parent, os.O_RDONLY)
    except OSError as error:
        raise Error(
            f"cannot keep the tracker's certificates in {folder}: {error.strerror}; make some with "
            "`oneflow-iree tracker certificates FOLDER`, and name it with --certificates"
        ) from None
    try:
        with suppress(OSError):  # Some network disks have no locks.
            fcntl.flock(parent, fcntl.LOCK_EX)  # Two trackers may start at once.
        if not (folder.is_dir() and any(folder.iterdir())):
            make_certificates(folder, _DAYS_OF_OWN)
    finally:
        os.close(parent)


def _check_own(folder: Path) -> None:
    try:
        facts = [path.stat() for path in (folder, folder / _KEY)]
    except OSError as error:
        raise DeviceError(
            f"you have no tracker's certificates in {folder} ({error.strerror}); for another "
            f"user's tracker, name a copy of theirs with --certificates or {CERTIFICATES_VARIABLE}"
        ) from None
    if any(x.st_uid != os.geteuid() or x.st_mode & 0o077 for x in facts):
        raise DeviceError(
            f"{folder} is not yours alone, and whoever reads it can run code on your tracker; "
            "remove it, and the next tracker makes a new one"
        )


def make_certificates(folder: Path, days: int) -> None:
    """The authority's own key is not kept, so it can never sign another certificate."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise Error(f"{folder} exists already, and whoever holds its certificates would be cut off")
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    pem = serialization.Encoding.PEM
    contents = {
        _AUTHORITY: _certificate(authority_key, authority_key, days).public_bytes(pem),
        _CERTIFICATE: _certificate(key, authority_key, days).public_bytes(pem),
        _KEY: key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ),
    }
    with atomic_folder(folder, mode=0o700) as staging:
        for name, content in contents.items():
            (staging / name).touch(mode=0o600)
            (staging / name).write_bytes(content)


def _certificate(
    key: ec.EllipticCurvePrivateKey, signer: ec.EllipticCurvePrivateKey, days: int
) -> x509.Certificate:
    def name(text: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"oneflow-iree {text}")])

    is_authority, now = key is signer, datetime.datetime.now(datetime.timezone.utc)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        **dict.fromkeys(("content_commitment", "key_encipherment", "data_encipherment"), False),
        **dict.fromkeys(("key_agreement", "crl_sign", "encipher_only", "decipher_only"), False),
    )
    return (
        x509.CertificateBuilder(
            issuer_name=name("authority"),
            subject_name=name("authority" if is_authority else "member"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(days=1),  # A board's clock may be behind.
            not_valid_after=now + datetime.timedelta(days=days),
        )
        .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
        .sign(signer, hashes.SHA256())
    )
