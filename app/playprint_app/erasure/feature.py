"""Declares the erasure feature."""

from playprint_app.erasure import tables
from playprint_app.runtime.wiring import Feature

FEATURE = Feature(tables=tables)
