"""A session's account: all that decides where its prompts go and who pays for them.

Accounts are held in memory. The disk has only a salted fingerprint.
"""

import contextlib
import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
import psutil

from claude_mem_hooks.db import Database
from claude_mem_hooks.project import find_checkout
from claude_mem_hooks.workspace import Workspace

API_KEY, AUTH_TOKEN, BASE_URL = "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"
HANDED_OVER = "CMH_ACCOUNT"  # how the daemon gives a worker its account, as JSON
_LOGIN_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
# Stored fingerprints depend on these five and their order.
_BASIC = (API_KEY, AUTH_TOKEN, BASE_URL, "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CONFIG_DIR")

_PROVIDER_SWITCH = re.compile(r"CLAUDE_CODE_USE_(?!POWERSHELL|NATIVE|COWORK)\w+")
_OF_A_CLOUD = re.compile(
    r"(AWS|GOOGLE|GCLOUD|GCE|CLOUDSDK|CLOUD_ML|VERTEX|AZURE|IDENTITY|MSI|METADATA)_\w+"
    r"|ANTHROPIC_(BEDROCK|VERTEX|FOUNDRY|AWS|GOOGLE)_\w+|CLAUDE_CODE_SKIP_\w+_(AUTH|CHECK)"
)
_OF_A_LOGIN = re.compile(
    r"ANTHROPIC_(?!LOG$)\w+|CLAUDE_(SECURESTORAGE_)?CONFIG_DIR"
    r"|CLAUDE_CODE_(OAUTH_TOKEN|CUSTOM_OAUTH_URL|CLIENT_(CERT|KEY\w*))"
)
# These shape a call, but do not change who gets it.
_OF_THE_CALL = re.compile(
    r"ANTHROPIC_(\w*MODEL\w*|BETAS)|PATH|USER|LOGNAME|SSL_CERT_\w+|NODE_(EXTRA_CA_CERTS|TLS_\w+)"
    r"|CLAUDE_CODE_(\w*PROXY\w*|CERT_STORE|EXTRA_BODY|DISABLE_EXPERIMENTAL_BETAS)"
    r"|CLAUDE_CODE_ATTRIBUTION_HEADER|DISABLE_PROMPT_CACHING\w*|(?i:(https?|all|no)_proxy)"
)
_NAMES_A_FILE = re.compile(r"\w+_(CERTS?|CLIENT_KEY|FILE|CA_BUNDLE|APPLICATION_CREDENTIALS)")
_KEY_BY_DESCRIPTOR = "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR"
_LOGIN_TOKENS = (_LOGIN_TOKEN, f"{_LOGIN_TOKEN}_FILE_DESCRIPTOR")
# Not `awsAuthRefresh` and its like, which would open a browser out of the blue.
_HELPERS = ("apiKeyHelper", "awsCredentialExport", "proxyAuthHelper")
_CLAUDE = re.compile(r"/claude(?:\.exe|/versions/[^/]+)?$")
_LONGEST_VALUE = 10_000


class Launch(msgspec.Struct, frozen=True):
    """How a session's client was started."""

    program: str = ""
    arguments: Sequence[str] = ()
    environment: Mapping[str, str] = {}


class Account(msgspec.Struct, frozen=True):
    variables: dict[str, str] = {}
    helpers: dict[str, str] = {}  # the commands, in the client's settings, that print credentials
    model_overrides: dict[str, Any] = {}
    for_helpers: dict[str, str] = {}  # other variables, which those commands may need
    program: str = ""  # the client that ran the session
    missing: str = ""  # why it cannot be used, if we lack a part of it

    @property
    def cloud(self) -> str:
        """Such as "Bedrock"; empty for Anthropic's own API and for gateways."""
        names = (name.removeprefix("CLAUDE_CODE_USE_") for name in _switches(self.variables))
        return " and ".join(names).title()

    @property
    def gateway(self) -> str:
        """The host that is called in place of Anthropic's, if any."""
        url = self.variables.get(BASE_URL, "")
        try:
            host = urlsplit(url).hostname
        except ValueError:
            host = None
        return "" if not url or host == "api.anthropic.com" else host or BASE_URL

    @property
    def has_key(self) -> bool:
        return API_KEY in self.variables or AUTH_TOKEN in self.variables

    @property
    def is_login(self) -> bool:
        """Whether the client's own login pays, which is usually a plan."""
        return not (self.has_key or self.cloud or "apiKeyHelper" in self.helpers)


def fingerprint(db: Database, account: Account) -> str:
    values: list[object] = [account.variables.get(name, "") for name in _BASIC]
    rest = {n: v for n, v in identifying(account.variables).items() if n not in _BASIC}
    # Release 0.2.0 hashed only `_BASIC`, so without a key it could not tell a cloud from a plan.
    # The longer form keeps such a job from going to either.
    if rest or account.helpers or account.missing or not account.has_key:
        values += [rest, account.helpers, account.missing]
    data = json.dumps(values, sort_keys=True).encode()
    return hashlib.blake2b(data, key=db.get("salt"), digest_size=12).hexdigest()


