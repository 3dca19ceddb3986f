"""VRML text into a tree of nodes, by one grammar for versions 1.0 and 2.0.

Lists of numbers are only located here. They are parsed later if they are needed, which normals never are.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from nasion.drivers.formats.errors import ScanError, cut_short, damaged, line_at, word_at
from nasion.drivers.formats.parsing import limits, numbers

_TOKEN = re.compile(
    rb"(?:[\0- ,]++|#[^\r\n]*+)*+"  # Blanks and comments, then
    rb"(?:([-+]?\.?\d|-?(?i:nan|inf)\b(?![ \t]*\{))"  # the start of a number, or
    rb'|("(?:[^"\\]++|\\.)*+"|[^\0- ,#"{}\[\]()|]++|.|))',  # a string, a word, a bracket or the end.
    re.DOTALL,
)
_LOOSE_NAME = re.compile(rb'[^\0- ,#"{}\[\]]+')
_APPEARANCE_FIELDS = {b"appearance", b"material", b"texture", b"textureTransform", b"color", b"normal", b"texCoord"}
_END_OF_LINE = re.compile(rb"[\r\n]|$")
_DECLARATIONS = {b"field": True, b"exposedField": True, b"eventIn": False, b"eventOut": False}
_NUMBER = b"0"


class Numbers(NamedTuple):
    """Where a field's numbers stand in the text."""

    start: int
    stop: int


class Word(NamedTuple):
    """A field's flag, such as FALSE, or its first string, with the quotes."""

    text: bytes


class Is(NamedTuple):
    """An `IS` reference in a prototype's body, which stands for the prototype's field of this name."""

    name: str


@dataclass(eq=False)
class Node:
    """One node of the scene, with its fields by name.

    `children` are version 1.0's, which stand in no field. `size` and `depth` count the nodes within it, with every
    reuse in full.
    """

    kind: str
    fields: dict[str, "Numbers | Word | Is | list[Node]"] = field(default_factory=dict)
    children: list["Node"] = field(default_factory=list)
    prototype: "Node | None" = None
    size: int = 1
    depth: int = 1

    def inner(self) -> list["Node"]:
        listed = [node for value in self.fields.values() if isinstance(value, list) for node in value]
        return [*self.children, *listed, *([self.prototype] if self.prototype else [])]


