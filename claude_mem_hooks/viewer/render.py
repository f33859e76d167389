"""Markdown as a tree of elements, and the layout of the graph.

The page builds the tree node by node, and parses no HTML.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from claude_mem_hooks.text import printable, shorten

Node = str | tuple[str, dict[str, str], "list[Node]"]  # text, or tag, attributes and children
_MAX_FORMATTED, _OPENING = 50_000, 200  # characters
_MAX_DEPTH = 30  # the parser drops text that is nested much deeper
# In plain text, a space follows every element but these.
_AFTER = dict.fromkeys(("a", "code", "em", "s", "span", "strong"), "") | {"h2": ": "}
_WEB_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_BRACKETED = re.compile(r"(\[\[[^\[\]]*\]\])")
# A reference's definition would be hidden from the user who approves the card, but not from Claude.
_MARKDOWN = MarkdownIt("js-default").disable("reference")


def tree(markdown: str, targets: Mapping[str, str]) -> list[Node]:
    """`targets` gives the card that each `[[link]]` means."""
    markdown = printable(markdown)
    if len(markdown) > _MAX_FORMATTED or _depth(tokens := _MARKDOWN.parse(markdown)) > _MAX_DEPTH:
        return [("pre", {}, [markdown])]
    return list(_nodes(SyntaxTreeNode(tokens).children, targets))


def _depth(tokens: list[Token]) -> int:
    return max((token.level + _depth(token.children or []) for token in tokens), default=0)


def opening(markdown: str) -> str:
    """The first words, as plain text."""
    return shorten("".join(map(_plain_text, tree(markdown[: 2 * _OPENING], {}))), _OPENING)


def _plain_text(node: Node) -> str:
    if isinstance(node, str):
        return node
    tag, _, children = node
    return "".join(map(_plain_text, children)) + _AFTER.get(tag, " ")


def _nodes(parsed: Iterable[SyntaxTreeNode], targets: Mapping[str, str]) -> Iterator[Node]:
    for node in parsed:
        children = list(_nodes(node.children, targets))
        match node.type:
            case "text" | "text_special":
                yield from (_card_link(part, targets) for part in _BRACKETED.split(node.content))
            case "softbreak":
                yield "\n"
            case "code_inline":
                yield "code", {}, [node.content]
            case "fence" | "code_block":
                yield "pre", {}, [node.content]
            case "link":
                yield _web_link(str(node.attrs["href"]), children)
            case "image":  # never loaded: that would tell its host who reads the card
                address = str(node.attrs["src"])
                yield _web_link(address, children or [address])
            case "ordered_list":
                yield "ol", {"start": str(node.attrs.get("start", 1))}, children
            case _ if node.type == "inline" or node.hidden:
                yield from children
            case _:
                yield node.tag, {}, children


def _web_link(address: str, children: list[Node]) -> Node:
    if not _WEB_LINK.match(address):
        return "span", {"title": address}, children
    attributes = {"href": address, "title": address, "target": "_blank", "rel": "noreferrer"}
    return "a", attributes, children


def _card_link(text: str, targets: Mapping[str, str]) -> Node:
    name = re.split("[|#]", text[2:-2])[0].strip().removesuffix(".md")
    if _BRACKETED.fullmatch(text) and name in targets:
        return "a", {"card": targets[name]}, [text[2:-2].rpartition("|")[2]]
    return text


_STEPS, _GRAVITY = 300, 0.5
_GOLDEN_ANGLE = 2.39996


def arrange(count: int, edges: list[tuple[int, int]]) -> list[list[float]]:
    """An x and a y from -1 to 1 for each node. The same graph always looks the same.

    Nodes repel each other, edges pull them together, and gravity keeps them near the centre.
    """
    if not count:
        return []
    joined = np.zeros((count, count))
    for one, other in edges:
        joined[one, other] = joined[other, one] = 1
    degrees = np.maximum(joined.sum(axis=1), 1)
    pull = 3 * joined / np.minimum.outer(degrees, degrees)  # or dense groups would collapse
    order = np.arange(count)
    points = np.sqrt(order + 1) * np.exp(1j * _GOLDEN_ANGLE * order)  # x and y as one number
    for longest_move in np.geomspace(np.sqrt(count), 0.01, _STEPS):
        apart = points[:, None] - points
        distance = np.maximum(np.abs(apart), 0.01)
        force = (apart * (distance**-2 + distance**-4 - pull)).sum(axis=1) - _GRAVITY * points
        points += force * longest_move / np.maximum(np.abs(force), 1)
    plane = np.column_stack([points.real, points.imag])
    plane -= (plane.max(axis=0) + plane.min(axis=0)) / 2
    scaled: list[list[float]] = (plane / np.maximum(plane.max(axis=0), 2.5)).round(3).tolist()
    return scaled
