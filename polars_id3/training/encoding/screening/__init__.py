"""Columns that would mislead a tree: identifiers are left out, and mistyped text is refused."""

from __future__ import annotations

from polars_id3.training.encoding.census import Census
from polars_id3.training.encoding.reading import Chunk
from polars_id3.training.encoding.screening.contents import ChunkContents
from polars_id3.training.encoding.screening.features import screen_features
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import Roles
from polars_id3.training.storage.holders import Holder
from polars_id3.training.storage.store import Budget


def screen(
    chunks: Holder[Chunk], roles: Roles, options: Options, census: Census, budget: Budget
) -> dict[str, str]:
    """The internal names of the columns to leave out, each with its reason."""
    return screen_features(ChunkContents(chunks, census), roles, options)
