"""Uploading, serving and keeping a study's media files."""

import io
import random
from hashlib import sha256

import pytest
from tests.app.erasure_helpers import run_command
from tests.app.form_helpers import press_button
from tests.app.helpers import read_rows
from tests.app.media_helpers import PNG, VIDEO, post_media, update_step, upload_media
from tests.app.results_helpers import create_two_arm_study, register_protocol
from tests.app.study_helpers import (
    SURVEY,
    StudyClient,
    fill_next_form,
    run_participant,
    sqlite_only,
)

from playprint.core.errors import InputError
from playprint_app.composition import FEATURES, build_templates
from playprint_app.preregistration.repository import list_registrations
from playprint_app.studies.media import formats, service
from playprint_app.studies.media.formats import CHUNK_BYTES, inspect_file
from playprint_app.studies.messages import render_markdown
from playprint_app.studies.tables import media_chunks

LONG_VIDEO = VIDEO + random.Random(0).randbytes(2 * CHUNK_BYTES)
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"/>'
MP4 = b"\0\0\0\x20ftypisom"


def create_video_study(owner, content=VIDEO):
    study = StudyClient(owner, ["instructions", SURVEY])
    file = upload_media(study, content, "Intro.webm", "A [short] film")
    update_step(study, 0, text=f"Watch.\n\n{file['markdown']}")
    return study, file["name"]


@pytest.mark.parametrize(
    ("filename", "content", "expected"),
    [
        ("Café photo (1).JPG", PNG, "cafe-photo-1-{}.png"),
        ("图.svg", b"\xef\xbb\xbf<?xml version='1.0'?>\n<!-- a -->\n" + SVG, "image-{}.svg"),
        ("../../a.m4a", MP4, "a-{}.m4a"),
        ("a", MP4, "a-{}.mp4"),
        ("a-0123456789ab.webm", VIDEO, "a-{}.webm"),
    ],
    ids=range(5),
)
def test_name_is_derived_from_content(filename, content, expected):
    name = inspect_file(io.BytesIO(content), filename).name
    assert name == expected.format(sha256(content).hexdigest()[:12])
    assert formats.NAME_PATTERN.fullmatch(name)


@pytest.mark.parametrize(
    "content",
    [b"", b"<!doctype html><script>1</script>" + SVG, b"\0\0\0\x18ftypheic", b"<!--" * 50_000],
    ids=["empty", "html", "heic", "unclosed"],
)
def test_unsupported_content_is_rejected(content):
    with pytest.raises(InputError, match="is not a PNG"):
        inspect_file(io.BytesIO(content), "a.png")


def test_remote_image_stays_a_link():
    html = render_markdown('![a"<b](https://example.org/a.png)')
    assert html == '<p>!<a href="https://example.org/a.png">a&#34;&lt;b</a></p>\n'


def test_embedded_file_is_under_the_sub_path():
    template = build_templates(FEATURES, "/lab").from_string("{{ text | render_with_media('/m') }}")
    html = template.render(text='![a"b](a-0123456789ab.png)')
    assert '<img src="/lab/m/a-0123456789ab.png" alt="a&#34;b">' in html


@sqlite_only
def test_upload_limits_leave_nothing_stored(db, owner, monkeypatch):
    study = StudyClient(owner, [SURVEY])
    assert "limit of 10 MB for image" in post_media(study, PNG + bytes(10**7)).text
    assert "alternative text" in post_media(study, PNG, alt_text=" ").text
    page = owner.get(f"{study.url}/media")
    page = press_button(owner, page, "Upload", {"file": ("a.html", b"<p>")}, alt_text="Kept")
    assert (page.status_code, 'value="Kept"' in page.text) == (422, True)
    assert read_rows(db, media_chunks) == []
    monkeypatch.setattr(service, "MAX_STUDY_BYTES", len(VIDEO))
    assert upload_media(study, VIDEO) == upload_media(study, VIDEO)
    assert "at most" in post_media(study, PNG).text