def current(workspace: Workspace) -> Account | None:
    """This process's account. None in a worker if the daemon no longer had it."""
    if HANDED_OVER in os.environ:
        fields = json.loads(os.environ[HANDED_OVER])
        return None if fields is None else Account(**fields)
    return of_shell(workspace, os.environ)


def current_fingerprint(workspace: Workspace) -> str:
    account = current(workspace)
    return fingerprint(workspace.db, account) if account else ""


def hand_over(account: Account | None) -> dict[str, str]:
    """A worker's environment. In one variable, so that the session's do not affect the worker."""
    return {HANDED_OVER: json.dumps(account and msgspec.structs.asdict(account))}


def launch_of(environment: Mapping[str, str]) -> Launch:
    """How the client that gave a hook or a command this environment was started."""
    if pid := client_pid(environment):
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if _CLAUDE.search(process.exe()):
                return Launch(process.exe(), process.cmdline(), process.environ())
    return Launch()


def client_pid(environment: Mapping[str, str]) -> int:
    named = environment.get("CLAUDE_PID", "")
    return int(named) if named.isdecimal() and len(named) < 10 else 0


def of_session(workspace: Workspace, environment: Mapping[str, str], launch: Launch) -> Account:
    """From a hook's environment, to which the client has added the `env` of its settings."""
    root = workspace.checkout.root if workspace.checkout else Path.home()
    folder = environment.get("CLAUDE_PROJECT_DIR") or str(root)
    config = _client_settings(environment, Path(folder), launch.arguments)
    variables = dict(environment)
    if _LOGIN_TOKEN in config.env:  # the client strips it from a hook's environment
        variables[_LOGIN_TOKEN] = config.env[_LOGIN_TOKEN]
    is_attended = environment.get("CLAUDE_CODE_SESSION_ATTENDED") != "0"
    account = _assemble(workspace, variables, config, folder, may_decline=is_attended)
    return msgspec.structs.replace(
        account,
        for_helpers=_for_helpers(account, {**launch.environment, **config.env}),
        program=launch.program,
        missing=_withheld(account, variables, launch.environment),
    )


def of_shell(workspace: Workspace, environment: Mapping[str, str]) -> Account:
    """The account that `claude` would use, if it were started in the project from this shell."""
    if (launch := launch_of(environment)).program:  # a command that a session runs
        return of_session(workspace, environment, launch)
    folder = workspace.checkout.main if workspace.checkout else None
    config = _client_settings(environment, folder)
    if folder and not client_state(environment).trusts(folder):
        own = _client_settings(environment, None)
        if _provider_settings(config) != _provider_settings(own):
            reason = "this project's settings name a provider, and `claude` has not trusted them"
            return Account(missing=reason)
        config = own
    variables = {**environment, **config.env}
    account = _assemble(workspace, variables, config, str(folder or Path.home()), may_decline=True)
    return msgspec.structs.replace(account, for_helpers=_for_helpers(account, variables))


def _assemble(
    workspace: Workspace,
    environment: Mapping[str, str],
    config: "_ClientSettings",
    folder: str,
    *,
    may_decline: bool,
) -> Account:
    given = {name: value for name, value in environment.items() if value}
    variables = identifying(given) | {n: v for n, v in given.items() if _OF_THE_CALL.fullmatch(n)}
    for name in filter(_NAMES_A_FILE.fullmatch, variables):  # the call runs in another folder
        variables[name] = os.path.join(folder, variables[name])
    # A key that the user told the client not to use is meant for `api` alone.
    key = variables.get(API_KEY) if may_decline and workspace.settings.distiller != "api" else None
    if key and client_state(environment).has_declined(key):
        del variables[API_KEY]
    if model := config.texts.get("model"):
        variables.setdefault("ANTHROPIC_MODEL", model)
    helpers = {
        name: f"cd {shlex.quote(folder)}; {config.texts[name]}"
        for name in _HELPERS
        if config.texts.get(name)
    }
    return Account(variables, helpers, config.model_overrides)


def _switches(variables: Mapping[str, str]) -> list[str]:
    is_on = ("1", "true", "yes", "on")
    names = filter(_PROVIDER_SWITCH.fullmatch, variables)
    return sorted(name for name in names if variables[name].strip().lower() in is_on)


