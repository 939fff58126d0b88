"""Wiring comes from the list of features alone, and each process loads only what it uses."""

import json
import subprocess
import sys

import grimp
import pytest
import sqlalchemy as sa
from tests.app.helpers import PATH, import_design, read_rows, run_job
from tests.app.study_helpers import sqlite_only

from playprint_app.accounts.access import is_visible_to
from playprint_app.accounts.service import get_user_by_email
from playprint_app.composition import FEATURES, build_templates, collect_job_types
from playprint_app.designs.feature import FEATURE as DESIGNS
from playprint_app.designs.tables import designs
from playprint_app.jobs.tables import jobs

# Records each module's containers when its import ends, and reports those that change later.
IMPORT_EVERY_MODULE = """
import copy, importlib, json, pkgutil
from importlib.machinery import SourceFileLoader

containers, exec_module = [], SourceFileLoader.exec_module

def record_containers(loader, module):
    exec_module(loader, module)
    if module.__name__.startswith("playprint_app"):
        for name, value in list(vars(module).items()):
            if isinstance(value, dict | list | set) and not name.startswith("__"):
                containers.append((f"{module.__name__}.{name}", value, copy.copy(value)))

SourceFileLoader.exec_module = record_containers

import playprint_app
from playprint_app import composition
from playprint_app.db.database import metadata

declared_tables = sorted(composition.build_metadata().tables)
for module in pkgutil.walk_packages(playprint_app.__path__, "playprint_app."):
    importlib.import_module(module.name)

import jinja2
templates, default = composition.build_templates(()), jinja2.Environment()
print(json.dumps({
    "registries": [name for name, value, initial in containers if not initial or value != initial],
    "declared_tables": declared_tables,
    "defined_tables": sorted(metadata.tables),
    "wiring": [
        *composition.collect_job_types(()),
        *composition.collect_withdrawal_handlers(()),
        *composition.build_metadata(()).tables,
        *templates.filters.keys() - default.filters.keys(),
        *templates.globals.keys() - default.globals.keys() - {"JOB_KINDS"},
    ],
}))
"""
RUN_COMMAND = """
from playprint_app.cli import app
app(sys.argv[1:], standalone_mode=False)
"""


def run_python(script, *arguments):
    """Run `script` in a new interpreter, and return its last line of output parsed as JSON."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout
    return json.loads(output.splitlines()[-1])


def list_heavy_imports(script, *arguments):
    """Run `script` in a new interpreter, and return the routes and frameworks that it loaded."""
    script = f"import json, sys\n{script}\nprint(json.dumps(list(sys.modules)))"
    modules = run_python(script, *arguments)
    return [name for name in modules if name in ("torch", "fastapi") or is_routes_module(name)]


def is_routes_module(name):
    return name.startswith("playprint_app.") and name.endswith("routes")


@pytest.fixture(scope="module")
def import_report():
    return run_python(IMPORT_EVERY_MODULE)


def test_importing_every_module_registers_nothing(import_report):
    assert import_report["registries"] == []
    assert import_report["wiring"] == []


def test_features_declare_every_table(import_report):
    assert "moves" in import_report["declared_tables"]
    assert import_report["declared_tables"] == import_report["defined_tables"]


def test_only_feature_declarations_import_routes_modules():
    graph = grimp.build_graph("playprint_app", cache_dir=None)
    imports = [
        (importer, module)
        for module in filter(is_routes_module, graph.modules)
        for importer in graph.find_modules_that_directly_import(module)
    ]
    assert imports
    for importer, module in imports:
        assert importer == f"playprint_app.{module.split('.')[1]}.feature", module


def test_help_imports_no_routes_and_no_torch():
    assert list_heavy_imports(RUN_COMMAND, "--help") == []


def test_backup_imports_no_routes_and_no_torch(db, tmp_path, monkeypatch):
    monkeypatch.setenv("PLAYPRINT_DATABASE_URL", db.url)
    assert list_heavy_imports(RUN_COMMAND, "backup", tmp_path / "backup.sqlite") == []
    assert (tmp_path / "backup.sqlite").exists()


def test_collecting_withdrawal_handlers_imports_no_routes_and_no_torch():
    script = "from playprint_app.composition import collect_withdrawal_handlers as c; assert c()"
    assert list_heavy_imports(script) == []


def test_importing_worker_leaves_torch_until_its_environment_is_set():
    assert list_heavy_imports("import playprint_app.runtime.worker") == []


@pytest.mark.parametrize("build", [collect_job_types, build_templates])
def test_duplicate_names_are_rejected(build):
    with pytest.raises(ValueError, match="more than once"):
        build((*FEATURES, DESIGNS))


@sqlite_only
def test_share_grants_nothing_without_share_rules(db, owner, outsider):
    url = import_design(owner, PATH)
    owner.post(f"/sharing{url}", data={"email": "outsider@example.org"})
    assert outsider.get(url).status_code == 200
    user = get_user_by_email(db, "outsider@example.org")
    assert db.fetch_rows(sa.select(designs.c.id).where(is_visible_to(user, designs))) == []


@sqlite_only
def test_job_of_undeclared_type_fails(db, owner):
    owner.post("/analyses/reproduce")
    run_job(db, read_rows(db, jobs)[0].id, features=())
    assert read_rows(db, jobs)[0].status == "failed"
