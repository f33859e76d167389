"""The per-user server behind the hooks."""
