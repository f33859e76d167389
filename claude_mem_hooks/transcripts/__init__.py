"""Claude Code's JSONL as turns, and the session log."""
