"""A repository on the Hugging Face hub, through its standard client and cache."""

import contextlib
import logging
import posixpath
from collections.abc import Iterator
from pathlib import Path

import httpx2
import huggingface_hub as hub
from huggingface_hub import constants, errors
from huggingface_hub.utils import logging as hub_logging
from huggingface_hub.utils.tqdm import disable_progress_bars

from tandem_model.errors import ModelError, PrepareError
from tandem_model.progress import ProgressBar

_TOKEN_HINT = "set HF_TOKEN (in a cluster, model.tokenSecretName) to a token that may read it"


def _limit_waits(request: httpx2.Request) -> None:
    """The client makes its API calls with no timeout."""
    limits = request.extensions.get("timeout", {})
    request.extensions["timeout"] = {
        phase: limits.get(phase) or constants.HF_HUB_DOWNLOAD_TIMEOUT
        for phase in ("connect", "read", "write", "pool")
    }


class HubSource:
    """One commit of a repository. When the hub cannot be reached, the commit last seen."""

    def __init__(self, repository: str, revision: str, cache: Path | None) -> None:
        self._repository = repository
        self._revision = revision or constants.DEFAULT_REVISION
        self._cache = cache
        # Not on the logger itself: the client resets that when it imports its logging module.
        hub_logging.set_verbosity(logging.ERROR)
        disable_progress_bars()
        with self._explained():
            hub.get_session().event_hooks["request"].append(_limit_waits)
            resolved = hub.resolve_revision(repository, revision=self._revision, cache_dir=cache)
            self._commit = resolved.resolved
            self._files = self._list_files()

    def label(self, name: str) -> str:
        return f"hf://{self._repository}/{name}".removesuffix("/")

    def is_file(self, name: str) -> bool:
        return name in self._files

    def files_in(self, folder: str) -> list[str] | None:
        if folder and not any(name.startswith(f"{folder}/") for name in self._files):
            return None
        return sorted(
            name for parent, name in map(posixpath.split, self._files) if parent == folder
        )

    def fetch(self, name: str) -> Path:
        with self._explained():
            return Path(
                hub.hf_hub_download(
                    self._repository,
                    name,
                    revision=self._commit,
                    cache_dir=self._cache,
                    tqdm_class=ProgressBar,
                )
            )

    def version(self, folder: str) -> str:
        return f"{self.label(folder)}@{self._commit}"

    def _list_files(self) -> set[str]:
        def cached_listing() -> set[str]:
            tree = hub.get_cached_repo_tree(
                self._repository, revision=self._commit, cache_dir=self._cache
            )
            return {file.path for file in tree}

        with contextlib.suppress(errors.CachedRepoTreeNotFoundError):
            return cached_listing()
        # With no file to match, this stores the listing alone.
        hub.snapshot_download(
            self._repository, revision=self._commit, cache_dir=self._cache, allow_patterns=[]
        )
        return cached_listing()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        name = self.label("")
        try:
            yield
        except errors.HFValidationError as error:
            raise ModelError(f"{name} is not of the form hf://org/name: {error}") from error
        except errors.GatedRepoError as error:
            raise ModelError(f"{name} is gated: accept its terms, and {_TOKEN_HINT}") from error
        except errors.RevisionNotFoundError as error:
            raise ModelError(f"{name} has no revision {self._revision!r}") from error
        except errors.RepositoryNotFoundError as error:
            raise ModelError(f"{name} does not exist; if it is private, {_TOKEN_HINT}") from error
        except errors.HfHubHTTPError as error:
            status = error.response.status_code
            if status in (401, 403):
                raise ModelError(
                    f"the hub refused {name} (HTTP {status}): {_TOKEN_HINT}"
                ) from error
            if status == 404:
                raise ModelError(f"the hub has no {error.response.url.path}") from error
            raise PrepareError(f"the hub answered HTTP {status} for {name}; try again") from error
        except (
            errors.CachedRepoTreeNotFoundError,
            errors.LocalEntryNotFoundError,
            errors.OfflineModeIsEnabled,
            errors.RevisionResolutionError,
            httpx2.HTTPError,
        ) as error:
            raise PrepareError(
                f"{name} is not in the cache, and {constants.ENDPOINT} cannot be reached: "
                f"{error.__cause__ or error}"
            ) from error
        except (OSError, RuntimeError) as error:  # the second is how the transfer library fails
            raise PrepareError(f"cannot download {name}: {error}") from error
