"""Whose key and endpoint a session used. The disk holds only a salted fingerprint of them."""

import hashlib
import json
import os
from collections.abc import Mapping

from claude_mem_hooks.db.database import Database

KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
EXTRA_AUTHORITIES = "NODE_EXTRA_CA_CERTS"
_IDENTIFYING = (*KEYS, "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CONFIG_DIR")
_ALSO_NEEDED = ("PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", EXTRA_AUTHORITIES, "CMH_CLIENT")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


def fingerprint(db: Database, environment: Mapping[str, str]) -> str:
    values = json.dumps([environment.get(name, "") for name in _IDENTIFYING])
    return hashlib.blake2b(values.encode(), key=db.get("salt"), digest_size=12).hexdigest()


def needed_from(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that a model call needs."""
    needed = {
        name: value
        for name, value in environment.items()
        if value and (name in _IDENTIFYING or name in _ALSO_NEEDED or name.lower() in _PROXIES)
    }
    if EXTRA_AUTHORITIES in needed:  # the call is not made from the folder where the client began
        began = environment.get("CLAUDE_PROJECT_DIR", os.getcwd())
        needed[EXTRA_AUTHORITIES] = os.path.join(began, needed[EXTRA_AUTHORITIES])
    return needed
