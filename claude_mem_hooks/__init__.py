"""A memory for Claude Code: Markdown cards in your repo, recalled on every prompt."""
