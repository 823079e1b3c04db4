"""A worker's modules and weights, by their SHA-256. A file is there whole, or not at all."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from oneflow_iree.runtime.devices.ssh import DAYS_KEPT
from oneflow_iree.runtime.jobs import SharedFile
from oneflow_iree.support.errors import DeviceError
from oneflow_iree.support.files import atomic_write

_SECONDS_BETWEEN_CHUNKS = 600


@dataclass
class _Upload:
    """Its file has no name, so a client or a worker that vanishes leaves nothing."""

    file: IO[bytes]
    checksum: Any = field(default_factory=hashlib.sha256)
    last_chunk_time: float = field(default_factory=time.monotonic)


@dataclass
class Store:
    folder: Path
    _uploads: dict[str, _Upload] = field(default_factory=dict)

    def find(self, digest: str, size: int) -> SharedFile | None:
        try:
            os.utime(self.folder / digest)
            file = SharedFile(self.folder / digest, digest)
        except OSError:
            return None
        return file if file.size == size else None

    def receive(self, name: str, chunk: bytes, digest_at_end: str | None) -> None:
        """Adds to the upload `name`. The digest of the whole comes with the last chunk."""
        try:
            if name not in self._uploads:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                self._forget_the_stale()
                self._uploads[name] = _Upload(tempfile.TemporaryFile(dir=self.folder))  # noqa: SIM115
            upload = self._uploads.pop(name)
            upload.file.write(chunk)
            upload.checksum.update(chunk)
            upload.last_chunk_time = time.monotonic()
            if digest_at_end is None:
                self._uploads[name] = upload
            else:
                self._keep(upload, digest_at_end)
        except OSError as error:
            raise DeviceError(f"cannot write to {self.folder}: {error.strerror}") from error

    def _keep(self, upload: _Upload, digest: str) -> None:
        with upload.file:
            if upload.checksum.hexdigest() != digest:
                raise DeviceError("a file arrived damaged")
            upload.file.seek(0)
            with atomic_write(self.folder / digest) as file:
                shutil.copyfileobj(upload.file, file)

    def _forget_the_stale(self) -> None:
        for name, upload in list(self._uploads.items()):
            if time.monotonic() - upload.last_chunk_time > _SECONDS_BETWEEN_CHUNKS:
                self._uploads.pop(name, upload).file.close()
        for path in self.folder.iterdir():
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > DAYS_KEPT * 24 * 3600:
                    path.unlink()
