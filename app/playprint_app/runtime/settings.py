"""Settings, read from the command line or from PLAYPRINT_* environment variables."""

import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, HttpUrl, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from playprint_app.db.sqlite_files import DATABASE_NAME, build_sqlite_url

HTMX_VERSION = "4.0.2"
HTMX_INTEGRITY = "sha384-6NzMyCdh08UZ4b4M17SJJKQLdDijx4z2IqqKLKD0Q/PzCFQLpFuk3konY0WgqbTy"


class Settings(BaseSettings):
    """The configuration of a server or worker process."""

    model_config = SettingsConfigDict(env_prefix="PLAYPRINT_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    data_dir: Path = Path("playprint-data")
    database_url: str | None = None
    public_url: str | None = None
    worker: bool = True
    trusted_proxies: str = "127.0.0.1,::1"
    htmx_url: str = f"https://cdn.jsdelivr.net/npm/htmx.org@{HTMX_VERSION}/dist/htmx.min.js"

    @field_validator("database_url")
    @classmethod
    def _add_driver_name(cls, url: str | None) -> str | None:
        if url is None or url.startswith("sqlite:///"):
            return url
        scheme, _, rest = url.partition("://")
        if scheme not in ("postgres", "postgresql", "postgresql+psycopg"):
            raise ValueError("start it with postgresql:// or sqlite:///")
        return f"postgresql+psycopg://{rest}"

    @field_validator("public_url")
    @classmethod
    def _normalize_public_url(cls, url: str | None) -> str | None:
        """Return `url` as browsers write it, without a trailing slash."""
        if url is None:
            return None
        if not re.fullmatch(r"https?://[^\s/\\?#@]+(/[A-Za-z0-9._~-]+)*/?", url):
            raise ValueError(
                "give a scheme and a host, and optionally a path of letters, digits and . _ ~ -, "
                "as in https://study.example.org or https://example.org/lab"
            )
        return str(HttpUrl(url)).removesuffix("/")

    @property
    def path_prefix(self) -> str:
        """The path of `public_url`, such as `/lab`. It is empty at the root of a host."""
        return urlsplit(self.public_url or "").path

    @property
    def origin(self) -> str | None:
        """The scheme and host of `public_url`, as in an Origin header."""
        return self.public_url and self.public_url.removesuffix(self.path_prefix)

    @property
    def effective_database_url(self) -> str:
        """`database_url` if it is set, or else the URL of the SQLite file in `data_dir`."""
        return self.database_url or build_sqlite_url(self.data_dir.resolve() / DATABASE_NAME)
