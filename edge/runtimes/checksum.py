"""Runtimes trust their files: a damaged one crashes them or reads nonsense. So each artifact holds its own hash."""

import hashlib
import re

# Stands in the metadata while the hash is taken, and is then overwritten with it.
BLANK_CHECKSUM = "sha256:" + "0" * 64


def with_checksum(content: bytes, weights: bytes = b"") -> bytes:
    """`content` with its blank checksum filled in. A Core ML package keeps its `weights` in a second file."""
    return content.replace(BLANK_CHECKSUM.encode(), b"sha256:" + hashlib.sha256(content + weights).hexdigest().encode())


def stored_checksum(content: bytes) -> bytes | None:
    found = re.search(rb"sha256:[0-9a-f]{64}", content)
    return found[0] if found else None


def matches_checksum(content: bytes, weights: bytes = b"") -> bool:
    stored = stored_checksum(content)
    return stored is not None and with_checksum(content.replace(stored, BLANK_CHECKSUM.encode()), weights) == content
