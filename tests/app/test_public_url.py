"""The public URL decides links and the cookie, and the documented Docker set-up is right."""

import re

import pytest
from fastapi.testclient import TestClient
from tests.app.helpers import PASSWORD
from tests.app.study_helpers import StudyClient, sqlite_only
from tests.test_docs import read_code_blocks
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from playprint_app.composition import create_app
from playprint_app.runtime.settings import Settings

PUBLIC_URL = "https://study.example.org"
CREDENTIALS = {"email": "owner@example.org", "password": PASSWORD}
DOCKER_GATEWAY = ("172.17.0.1", 50000)


@sqlite_only
def test_public_url_overrides_scheme_and_host_of_request(db, owner):
    study = StudyClient(owner)
    with TestClient(create_app(Settings(public_url=PUBLIC_URL), db)) as client:
        response = client.post(
            "/sign-in", data=CREDENTIALS, headers={"Origin": PUBLIC_URL}, follow_redirects=False
        )
        assert "Secure" in response.headers["set-cookie"]
        client.headers["Cookie"] = response.headers["set-cookie"].partition(";")[0]
        assert f'value="{PUBLIC_URL}/study/' in client.get(f"{study.url}/recruit").text
        details = client.get(f"/api/v1{study.url}", headers=study.headers).json()
        assert details["link"].startswith(f"{PUBLIC_URL}/study/")
        other_site = {"Origin": "https://other.example.org"}
        assert client.post("/sign-out", headers=other_site).status_code == 403


def test_public_url_is_normalized_and_validated():
    assert Settings(public_url="https://Study.Example.org:443/").public_url == PUBLIC_URL
    for url in (
        "study.example.org",
        f"{PUBLIC_URL}/a b",
        f"{PUBLIC_URL}/?a",
        "ftp://study.example.org",
    ):
        with pytest.raises(ValueError, match="a scheme and a host"):
            Settings(public_url=url)


@sqlite_only
def test_documented_docker_command_trusts_proxy_on_host(db, owner, monkeypatch):
    blocks = read_code_blocks("deployment.md", "sh")
    (command,) = (block for block in blocks if "docker run" in block)
    for name, value in re.findall(r"-e (\w+)=(\S+)", command):
        monkeypatch.setenv(name, value)
    settings = Settings()
    app = ProxyHeadersMiddleware(create_app(settings, db), settings.trusted_proxies)
    with TestClient(app, client=DOCKER_GATEWAY, follow_redirects=False) as proxy:

        def sign_in(client_ip, **changes):
            headers = {"X-Forwarded-For": client_ip}
            return proxy.post("/sign-in", data=CREDENTIALS | changes, headers=headers)

        statuses = [sign_in("203.0.113.1", password="wrong").status_code for _ in range(11)]
        assert statuses[-2:] == [401, 429]
        assert "Secure" in sign_in("203.0.113.2").headers["set-cookie"]
