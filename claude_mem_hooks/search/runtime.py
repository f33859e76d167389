"""How an index is embedded in a program that can wait. The daemon has its own."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from claude_mem_hooks import files
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search import vectors
from claude_mem_hooks.search.embedding.model import is_installed
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.space import Vector

if TYPE_CHECKING:
    from claude_mem_hooks.search.embedding.encoder import Encoder


class Runtime:
    def __init__(self) -> None:
        self.encoder: Encoder | None = None

    @property
    def is_loading(self) -> bool:
        return False

    def encoder_for(self, index: Index, patience: float = 0) -> "Encoder | None":
        """The model, or None to search by keywords alone. Here all vectors are waited for."""
        if encoder := self.load_encoder():
            vectors.fill(index, encoder)
        return encoder

    def embed_soon(self, text: str, tokens: int) -> "Callable[[], Vector] | None":
        """Start on a vector, where the model is loaded and other work can be done meanwhile."""
        return None

    def load_encoder(self) -> "Encoder | None":
        if self.encoder is None and is_installed(files.models_folder()):
            from claude_mem_hooks.search.embedding.encoder import Encoder

            with contextlib.suppress(CmhError):  # a damaged model: `cmh doctor` says so
                self.encoder = Encoder(files.models_folder())
        return self.encoder


class KeywordsOnly(Runtime):
    def load_encoder(self) -> None:
        return None


SHARED = Runtime()
