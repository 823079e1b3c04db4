"""A model's files, from a local folder or a Hugging Face repo alike."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any

from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error

HUB_PREFIX = "hf:"
CONFIG_FILE = "config.json"
MASKED_LM = "masked-lm"
HEAD_KEY = "oneflow_iree_head"
"""Where `Repository.config` has the head that its name asks for."""
_ADAPTER_FILE = "adapter_config.json"
_REPO_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_REVISION = re.compile(r"(?!.*\.\.)(?=.{1,200}\Z)\w[\w.+@-]*(/\w[\w.+@-]*)*")
"""The client makes a path in its cache of it."""
_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


class AbsentFileError(Error):
    """The folder or repo lacks it. Without the hub, the local copy of a repo stands for it."""


@dataclass(frozen=True)
class Repository:
    name: str
    """A folder, `REPO` or `REPO@REVISION`, and then `:HEAD` if it has a head."""
    is_local: bool
    head: str | None = None

    @classmethod
    def named(cls, source: str) -> Repository:
        """A folder if there is one. The hub never hears of what can only be a path."""
        name = source.removeprefix(HUB_PREFIX)
        if _is_folder(name):
            return cls(str(_path(name)), is_local=True)
        if match := re.fullmatch(r"([^:].*):([\w-]+)", name):
            plain, head = cls.named(HUB_PREFIX + match[1]), match[2]
            if head != MASKED_LM or plain.head:
                raise Error(f"'{name}' ends in ':{head}', but only one ':{MASKED_LM}' may follow")
            return cls(f"{plain.name}:{head}", plain.is_local, head)
        repo, at, revision = name.partition("@")
        if _is_folder(repo):
            raise Error(f"'{name}' does not exist, and the folder '{repo}' has no revisions")
        if not _REPO_NAME.fullmatch(repo) or os.path.exists(repo) or os.path.exists(name):
            raise Error(f"'{name}' is neither a folder nor the name of a Hugging Face repo")
        if at and not _REVISION.fullmatch(revision):
            raise Error(
                f"'{revision}' is not a revision: put a branch, a tag or a commit after '{repo}@'"
            )
        return cls(name, is_local=False)

    @property
    def location(self) -> str:
        """The folder, or the repo without its revision."""
        return self._headless if self.is_local else self._headless.partition("@")[0]

    @property
    def revision(self) -> str | None:
        return None if self.is_local else self._headless.partition("@")[2] or None

    @property
    def _headless(self) -> str:
        return self.name.removesuffix(f":{self.head}") if self.head else self.name

    def file(self, name: str) -> Path:
        if self.is_local:
            path = Path(self.location, name)
            if not os.path.isfile(path):
                raise AbsentFileError(f"'{self.name}' has no {name}")
            return path
        from huggingface_hub import hf_hub_download

        try:
            with progress.step(f"Fetching {name} of {self.name}"):
                return Path(hf_hub_download(self.location, name, revision=self.revision))
        except Exception as error:  # The client lets its HTTP library's errors through.
            kind, reason = _explained(error, self.revision)
            raise kind(
                f"'{self.name}' is not a local path, and Hugging Face did not give its {name}: "
                f"{reason}"
            ) from error

    @cached_property
    def config(self) -> dict[str, Any]:
        """Its config.json, unless transformers would build the model from other files."""
        try:
            path = self.file(CONFIG_FILE)
        except AbsentFileError:
            self._refuse_adapter()
            raise
        self._refuse_adapter()
        config = read_json(path)
        if config.get("configuration_files") not in (None, [], [CONFIG_FILE]):
            raise Error(
                f"the config of '{self.name}' has configuration_files, of which transformers reads "
                f"the one for its own version; save the one to use as {CONFIG_FILE} in a folder "
                "with the weights, without that key"
            )
        return config | {HEAD_KEY: self.head} if self.head else config

    def _refuse_adapter(self) -> None:
        if not self.is_local:
            from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache

            # For the commit of the config just fetched. Without a network, asking takes long.
            cached = try_to_load_from_cache(self.location, _ADAPTER_FILE, revision=self.revision)
            if cached is _CACHED_NO_EXIST:
                return
        try:
            self.file(_ADAPTER_FILE)
        except AbsentFileError:
            return
        raise Error(
            f"'{self.name}' has an {_ADAPTER_FILE}, and adapters such as LoRA are not applied; "
            "merge it with peft's merge_and_unload(), and save that model to a new folder"
        )


def read_json(path: Path) -> dict[str, Any]:
    # The bench's PyTorch engines import this module, in an environment without platformdirs.
    from oneflow_iree.support.files import read_bytes

    try:
        content = json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise Error(f"'{path}' is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise Error(f"'{path}' does not hold a JSON object")
    return content


def _path(name: str) -> Path:
    """A shell leaves the ~ of hf:~/model alone."""
    return Path.home() / name[2:] if name.startswith("~/") else Path(name)


def _is_folder(name: str) -> bool:
    return bool(name) and os.path.isdir(_path(name))


def _explained(error: BaseException, revision: str | None) -> tuple[type[Error], str]:
    """The client blames the connection for most answers, and keeps the real one as the cause."""
    from huggingface_hub import constants

    is_uncached = isinstance(error, FileNotFoundError)
    if is_uncached and constants.HF_HUB_OFFLINE:
        return AbsentFileError, "it has not been downloaded, and HF_HUB_OFFLINE is set"
    cause = error.__cause__ if is_uncached and error.__cause__ else error
    detail = str(cause).strip().partition("\n")[0]
    if (response := getattr(cause, "response", None)) is not None:
        return _explained_answer(response.status_code, response.headers, revision)
    if is_uncached:
        return AbsentFileError, f"it has not been downloaded, and the hub is out of reach: {detail}"
    return Error, detail


def _explained_answer(status: int, headers: Any, revision: str | None) -> tuple[type[Error], str]:
    code, message = headers.get("X-Error-Code"), headers.get("X-Error-Message", "")
    if code == "GatedRepo":
        return Error, f"the repo is gated; ask for access on its page, then {_LOG_IN}"
    if code == "RevisionNotFound":
        return Error, f"the repo has no branch, tag or commit '{revision or 'main'}'"
    if code == "EntryNotFound":
        return AbsentFileError, "the repo has no such file"
    if message.startswith("Invalid credentials"):
        return Error, f"it refused your token; {_LOG_IN} anew"
    answer = f"HTTP {status}, {message!r}" if message else f"HTTP {status}"
    if status not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
        return Error, f"the hub failed ({answer}); try again later"
    # A mirror gives no code, and the same answer for a file as for a repo.
    things, form = ("repo, revision", "OWNER/NAME@REVISION") if revision else ("repo", "OWNER/NAME")
    return AbsentFileError if code is None else Error, (
        f"it has no such {things} or file that you may read ({answer}); check the spelling of "
        f"{form}, and if the repo is private or gated, {_LOG_IN}"
    )