class Parser:
    """Builds the tree of nodes. `token` is the current word, bracket or string, `_NUMBER`, or empty at the end."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.kinds: set[str] = set()
        self.named: dict[bytes, Node] = {}
        self.prototypes: dict[bytes, Node] = {}
        self.token = b""
        self.start = self.stop = 0
        self.words = 0
        self.depth = 0

    def scene(self) -> Node:
        root = Node("")
        self._advance()
        while self.token:
            if self.token in (b"}", b"]") and root.children and not self.text[self.start :].strip(b"}] \t\r\n"):
                break  # Some exporters close once too often.
            self._statement(root)
        return self._measured(root)

    def _advance(self, position: int | None = None) -> bytes:
        """Moves on, and returns the token that it leaves."""
        left = self.token
        match = _TOKEN.match(self.text, self.stop if position is None else position)
        assert match and match.lastindex
        self.start, self.stop = match.span(match.lastindex)
        self.token = match[2] if match.lastindex == 2 else _NUMBER
        self.words += 1
        if self.words > limits.WORDS.most:
            limits.WORDS.check(self.words)
        if self.token == b'"':
            raise cut_short("a string has no end")
        return left

    def _name(self, loosely: bool = False) -> bytes:
        """The current word. Exporters' names may start with a digit or, read `loosely`, hold parentheses."""
        if self.token in (b"", b"{", b"}", b"[", b"]"):
            raise self._unexpected()
        if (self.token == _NUMBER or loosely) and (word := _LOOSE_NAME.match(self.text, self.start)):
            self._advance(word.end())
            return word[0]
        return self._advance()

    def _expect(self, bracket: bytes) -> None:
        if self.token != bracket:
            raise self._unexpected()
        self._advance()

    def _unexpected(self) -> ScanError:
        if not self.token:
            return cut_short("a bracket or a node is left open")
        return damaged(
            f"{line_at(self.text, self.start)} has {word_at(self.text, self.start)}, which VRML does not allow there"
        )

    def _statement(self, parent: Node) -> None:
        """One child or field of a node, or a declaration."""
        if self.token in (b"(", b"|", b")") or self.token.startswith(b'"'):
            self._advance()
            return
        if self.token == _NUMBER:
            raise self._unexpected()
        word = self._name()
        if word in (b"DEF", b"USE") or self.token == b"{":
            parent.children += self._node(word)
        elif word in (b"PROTO", b"EXTERNPROTO"):
            self._prototype(word == b"EXTERNPROTO")
        elif word == b"ROUTE":
            while self._name() != b"TO":
                pass
            self._name()
        elif word in _DECLARATIONS and parent.kind in ("Script", "PROTO"):
            self._name()
            self._field(parent, self._name(), takes_nodes=_DECLARATIONS[word])
        elif not parent.kind:
            raise self._unexpected()
        else:
            # A word in capitals is a flag of version 1.0, and a node after it is the next child.
            self._field(parent, word, takes_nodes=word[:1].islower())

    def _field(self, node: Node, name: bytes, takes_nodes: bool) -> None:
        key = name.decode("latin-1")
        if self.token == _NUMBER:
            start, stop = self.start, numbers.end_of_numbers(self.text, self.start)
            node.fields[key] = Numbers(start, stop)
            self._advance(max(stop, self.stop))
        elif self.token.startswith(b'"'):
            node.fields[key] = Word(self._advance())
        elif self.token == b"[":
            node.fields[key] = self._list()
        elif self.token == b"IS":
            self._advance()
            node.fields[key] = Is(self._name().decode("latin-1"))
        elif self.token == b"USE" and name in _APPEARANCE_FIELDS:
            self._advance()
            # It moves no point, so a name that was never defined is no reason to refuse the file.
            used = self.named.get(self._name(loosely=True))
            node.fields[key] = [used] if used and used.size else []
        elif takes_nodes and self.token[:1] not in b'"(}]' and self.token not in _DECLARATIONS:
            word = self._name()
            node.fields[key] = self._node(word) if word in (b"DEF", b"USE") or self.token == b"{" else Word(word)

    def _list(self) -> Numbers | Word | list[Node]:
        self._advance()
        if self.token == _NUMBER:
            start, stop = self.start, self._closing_bracket(self.start)
            self._advance(stop + 1)
            return Numbers(start, stop)
        holder = Node("[")
        first = self.token
        while self.token != b"]":
            if self.token in (b"DEF", b"USE", b"PROTO", b"EXTERNPROTO", b"ROUTE") or self.token[:1] in b'"(|)':
                self._statement(holder)
            elif (word := self._name()) and self.token == b"{":
                holder.children += self._node(word)
        self._advance()
        return Word(first) if first.startswith(b'"') and not holder.children else holder.children

    def _closing_bracket(self, position: int) -> int:
        while (bracket := self.text.find(b"]", position)) >= 0:
            comment = self.text.rfind(b"#", position, bracket) if self.text.find(b"#", position, bracket) >= 0 else -1
            end_of_line = _END_OF_LINE.search(self.text, comment) if comment >= 0 else None
            if not end_of_line or end_of_line.start() < bracket or self.text[comment - 2 : comment] == b"1.":
                return bracket
            position = end_of_line.start()
            self.words += 1
            limits.WORDS.check(self.words)
        raise cut_short("a list of numbers has no end")

    def _node(self, word: bytes) -> list[Node]:
        """Parses a node whose first word has been read. The list is empty if a node `USE`s one that holds it."""
        if word == b"USE":
            position = self.start
            name = self._name(loosely=True)
            if name not in self.named:
                if not self.token:
                    raise self._unexpected()
                raise damaged(
                    f"{line_at(self.text, position)} uses {word_at(self.text, position)}, which is not defined"
                )
            return [self.named[name]] if self.named[name].size else []
        name, kind = (self._name(loosely=True), self._name()) if word == b"DEF" else (b"", word)
        while name and self.token != b"{" and b"\n" not in self.text[self.start - 2 : self.start]:
            kind = self._name()  # A name with spaces in it.
        node = Node(kind.decode("latin-1"), prototype=self.prototypes.get(kind), size=0)
        self.named[name] = node
        self.kinds.add(node.kind)
        self._body(node, b"{", b"}")
        return [self._measured(node)]

    def _body(self, node: Node, opening: bytes, closing: bytes) -> None:
        self._expect(opening)
        self.depth += 1
        limits.NESTING.check(self.depth)
        while self.token != closing:
            self._statement(node)
        self.depth -= 1
        self._advance()

    def _prototype(self, external: bool) -> None:
        name = self._name()
        prototype = Node("PROTO")
        outer = self.named
        self.named = {}
        self._body(prototype, b"[", b"]")
        if external:
            self._list() if self.token == b"[" else self._advance()
        else:
            self._body(prototype, b"{", b"}")
            self.prototypes[name] = self._measured(prototype)
        self.named = outer

    @staticmethod
    def _measured(node: Node) -> Node:
        node.size = 1
        for inner in node.inner():
            node.size += inner.size
            node.depth = max(node.depth, inner.depth + 1)
        limits.NODES.check(node.size)
        limits.NESTING.check(node.depth - 1)
        return node
