"""A chat on the Anthropic SDK that keeps a separate memory for each of its users.

    export ANTHROPIC_API_KEY=...
    python examples/chat.py alice

Each line on stdin is one message. The line `/forget` erases all that is known of this user.
"""

import argparse
import sys

import anthropic
from anthropic.types import MessageParam, ToolParam, ToolResultBlockParam, ToolUseBlock

from claude_mem_hooks import CmhError, Memory

SYSTEM = "You are a helpful assistant. Save what will matter in later chats with `remember`."
REMEMBER: ToolParam = {
    "name": "remember",
    "description": "Save one lasting fact or preference that the user has stated.",
    "input_schema": {
        "type": "object",
        "properties": {
            "text": {"type": "string", "description": "One sentence that stands on its own."},
            "key": {
                "type": "string",
                "description": "Its subject, such as `home-city`. It replaces the last on it.",
            },
            "is_preference": {"type": "boolean", "description": "It holds for every answer."},
        },
        "required": ["text", "key"],
    },
}
MOST_TOOL_ROUNDS = 5


class Chat:
    def __init__(self, user: str, model: str) -> None:
        self.client, self.model = anthropic.Anthropic(), model
        self.memory = Memory(user=user)
        self.messages: list[MessageParam] = []

    def answer(self, message: str) -> str:
        preferences = [card.text for card in self.memory.profile()]
        system = "\n\n".join([SYSTEM, *preferences, self.memory.recall(message).text]).strip()
        self.messages.append({"role": "user", "content": message})
        said: list[str] = []
        for _ in range(MOST_TOOL_ROUNDS):
            reply = self.client.messages.create(
                model=self.model,
                max_tokens=1024,
                system=system,
                tools=[REMEMBER],
                messages=self.messages,
            )
            self.messages.append({"role": "assistant", "content": reply.content})
            said += [block.text for block in reply.content if block.type == "text"]
            results = [self.save(block) for block in reply.content if block.type == "tool_use"]
            if not results:
                break
            self.messages.append({"role": "user", "content": results})
        return "\n".join(said)

    def save(self, call: ToolUseBlock) -> ToolResultBlockParam:
        try:
            self.memory.remember(
                str(call.input.get("text", "")),
                key=str(call.input.get("key", "")),
                type="preference" if call.input.get("is_preference") else "fact",
            )
            outcome = "Saved."
        except CmhError as error:
            outcome = f"Not saved: {error}"
        return {"type": "tool_result", "tool_use_id": call.id, "content": outcome}

    def forget(self) -> str:
        self.messages.clear()
        return f"Cards forgotten: {len(self.memory.forget(all=True).cards)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("user")
    parser.add_argument("--model", default="claude-haiku-5-5")
    options = parser.parse_args()
    chat = Chat(options.user, options.model)
    for line in filter(None, map(str.strip, sys.stdin)):
        print(chat.forget() if line == "/forget" else chat.answer(line), flush=True)
