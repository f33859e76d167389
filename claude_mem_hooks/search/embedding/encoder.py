"""Running the installed model."""

from pathlib import Path

import onnxruntime
from tokenizers import Tokenizer, Truncation

from claude_mem_hooks import system
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search import embedding
from claude_mem_hooks.search.embedding import Floats, TokenTable, is_intact

# Far above any real text's average, so that a huge text can be cut before it is tokenized.
CHARACTERS_PER_TOKEN = 16
FRAME_TOKENS = 2  # one opens every text, one closes it


class Model:
    """Turns text into a unit vector. Threads may share one."""

    def __init__(self, models: Path) -> None:
        folder = embedding.model_folder(models)
        if not is_intact(folder):
            raise CmhError(
                f"The embedding model in {folder} is missing or damaged. Run `cmh install`."
            )
        self._tokenizer = Tokenizer.from_file(folder / embedding.TOKENIZER_FILE).compile()
        self._table = TokenTable(folder / embedding.TOKEN_TABLE_FILE)
        self._session = _open_session(folder / embedding.GRAPH_FILE)
        self.encode("The first run is the slowest.")
        system.return_freed_memory()

    def encode(self, text: str, max_tokens: int = 256) -> Floats:
        """The vector of the text's first `max_tokens` tokens, of which 512 count at most."""
        tokens = self._table.look_up(self._token_ids(text, max_tokens))
        (vectors,) = self._session.run(None, {embedding.GRAPH_INPUT: tokens[None]})
        vector: Floats = vectors[0, 0].copy()  # a view would pin the runtime's own buffer
        return vector

    def _token_ids(self, text: str, max_tokens: int) -> list[int]:
        limit = min(max(max_tokens, FRAME_TOKENS), embedding.MAX_TOKENS)
        start = text[: limit * CHARACTERS_PER_TOKEN]
        without_surrogates = start.encode(errors="replace").decode()
        return self._tokenizer.encode(without_surrogates, truncation=Truncation(limit)).ids


def _open_session(graph: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # On a short prompt, waking a second thread costs more than it saves.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every length of text
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
