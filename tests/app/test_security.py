import re

from tests.app.helpers import (
    PATH,
    TINY_SEARCH,
    import_design,
    read_rows,
    start_playtest,
    upload_design_file,
)
from tests.app.study_helpers import StudyClient, sqlite_only

from playprint.designs.schema import MAX_FILE_BYTES
from playprint_app.composition import MAX_BODY_BYTES
from playprint_app.designs.service import seed_library
from playprint_app.designs.tables import designs
from playprint_app.runtime.resources import TEMPLATE_DIRECTORY


def test_lists_exclude_other_users_resources(owner, outsider):
    study = StudyClient(owner)
    search = owner.post("/designs/new", data=TINY_SEARCH).url.path.split("/")[-1]
    for page, key in {"/": study.design_id, "/jobs": search, "/studies": study.id}.items():
        assert key in owner.get(page).text
        assert key not in outsider.get(page).text


def test_library_designs_are_shared_but_plays_are_private(db, owner, outsider):
    seed_library(db)
    start_playtest(owner, "/designs/hand-made-path")
    assert "1 play" in owner.get("/designs/hand-made-path/plays").text
    assert "Nobody has played yet" in outsider.get("/designs/hand-made-path/plays").text


@sqlite_only
def test_cross_site_form_post_is_rejected(db, owner):
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "https://example.org"},
        {"Origin": "null"},
    ):
        assert owner.post("/sign-out", headers=headers).status_code == 403
    assert owner.get("/jobs").url.path == "/jobs"
    assert owner.post("/sign-out", headers={"Origin": "http://testserver"}).url.path == "/sign-in"


@sqlite_only
def test_oversized_body_is_rejected(db, owner):
    assert upload_design_file(owner, b" " * 2 * MAX_FILE_BYTES).status_code == 413
    assert owner.post("/studies", data={"name": "x" * (MAX_BODY_BYTES + 1)}).status_code == 413
    assert read_rows(db, designs) == []


def test_design_name_is_escaped_in_pages_and_headers(owner):
    name = '<script>alert("x")</script>\r\nX-Other: 1\0 名'
    url = import_design(owner, PATH.model_copy(update={"name": name}))
    for page in ("/", "/jobs", url, f"{url}/plays", start_playtest(owner, url)):
        text = owner.get(page).text
        assert "&lt;script&gt;alert" in text
        assert "<script>alert" not in text
    download = owner.get(f"{url}/design.json")
    assert re.fullmatch(
        r"attachment; filename\*=UTF-8''[\w%.-]+", download.headers["content-disposition"]
    )
    assert download.json()["name"] == name.replace("\0", "\N{REPLACEMENT CHARACTER}")


@sqlite_only
def test_content_security_policy_forbids_inline_content(anonymous_client):
    response = anonymous_client.get("/health")
    assert response.json() == {"status": "ok"}
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert "unsafe" not in response.headers["content-security-policy"]


def test_templates_contain_no_inline_script_or_style():
    inline = re.compile(r"\sstyle=|<style|\son[a-z]+=|<script(?![^>]*\ssrc=)")
    paths = [path for path in TEMPLATE_DIRECTORY.rglob("*.html") if inline.search(path.read_text())]
    # The command line writes this report to a file. The server never renders it.
    assert paths == [TEMPLATE_DIRECTORY / "results/report.html"]
