"""Downloading and installing the model."""

import hashlib
import shutil
from pathlib import Path

import httpx2
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url

from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.files import locked
from claude_mem_hooks.search.embedding.build import build_model
from claude_mem_hooks.search.embedding.files import is_intact
from claude_mem_hooks.search.embedding.model import REPOSITORY, REVISION, model_folder

WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"
# Whichever mirror serves them, MODEL_ID stands for these bytes.
SHA256 = {
    WEIGHTS: "f3ea88b230492811046145513710e76b4cc8c2ad49e8708da0e7247e548903be",
    TOKENIZER: "4f2842d568e2724370aec203652a42ac783c7937f8347a1a2cc7506d71f1582f",
}
PROBE_SECONDS = 5


def install_model(models: Path) -> None:
    """Download and build the model, unless an undamaged one is there."""
    folder = model_folder(models)
    if is_intact(folder):
        return
    try:
        models.mkdir(parents=True, exist_ok=True)
        with locked(models / "install.lock"):
            if not is_intact(folder):
                _install(folder, workspace=models / "installing")
    except OSError as error:
        raise CmhError(f"Cannot install the embedding model in {models}: {error}") from error


def _install(folder: Path, workspace: Path) -> None:
    built = workspace / "built"
    _remove(workspace)  # left by an install that was killed
    try:
        build_model(_download(WEIGHTS, workspace), _download(TOKENIZER, workspace), built)
        _remove(folder)
        built.rename(folder)
    finally:
        _remove(workspace)


def _download(name: str, workspace: Path) -> Path:
    try:
        # The download itself would retry for minutes, then hide the cause.
        url = hf_hub_url(REPOSITORY, name, revision=REVISION)
        get_hf_file_metadata(url, token=False, timeout=PROBE_SECONDS)
        hf_hub_download(
            REPOSITORY,
            name,
            revision=REVISION,
            local_dir=workspace,
            cache_dir=workspace,
            token=False,
        )
    except (OSError, ValueError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise _download_error(" ".join(str(error).split()) or type(error).__name__) from error
    path = workspace / name
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != SHA256[name]:
            raise _download_error(f"{name} has the wrong checksum")
    return path


def _download_error(cause: str) -> CmhError:
    return CmhError(
        f"Cannot download the embedding model from {constants.ENDPOINT}: {cause.rstrip('.')}. "
        "To use a mirror, set HF_ENDPOINT."
    )


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
