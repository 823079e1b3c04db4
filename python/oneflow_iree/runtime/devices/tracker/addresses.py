"""Where a tracker is, and the certificates with which to reach it."""

from __future__ import annotations

import ipaddress
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from oneflow_iree.support.errors import DeviceError

LOOPBACK, USUAL_PORT = "127.0.0.1", 8786
ADDRESS_VARIABLE, CERTIFICATES_VARIABLE = "ONEFLOW_IREE_TRACKER", "ONEFLOW_IREE_CERTIFICATES"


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