def identifying(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables that decide who gets a call. A cloud's count only if it is switched on."""
    switches = _switches(variables)

    def counts(name: str) -> bool:
        if _OF_THE_CALL.fullmatch(name):
            return False
        if _OF_A_CLOUD.fullmatch(name):
            return bool(switches)
        return name in switches or bool(_OF_A_LOGIN.fullmatch(name))

    return {name: value for name, value in variables.items() if counts(name)}


def _for_helpers(account: Account, environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in (environment if account.helpers else {}).items()
        if not name.startswith(("CLAUDE", "ANTHROPIC_", "CMH_")) and len(value) < _LONGEST_VALUE
    }


def _provider_settings(config: "_ClientSettings") -> object:
    """What a project's settings could use to send a key or a conversation somewhere else."""
    routing = {n: v for n, v in config.env.items() if n.lower().endswith("_proxy")}
    return identifying(config.env), routing, [config.texts.get(name) for name in _HELPERS]


def _withheld(account: Account, seen: Mapping[str, str], client: Mapping[str, str]) -> str:
    """Names a credential that hooks cannot see. Without it, another account would get the call."""
    if seen.get("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST") and account.is_login:
        return "the app that runs Claude Code keeps its credentials from hooks"
    needed = [*identifying(client), _KEY_BY_DESCRIPTOR, *_LOGIN_TOKENS]
    hidden = [name for name in needed if client.get(name) and name not in seen]
    hidden += [name for name in (_KEY_BY_DESCRIPTOR, _LOGIN_TOKENS[1]) if seen.get(name)]
    hidden = [name for name in hidden if account.is_login or name not in _LOGIN_TOKENS]
    return f"Claude Code keeps {hidden[0]} from hooks" if hidden else ""


# What Claude Code's own files say about its provider. They are only ever read.

_KEY_SUFFIX = 20  # as much of a key as the client remembers


@dataclass
class _ClientSettings:
    env: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)  # each setting whose value is a string
    model_overrides: dict[str, Any] = field(default_factory=dict)


class _Answers(msgspec.Struct):
    rejected: list[str] = []


class _Project(msgspec.Struct, rename="camel"):
    has_trust_dialog_accepted: bool = False


class ClientState(msgspec.Struct, rename="camel"):
    """`.claude.json`."""

    env: dict[str, Any] = {}
    custom_api_key_responses: _Answers = msgspec.field(default_factory=_Answers)
    projects: dict[str, _Project] = {}

    def trusts(self, folder: Path) -> bool:
        return self.projects.get(str(folder), _Project()).has_trust_dialog_accepted

    def has_declined(self, key: str) -> bool:
        return key.strip()[-_KEY_SUFFIX:] in self.custom_api_key_responses.rejected


def client_state(environment: Mapping[str, str]) -> ClientState:
    path = Path(environment.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    with contextlib.suppress(OSError, ValueError, msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(path.read_bytes(), type=ClientState)
    return ClientState()


def _client_settings(
    environment: Mapping[str, str], folder: Path | None, arguments: Sequence[str] = ()
) -> _ClientSettings:
    """The settings of a client that began in `folder`; for None, only the user's own."""
    config = _ClientSettings()
    for layer in _layers(environment, folder, arguments):
        config.env |= {name: _as_text(value) for name, value in _mapping(layer.get("env")).items()}
        config.texts |= {name: value for name, value in layer.items() if isinstance(value, str)}
        config.model_overrides |= _mapping(layer.get("modelOverrides"))
    return config


def _layers(
    environment: Mapping[str, str], folder: Path | None, arguments: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """The weakest first."""
    home = Path(environment.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    files = [("user", home / "settings.json")]
    if folder:
        checkout = find_checkout(folder)
        files.append(("project", folder / ".claude/settings.json"))
        tops = [checkout.main, folder] if checkout else [folder]
        files += [("local", top / ".claude/settings.local.json") for top in tops]
    sources = _option(arguments, "--setting-sources")
    yield from (_read(path) for source, path in files if sources is None or source in sources)
    if folder and (extra := _option(arguments, "--settings")):
        yield _parse(extra) if extra.lstrip().startswith("{") else _read(folder / extra)


def _option(arguments: Sequence[str], name: str) -> str | None:
    values = [after for before, after in pairwise(arguments) if before == name]
    values += [word.partition("=")[2] for word in arguments if word.startswith(f"{name}=")]
    return values[-1] if values else None


def _read(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError):
        if path.is_file():  # opening a pipe would block
            return _parse(path.read_bytes())
    return {}


def _parse(data: str | bytes) -> dict[str, Any]:
    """The client, too, ignores settings that are not JSON, and reads on past bad bytes."""
    if isinstance(data, bytes):
        data = data.decode(json.detect_encoding(data), "replace")
    with contextlib.suppress(ValueError, RecursionError):
        return _mapping(json.loads(data))
    return {}


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _as_text(value: object) -> str:
    return value.replace("\0", "") if isinstance(value, str) else json.dumps(value)
