"""A model's files, from a local folder or a Hugging Face repo alike."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oneflow_iree import progress
from oneflow_iree.errors import Error
from oneflow_iree.files import read_bytes

HUB_PREFIX = "hf:"
_REPO_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


@dataclass(frozen=True)
class Repository:
    name: str
    is_local: bool

    @classmethod
    def named(cls, source: str) -> Repository:
        """A folder if there is one. The hub never hears of what can only be a path."""
        name = source.removeprefix(HUB_PREFIX)
        # A shell leaves the ~ of hf:~/model alone.
        path = Path.home() / name[2:] if name.startswith("~/") else Path(name)
        if name and path.is_dir():
            return cls(str(path), is_local=True)
        if not _REPO_NAME.fullmatch(name) or path.exists():
            raise Error(f"'{name}' is neither a folder nor the name of a Hugging Face repo")
        return cls(name, is_local=False)

    def file(self, name: str) -> Path:
        if self.is_local:
            path = Path(self.name, name)
            if not path.is_file():
                raise Error(f"'{self.name}' has no {name}")
            return path
        from huggingface_hub import hf_hub_download

        try:
            with progress.step(f"Fetching {name} of {self.name}"):
                return Path(hf_hub_download(self.name, name))
        except Exception as error:  # The client lets its HTTP library's errors through.
            reason = str(error).strip().partition("\n")[0]
            raise Error(
                f"'{self.name}' is not a local path, and Hugging Face did not give its {name}: "
                f"{reason}"
            ) from error

    def read_json(self, name: str) -> dict[str, Any]:
        return read_json(self.file(name))


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise Error(f"'{path}' is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise Error(f"'{path}' does not hold a JSON object")
    return content
