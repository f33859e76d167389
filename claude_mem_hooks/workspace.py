"""One user in one checkout: the settings, state and stores that everything else works on."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from claude_mem_hooks import config, files
from claude_mem_hooks.cards import writer
from claude_mem_hooks.cards.store import Store, StoreKind, stores_of
from claude_mem_hooks.db import Database, projects
from claude_mem_hooks.db.usage import UsageTable
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.project import Checkout


class Home:
    """A user's own folders. `user` names one of an application's users."""

    def __init__(self, user: str | None = None) -> None:
        if user is not None and not (isinstance(user, str) and user.strip()):
            raise CmhError("`user` must be a string that is not empty")
        self.storage_root = config.load().settings.storage_root
        data, state = files.storage_folders(self.storage_root)
        own = Path("users", files.digest(user)) if user is not None else Path()
        self.is_app_user = user is not None
        self.cards = data / own / "cards"
        self.state = files.private_folder(files.private_folder(state) / own)
        self.db = Database(self.state / "state.db")


class Workspace:
    def __init__(self, home: Home, checkout: Checkout | None) -> None:
        self.home, self.db, self.checkout = home, home.db, checkout
        self.project = projects.lookup(home.db, checkout)
        self._pinned: config.Loaded | None = None
        self._has_migrated = self._migrate_private_cards()

    def _migrate_private_cards(self) -> bool:
        """Until format 3, drafts lay in the state folder. They stay there if they cannot move."""
        old = f"{self.home.state}/projects/{self.project.id}/private"
        if not self.checkout or self.home.is_app_user or not os.path.exists(old):
            return True
        drafts = stores_of(self.checkout)["private"]
        try:
            with files.locked(self.home.state / "locks" / "migration"):
                writer.move_store(Store("private", Path(old)), drafts, self.usage)
        except (CmhError, OSError):
            return False
        return True

    def register(self) -> None:
        """Called before anything is stored that must outlast a move of the repo."""
        if self.checkout and not self.project.identity:
            self._become(projects.register(self.db, self.checkout))

    def catch_up(self) -> None:
        """Another process may have registered the project since this one opened it."""
        if self.checkout and not self.project.identity:
            self._become(projects.lookup(self.db, self.checkout))

    def _become(self, project: projects.Project) -> None:
        if project != self.project:
            self.project = project
            self._has_migrated = self._migrate_private_cards()
            self.__dict__.pop("stores", None)

    @property
    def usage(self) -> UsageTable:
        return UsageTable(self.db, self.project.id)

    def load_settings(self) -> config.Loaded:
        """As the files are now, unless the settings are pinned."""
        return self._pinned or config.load(self.checkout.config_file() if self.checkout else None)

    def pin_settings(self) -> None:
        """Load them once, for a workspace that serves a single request."""
        self._pinned = self.load_settings()

    @property
    def settings(self) -> config.Settings:
        return self.load_settings().settings

    def require_checkout(self) -> Checkout:
        if self.checkout is None:
            raise CmhError("this folder is in no project; run `cmh init` in one")
        return self.checkout

    def relative(self, path: Path | str) -> str:
        """A path as cards cite it; empty when it lies outside the project."""
        return (self.checkout and self.checkout.relative(str(path))) or ""

    @cached_property
    def stores(self) -> dict[StoreKind, Store]:
        """Of two cards with one id, the one in the earlier store counts."""
        stores = dict(stores_of(self.checkout)) if self.checkout else {}
        if self.checkout:
            own = self.home.state / "projects" / self.project.id
            # One user's drafts are not for an application's users.
            if self.home.is_app_user or not self._has_migrated:
                stores["private"] = Store("private", own / "private")
            stores["pending"] = Store("pending", own / "pending")
        stores["personal"] = Store("personal", self.home.cards)
        stores["personal-pending"] = Store("personal-pending", self.home.state / "pending")
        return stores

    @property
    def automatic_cards_go_to(self) -> StoreKind:
        return "private" if self.settings.share == "manual" else "project"

    def apply(
        self,
        plan: writer.Plan,
        stores: Mapping[StoreKind, Store] | None = None,
        *,
        resumed: bool = False,
    ) -> None:
        writer.apply(plan, stores or self.stores, self.usage, resumed=resumed)

    def lock(self) -> AbstractContextManager[None]:
        """Held while this project's cards are planned or changed."""
        return files.locked(self.home.state / "locks" / self.project.id)

    def redact(self, text: str, *, deliberate: bool = False) -> str:
        from claude_mem_hooks.redaction import redact

        return redact(text, self.settings.redact_patterns, deliberate=deliberate)
