"""Resource directories, which are in the installed package or at the root of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parents[1]

TEMPLATE_DIRECTORY = _ROOT / "templates"
STATIC_DIRECTORY = _ROOT / "static"
MIGRATION_DIRECTORY = _ROOT / "alembic"
