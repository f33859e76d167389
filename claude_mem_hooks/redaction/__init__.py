"""Takes secrets and personal data out of text, before a log, a model or a card gets it."""

from claude_mem_hooks.redaction.custom import check_pattern
from claude_mem_hooks.redaction.engine import MARKER, Finding, find_secrets, redact, redact_together

__all__ = ["MARKER", "Finding", "check_pattern", "find_secrets", "redact", "redact_together"]
