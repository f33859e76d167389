"""Notes from a job's turns, by `local` or by a model. Both are held to the conversation."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from claude_mem_hooks.db.log import Log, Logged
from claude_mem_hooks.distill import llm, local, progress, prompt
from claude_mem_hooks.distill.grounding import Grounding
from claude_mem_hooks.distill.instructions import Instructions
from claude_mem_hooks.distill.llm.calls import ModelError
from claude_mem_hooks.distill.notes import Fact, Notes, Reply
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.workspace import Workspace

CALL_SECONDS = 600.0


def locally(workspace: Workspace, turns: Sequence[Logged]) -> Notes:
    notes, log = Notes([], []), Log(workspace.db, workspace.project.id)
    for session in dict.fromkeys(logged.session for logged in turns):
        places = [n for n, logged in enumerate(turns) if logged.session == session]
        own = [turns[n].turn for n in places]
        found = Grounding(own).checked(Notes([], local.extract(own)))
        notes.facts += [replace(fact, turn=places[fact.turn]) for fact in found.facts]
        if summary := progress.summary([logged.turn for logged in log.of_session(session)]):
            notes.summaries.append(replace(summary, turn=places[-1]))
    return notes


def asked_for(turns: Sequence[Logged]) -> set[int]:
    """The positions of the prompts that say "remember this"."""
    prompts = ((n, logged.turn) for n, logged in enumerate(turns) if logged.turn.kind == "user")
    return {n for n, turn in prompts if local.asks_to_remember(turn.text)}


class Request:
    """Made while the index is at hand, and sent without it."""

    def __init__(self, workspace: Workspace, index: Index, turns: Sequence[Logged]) -> None:
        self._workspace, self._turns = workspace, turns
        settings, said = workspace.settings, [logged.turn for logged in turns]
        cards = prompt.related_cards(index, turns)
        instructions = Instructions(workspace.require_checkout().root, progress.changed_files(said))
        rules = instructions.bearing_on("\n".join(turn.text for turn in said))
        self._system = prompt.system(
            settings, is_bilingual=prompt.is_bilingual(index, turns, settings)
        )
        self._question = prompt.conversation(turns, cards, rules, workspace.redact)
        self._grounding = Grounding(said, " ".join(stored.card.text for stored in cards))

    def send(self) -> Notes:
        reply = llm.ask(self._workspace, self._system, self._question, Reply, CALL_SECONDS)
        facts = [Fact(**asdict(c), personal=c.type == "preference") for c in reply.facts]
        notes = Notes(reply.summaries, facts)
        if self._grounding.is_invented(notes):
            raise ModelError("none of the model's facts was borne out by the conversation", "reply")
        return self._completed(self._grounding.checked(notes))

    def _completed(self, notes: Notes) -> Notes:
        """What the user asked to be remembered does not depend on a model's judgement."""
        if missed := asked_for(self._turns) - {fact.turn for fact in notes.facts}:
            notes.facts += (
                f for f in locally(self._workspace, self._turns).facts if f.turn in missed
            )
        return notes
