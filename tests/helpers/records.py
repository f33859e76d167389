"""The records of a transcript, as the client writes them."""

import json

REJECTED = (
    "The user doesn't want to proceed with this tool use. The tool use was rejected (eg. if it "
    "was a file edit, the new_string was NOT written to the file). "
)
SAID = REJECTED + "To tell you how to proceed, the user said:\n"


def user(content, **fields):
    return {"type": "user", "message": {"content": content}, **fields}


def assistant(content, model="claude", usage=None, **fields):
    message = {"content": content, "model": model, "usage": usage}
    return {"type": "assistant", "message": message, **fields}


def call(tool, id="t", **given):
    return assistant([{"type": "tool_use", "id": id, "name": tool, "input": given}])


def result(output, id="t", error=False, **fields):
    block = {"type": "tool_result", "tool_use_id": id, "content": output, "is_error": error}
    return user([block], **fields)


def queued(prompt, **fields):
    return {
        "type": "attachment",
        "attachment": {"type": "queued_command", "prompt": prompt, **fields},
    }


def linked(record, uuid, parent):
    return {**record, "uuid": uuid, "parentUuid": parent}


def encode(lines):
    """Records become a chain unless they bring their own links; bytes are written as they are."""
    return b"".join(
        line
        if isinstance(line, bytes)
        else json.dumps({"uuid": f"u{n}", "parentUuid": f"u{n - 1}", **line}).encode() + b"\n"
        for n, line in enumerate(lines)
    )


def label(turn):
    flags = "".join(
        f" {flag}" for flag in ("failed", "correction", "rewound") if getattr(turn, flag)
    )
    return f"{turn.kind}{flags}: {turn.text}"
