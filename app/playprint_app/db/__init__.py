"""The database handle, migrations and backups."""
