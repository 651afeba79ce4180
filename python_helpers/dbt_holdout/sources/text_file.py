"""Decodes a text file, which may be compressed."""

import gzip
import io
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from dbt_holdout.sources.file_errors import make_encoding_error
from dbt_holdout.sources.source import Source

BLOCK_SIZE = 1 << 20
"""The number of bytes or characters that are read at one time."""
MAX_MESS_RATIO = 10
"""charset_normalizer rejects text that is messier than this. The limit is so high that any valid text passes."""


@dataclass(frozen=True)
class TextFile:
    """A local file with a known encoding."""

    path: Path
    encoding: str

    @classmethod
    def from_path(cls, source: Source, path: Path) -> TextFile:
        """Detect the encoding of `path`, which is the file of `source` or a local copy of it."""
        # Given all legacy encodings to choose from, charset_normalizer would take French accents for Baltic ones.
        declared_encoding = str(source.csv_options.get("encoding", "cp1252"))
        candidates = [declared_encoding]
        if not declared_encoding.lower().startswith("utf"):
            candidates = ["utf_8", "utf_16", declared_encoding]
        block = _read_first_non_ascii_block(path)
        if len(block) % 2:
            # In UTF-16, a line ends one byte after its line feed.
            block += b"\n"
        matches = charset_normalizer.from_bytes(
            block, cp_isolation=candidates, threshold=MAX_MESS_RATIO, preemptive_behaviour=False
        )
        encodings = [match.encoding for match in matches]
        if not encodings:
            raise make_encoding_error(source)
        # Bytes are not valid UTF-8 by chance, however unusual the text is.
        if "utf_8" in encodings or encodings[0] == "ascii":
            return cls(path, "utf_8_sig")
        return cls(path, encodings[0])

    def open(self, newline: str | None = "") -> IO[str]:
        """Open the file for reading. By default, line endings are not translated."""
        return io.TextIOWrapper(_open_binary(self.path), self.encoding, newline=newline)


def _read_first_non_ascii_block(path: Path) -> bytes:
    """Read the first block of lines that is not ASCII, and so shows the encoding, or else the last block."""
    with _open_binary(path) as file:
        while True:
            block = file.read(BLOCK_SIZE) + file.readline()
            if not block.isascii() or not file.peek(1):
                return block


def _open_binary(path: Path) -> Any:
    """Open `path` for reading bytes, and decompress it if it ends in `.gz`."""
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")
