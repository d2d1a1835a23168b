"""The options by which a command reaches a node that has keys."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

import streamplg as sp
from streamplg.cli.option_groups import takes
from streamplg.errors import ConfigError


@dataclass
class KeyOptions:
    key: Annotated[
        Path | None, Option(envvar="STREAMPLG_KEY", help="Your .key_secret, if the node has keys.")
    ] = None
    node_key: Annotated[
        Path | None, Option(envvar="STREAMPLG_NODE_KEY", help="And the node's public .key.")
    ] = None

    def load(self) -> "sp.Keys | None":
        if self.key and self.node_key:
            return sp.Keys(self.key, self.node_key)
        if self.key or self.node_key:
            raise ConfigError("give both --key and --node-key")
        return None


takes_keys = takes(KeyOptions, "keys")
