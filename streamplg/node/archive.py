"""The state of streams that a node gives up: those that expire, and those that change models."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec
import numpy as np

from streamplg import wire
from streamplg.filtering import Model
from streamplg.node.page import Page
from streamplg.node.rules import rule_of
from streamplg.node.setup import Recipe
from streamplg.node.stream import Stream
from streamplg.node.table import Table
from streamplg.records import Array


class Sheet(msgspec.Struct):
    """Stored rows of one table."""

    rule: str  # the key of its recipe
    p: int
    l: int
    names: list[str]
    rows: bytes

    def array(self) -> Array:
        return np.frombuffer(self.rows, wire.PACKED).reshape(len(self.names), -1)


class Archive(msgspec.Struct):
    number: int
    recipes: dict[str, Recipe]  # by key
    sheets: list[Sheet]


def archived(number: int, streams: Iterable[Stream]) -> Archive:
    archive, pages = Archive(number, {}, []), defaultdict[Page, list[Stream]](list)
    for stream in streams:
        pages[stream.page].append(stream)
    for page, members in pages.items():
        table, rows = members[0].table, page.space[[stream.row for stream in members]]
        names = [stream.name for stream in members]
        key = f"{table.rule.key}/{table.p}/{table.l}"
        archive.recipes[key] = table.own_recipe
        archive.sheets.append(Sheet(key, table.p, table.l, names, rows.tobytes()))
    return archive


def model_in(sheet: Sheet, recipe: Recipe, name: str) -> Model:
    """Return the model that a stored stream had, with all that it had learned."""
    table = Table(rule_of(recipe), sheet.p, sheet.l)
    return table.learned(sheet.array()[sheet.names.index(name)])
