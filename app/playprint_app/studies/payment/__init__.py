"""Payment terms, cost estimates and bonus files."""
