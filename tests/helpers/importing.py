import msgspec

from claude_mem_hooks import Memory, importers
from claude_mem_hooks.views import Filter

KEY = "sk-ant-api03-" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7" * 3
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gbk": lambda text: text.encode("gbk"),
}


def import_from(repo, path, *, personal=False, dry_run=False, **choice):
    """What `cmh import` does, without a process of its own."""
    memory = Memory(repo.path)
    batch = importers.read(memory, path, **choice)
    return memory.import_cards(batch, personal=personal, dry_run=dry_run)


def import_twice(repo, path, **options):
    """A dry run writes nothing and foretells the import, and a second import adds nothing."""
    before = stored(repo)
    foretold = import_from(repo, path, dry_run=True, **options)
    assert stored(repo) == before
    done = import_from(repo, path, **options)
    assert (done.imported, done.skipped) == (foretold.imported, foretold.skipped)
    after = stored(repo)
    assert after.items() >= before.items()
    again = import_from(repo, path, **options)
    assert (again.imported, again.known) == ([], len(done.imported) + done.known)
    assert stored(repo) == after
    return done


def stored(repo):
    """Every card's bytes and time, by store and name."""
    return {
        (kind, name): (
            (store.root / name).read_bytes(),
            round((store.root / name).lstat().st_mtime, 3),
        )
        for kind, store in Memory(repo.path).workspace.stores.items()
        for name in store.scan()
    }


def statuses(repo):
    return {card["id"]: card["status"] for card in described(repo).values()}


def described(repo):
    cards = Memory(repo.path).cards(Filter(status="all"))
    return {card.id: msgspec.to_builtins(card) | {"path": ""} for card in cards}


def write_files(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def holds_no_key(sandbox, source):
    """Nothing but the source has it, in a file or in a file's name."""
    paths = [p for p in sandbox.root.rglob("*") if p != source and source not in p.parents]
    everything = b"".join(bytes(p) + (p.read_bytes() if p.is_file() else b"") for p in paths)
    return KEY[13:33].lower().encode() not in everything.lower()
