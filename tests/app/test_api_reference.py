import re

from tests.app.study_helpers import sqlite_only


@sqlite_only
def test_reference_lists_every_operation_and_its_links_resolve(owner):
    assert 'href="/api"' in owner.get("/tokens").text
    page = owner.get("/api").text
    response = owner.get(re.search(r'href="([^"]*openapi.json)"', page)[1])
    assert response.status_code == 200
    paths = response.json()["paths"]
    listed = re.findall(r">([A-Z]+)</span> <code>(/.*?)</code>", page)
    assert sorted(listed) == sorted((m.upper(), path) for path in paths for m in paths[path])
    anchors = set(re.findall(r'href="#(.*?)"', page))
    assert "GameStep" in " ".join(anchors) and anchors <= set(re.findall(r' id="(.*?)"', page))
