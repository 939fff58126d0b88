"""A temporary PostgreSQL server that listens only on a private Unix socket."""

import os
import shutil
import subprocess
from pathlib import Path

_DEBIAN_BIN_PATH = os.pathsep.join(
    map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1])
)
PG_CTL = shutil.which("pg_ctl") or shutil.which("pg_ctl", path=_DEBIAN_BIN_PATH)


class Postgres:
    """`directory` must be accessible to other users and short enough for a socket path.

    pytest's `tmp_path` is neither.
    """

    def __init__(self, directory, fsync=True):
        self.directory, self.fsync = directory, fsync
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self.user:
            shutil.chown(directory, self.user)
        self._run_pg_ctl("init", "-o", "--auth=trust -U test -E UTF8 --no-locale --no-sync")
        self.start()

    def get_url(self, database="postgres"):
        return f"postgresql+psycopg://test@/{database}?host={self.directory}"

    @property
    def is_running(self):
        return self._run_pg_ctl("status", check=False).returncode == 0

    def start(self):
        if not self.is_running:
            options = f"-h '' -k {self.directory} -c fsync={self.fsync}"
            self._run_pg_ctl("start", "-l", self.directory / "log", "-o", options)

    def kill(self):
        if self.is_running:
            self._run_pg_ctl("stop", "-m", "immediate")

    def _run_pg_ctl(self, *arguments, check=True):
        command = [PG_CTL, "-D", self.directory / "data", *arguments]
        return subprocess.run(
            command, check=check, user=self.user, cwd=self.directory, stdout=subprocess.DEVNULL
        )