def test_participant_reads_byte_ranges(owner, anonymous_client):
    study, name = create_video_study(owner, LONG_VIDEO)
    page, size = study.enrol(anonymous_client), len(LONG_VIDEO)
    url = f"{page.url.path}/media/{name}"
    assert f'<video src="{url}" aria-label="A [short] film"' in page.text
    for header, start, stop in [
        ("bytes=0-1", 0, 2),
        (f"bytes={CHUNK_BYTES - 1}-{2 * CHUNK_BYTES}", CHUNK_BYTES - 1, 2 * CHUNK_BYTES + 1),
        (f"bytes={CHUNK_BYTES}-", CHUNK_BYTES, size),
        ("bytes=-5", size - 5, size),
        ("bytes=7-99999999", 7, size),
    ]:
        response = anonymous_client.get(url, headers={"Range": header})
        assert (response.status_code, response.content) == (206, LONG_VIDEO[start:stop])
        assert response.headers["content-range"] == f"bytes {start}-{stop - 1}/{size}"
    assert anonymous_client.get(url, headers={"Range": f"bytes={size}-"}).status_code == 416
    response = anonymous_client.get(url, headers={"Range": "bytes=a"})
    assert (response.status_code, response.content) == (200, LONG_VIDEO)
    assert response.headers["content-type"] == "video/webm"
    assert "no-store" not in response.headers["cache-control"]
    assert anonymous_client.head(url).headers["content-length"] == str(size)
    other_page = StudyClient(owner, [SURVEY]).enrol(anonymous_client)
    assert anonymous_client.get(f"{other_page.url.path}/media/{name}").status_code == 404


@sqlite_only
def test_playback_is_exported(owner, anonymous_client):
    study, name = create_video_study(owner)
    for fields in ({"playback_tracked": "", f"played.{name}": "on"}, {"playback_tracked": ""}, {}):
        url, form = fill_next_form(study.enrol(anonymous_client))
        anonymous_client.post(url, data=form | fields)
    played = [row["instructions_played"] for row in study.download_table("participants")]
    assert played == ["1", "0", ""]
    assert "instructions_played" in owner.get(f"{study.url}/participants/1").text


@sqlite_only
def test_missing_or_undescribed_file_is_a_checklist_error(owner):
    study = StudyClient(owner, ["instructions", SURVEY], state="draft")
    name = upload_media(study, PNG)["name"]
    update_step(study, 0, text=f"![]({name}) ![A dog](dog.png) `![a](code.png)`")
    problems = study.call_api("GET").json()["problems"]
    assert [problem["message"] for problem in problems if problem["severity"] == "error"] == [
        f"Step instructions: {name} needs an alternative text, between ![ and ].",
        "Step instructions: there is no file dog.png under Media.",
    ]
    assert study.call_api("PATCH", json={"state": "open"}).status_code == 422


def test_files_follow_clone_and_deletion(db, owner, anonymous_client):
    study, name = create_video_study(owner, LONG_VIDEO)
    clone_url = owner.post(f"{study.url}/clone").url.path
    assert owner.get(f"{clone_url}/media/{name}").content == LONG_VIDEO
    assert "still shows" in study.call_api("DELETE", f"/media/{name}").text
    study.enrol(anonymous_client)
    update_step(study, 0, text="No video")
    assert "Participants got" in study.call_api("DELETE", f"/media/{name}").text
    unused_name = upload_media(study, PNG)["name"]
    assert study.call_api("DELETE", f"/media/{unused_name}").status_code == 204
    owner.post(f"{clone_url}/delete")
    assert {(row.study_id, row.name) for row in read_rows(db, media_chunks)} == {(study.id, name)}


def test_restore_keeps_files_of_backup_and_of_later_finishers(
    db, owner, anonymous_client, tmp_path
):
    study, name = create_video_study(owner, LONG_VIDEO)
    run_command(db, tmp_path, "backup", tmp_path / "backup.sqlite")
    picture = upload_media(study, PNG)
    update_step(study, 0, text=picture["markdown"])
    run_participant(study, anonymous_client)
    run_command(db, tmp_path, "restore", tmp_path / "backup.sqlite")
    assert study.call_api("GET", f"/media/{name}").content == LONG_VIDEO
    assert study.call_api("GET", f"/media/{picture['name']}").content == PNG


@sqlite_only
def test_protocol_and_ethics_pack_include_media(db, owner):
    study = create_two_arm_study(owner, ["instructions", "game"])
    register_protocol(study)
    assert not {"media", "procedure"} & set(
        list_registrations(db, study.load(db))[0].content.split('"')
    )
    file = upload_media(study, PNG)
    upload_media(study, VIDEO)
    update_step(study, 0, text=file["markdown"], wait_seconds=5)
    register_protocol(study)
    setup = list_registrations(db, study.load(db))[0].document.setup
    assert setup.media == {file["name"]: sha256(PNG).hexdigest()}
    assert setup.procedure == ("instructions: at least 5 s",)
    pack = owner.get(f"{study.url}/protocol/ethics").text
    assert f'src="{study.url}/media/{file["name"]}"' in pack
    assert "at least 5 s" in pack
