"""Every address stays under the path of the public URL. docs/architecture.md has the convention."""

import re
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import pytest
from fastapi.testclient import TestClient
from tests.app.helpers import PASSWORD
from tests.app.media_helpers import PNG, update_step, upload_media
from tests.app.session_helpers import FOLLOW_UP
from tests.app.study_helpers import SURVEY, StudyClient, sqlite_only

from playprint_app.composition import FEATURES, build_templates, create_app
from playprint_app.runtime.settings import Settings
from playprint_app.web.sub_path import JINJA_TAG, URL_ATTRIBUTE_NAME

REPOSITORY = Path(__file__).parents[2]
PUBLIC_URL = "https://example.org/lab"
CREDENTIALS = {"email": "owner@example.org", "password": PASSWORD}
URL_NAME = rf"(?<![\w-])(?:{URL_ATTRIBUTE_NAME})"
# {file pattern: {regular expression: remedy}}
BYPASSES = {
    "templates/**/*.html": {
        rf"(?!{URL_NAME}=|value=)(?<![\w-])[\w-]+=\"(/\w|\{{\{{ *(static\(|[\w.]*url\b|[\"']/))": (
            "name the attribute data-*-url"
        ),
        rf"{URL_NAME}=('|/|\{{)": "put the value in double quotes",
        r"srcset=\"[^\"]*, */": "give srcset one address",
        r"\{\{ *request\.url *[}|~]": "use request.base_url or request.url.path",
    },
    "static/**/*.js": {
        r"[\"'`]/[a-z]|location\.origin": "read the address from a data-*-url attribute"
    },
    "static/**/*.css": {r"url\([\"']?/": "use a relative address"},
    "app/**/*.py": {
        rf"{URL_NAME}=\\?[\"'][/{{][^\n]*>": "write the element in a template",
        r"\burl_for\(|request\.url\.(replace|include_query|remove_query)": "use request.base_url",
    },
}


def find_bypasses(file_pattern, source):
    return [
        f"{source[match.start() : match.start() + 50]!r}: {remedy}"
        for pattern, remedy in BYPASSES[file_pattern].items()
        for match in re.finditer(pattern, source)
        if not (file_pattern.endswith(".html") and is_in_jinja_tag(source, match.start()))
    ]


def is_in_jinja_tag(source, index):
    """Return whether `index` is inside a Jinja tag, where `name=value` is an argument."""
    tags = re.finditer(JINJA_TAG, source, re.DOTALL)
    return any(tag.start() < index < tag.end() for tag in tags)


@pytest.mark.parametrize("file_pattern", BYPASSES)
def test_source_has_no_address_that_bypasses_prefix(file_pattern):
    sources = {path: path.read_text() for path in REPOSITORY.glob(file_pattern)}
    assert sources
    bypasses = {path.name: find_bypasses(file_pattern, text) for path, text in sources.items()}
    assert {name: found for name, found in bypasses.items() if found} == {}


@pytest.mark.parametrize(
    ("file_pattern", "source"),
    [
        ("templates/**/*.html", '<p data-next="/studies">'),
        ("templates/**/*.html", "<p data-script=\"{{ static('a.js') }}\">"),
        ("templates/**/*.html", '<p data-ping="{{ participant.url }}/ping">'),
        ("templates/**/*.html", "<a href='/studies'>"),
        ("static/**/*.js", "fetch(`/part/${token}`)"),
        ("static/**/*.css", "a { background: url(/static/logo.svg) }"),
        ("app/**/*.py", "Markup(f'<img src=\"/media/{name}\">')"),
    ],
)
def test_bypass_is_detected(file_pattern, source):
    assert find_bypasses(file_pattern, source)


def test_only_url_attributes_of_template_source_are_prefixed():
    source = '<a href="{{ url if url else "/" }}" title="{{ url }}">{{ html | safe }}</a>'
    template = build_templates(FEATURES, "/lab").from_string(source)
    html = '<a href="/x">'
    for url, expected in {"/a?b&c": "/lab/a?b&amp;c", "": "/lab/", "//h": "//h", "#": "#"}.items():
        page = template.render(url=url, html=html)
        assert page == f'<a href="{expected}" title="{url.replace("&", "&amp;")}">{html}</a>'


class AddressParser(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.addresses, self.links = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        for name, value in attributes:
            is_path = name not in ("value", "data-keep-as") and re.match(r"/(\w|$)", value or "")
            if is_path or (value or "").startswith("https://example.org"):
                self.addresses.append(value)
                if name in ("href", "src", "hx-get"):
                    self.links.append(value)


@pytest.fixture
def proxied_client(db, owner):
    app = create_app(Settings(public_url=f"{PUBLIC_URL}/"), db)
    with TestClient(app, base_url=PUBLIC_URL) as client:
        yield client


@sqlite_only
def test_crawled_pages_stay_under_prefix(owner, proxied_client):
    steps = ["instructions", "consent", "game", "negotiation", FOLLOW_UP, SURVEY]
    study = StudyClient(owner, steps, recruitment={"embed_origins": ["https://survey.example"]})
    update_step(study, 0, text=upload_media(study, PNG)["markdown"])
    proxied_client.post("/sign-in", data=CREDENTIALS)
    link = PUBLIC_URL + urlsplit(study.link).path
    pending, visited = ["/lab/", link, proxied_client.post(link).url.path], set()
    while pending:
        url = urljoin(PUBLIC_URL, pending.pop())
        path = urlsplit(url).path
        # Downloads hold no addresses, and the planner is slow.
        if path in visited or re.search(r"\.(csv|zip)$|/planner$", path):
            continue
        visited.add(path)
        response = proxied_client.get(url)
        assert response.status_code == 200, url
        if response.headers["content-type"].startswith("text/html"):
            page = AddressParser(response.text)
            for address in page.addresses:
                assert re.match(r"/lab/(?!lab/)", urlsplit(address).path), (url, address)
            pending += page.links
    assert {f"/lab{study.url}/protocol/ethics", "/lab/api/v1/openapi.json"} <= visited
    assert any(re.match(r"/lab/part/.*/media/", path) for path in visited)


@sqlite_only
def test_redirects_cookie_and_api_have_prefix(owner, proxied_client):
    study, client = StudyClient(owner), proxied_client
    client.follow_redirects = False
    sign_in_url = "/lab/sign-in?next=%2Fjobs%3Fa%3D1"
    assert client.get("/jobs?a=1").headers["location"] == sign_in_url
    polling_headers = {"HX-Request": "true", "Referer": f"{PUBLIC_URL}/jobs?a=1"}
    assert client.get("/jobs", headers=polling_headers).headers["hx-redirect"] == sign_in_url
    response = client.post(sign_in_url.removeprefix("/lab"), data=CREDENTIALS)
    assert response.headers["location"] == "/lab/jobs?a=1"
    assert "; Path=/lab;" in response.headers["set-cookie"]
    assert client.get("/studies/").headers["location"] == "/lab/studies"
    assert client.get("https://example.org/health").status_code == 200
    details = client.get(f"/api/v1{study.url}", headers=study.headers).json()
    assert details["link"] == PUBLIC_URL + urlsplit(study.link).path
    assert client.get("/api/v1/openapi.json").json()["servers"] == [{"url": "/lab/api/v1"}]
    assert "; Path=/lab;" in client.post("/sign-out").headers["set-cookie"]
