"""The designs that ship with Playprint, with their results and trained posteriors.

`library_files/` has `KEY.results.json` and `KEY.safetensors`, and `KEY.json` for each optimised
design. `make library` writes them. A server computes the results or weights that have no file.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.designs.reference_designs import REFERENCE_DESIGNS

LIBRARY_DIRECTORY = Path(__file__).with_name("library_files")
OPTIMISED_KEYS = ("lanes", "adaptive-lanes", "gambles", "adaptive-gambles")
LIBRARY_KEYS = (*OPTIMISED_KEYS, *REFERENCE_DESIGNS)


@cache
def load_library_design(key: str) -> Design:
    """Return the library's design `key`, or raise an `InputError` that lists the keys.

    >>> load_library_design("lanes").total_moves
    40
    """
    if key not in LIBRARY_KEYS:
        raise InputError(f"the library has no design {key!r}; use {', '.join(LIBRARY_KEYS)}")
    return REFERENCE_DESIGNS.get(key) or Design.load(LIBRARY_DIRECTORY / f"{key}.json")


@cache
def load_library_results(key: str) -> dict[str, Any]:
    """Return the `fingerprint`, `scores`, `baseline` and `comparison` of `key`, if built."""
    path = LIBRARY_DIRECTORY / f"{key}.results.json"
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def read_library_weights(key: str) -> bytes | None:
    """Return the trained posterior of `key` for `TrainedPosterior.from_bytes`; None if unbuilt."""
    path = LIBRARY_DIRECTORY / f"{key}.safetensors"
    return path.read_bytes() if path.exists() else None


def get_library_id(key: str) -> str:
    """Return the id of `key` on a server. An optimised design gets a new id when it is rebuilt."""
    if key in REFERENCE_DESIGNS:
        return key
    fingerprint = load_library_results(key).get("fingerprint")
    return f"{key}-{(fingerprint or load_library_design(key).fingerprint)[:8]}"
