"""Exporting and importing a study as one file."""

import io
import json
import random
import struct
import zipfile

import pytest
from tests.app.helpers import COINS, POOL, import_design, read_rows
from tests.app.media_helpers import PNG, VIDEO, update_step, upload_media
from tests.app.study_helpers import (
    PID,
    PROLIFIC,
    SURVEY,
    StudyClient,
    create_auth_headers,
    run_participant,
    sqlite_only,
)

from playprint.core.errors import InputError
from playprint_app.designs.repository import get_design
from playprint_app.designs.tables import designs
from playprint_app.jobs.tables import jobs
from playprint_app.studies.archive.zip_reader import ZipReader
from playprint_app.studies.media.formats import CHUNK_BYTES
from playprint_app.studies.tables import media_chunks, studies

LONG_VIDEO = VIDEO + random.Random(0).randbytes(CHUNK_BYTES)


def read_members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def build_archive(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def set_declared_size(archive, size):
    """Overwrite the uncompressed size of the last member in the central directory."""
    offset = archive.rindex(b"PK\1\2") + 24
    return archive[:offset] + struct.pack("<I", size) + archive[offset + 4 :]


def post_archive(client, content):
    return client.post("/studies/import", files={"file": ("study.zip", content)})


def test_round_trip_keeps_settings_and_omits_secrets(db, owner, outsider, anonymous_client):
    second_game = {
        "kind": "game",
        "name": "again",
        "design": import_design(owner, POOL).split("/")[-1],
    }
    steps = ["instructions", SURVEY | {"timeout_seconds": 600}, "game", "session", second_game]
    settings = {"embed_origins": ["https://lab.example.org"], "cap": 7}
    recruitment = PROLIFIC | settings | {"later_exits": [{"completed": {"code": "LATER567"}}]}
    study = StudyClient(owner, steps, recruitment=recruitment, language="de", conditions=["a", "b"])
    video = upload_media(study, LONG_VIDEO, "clip.webm", "Ein Film")
    update_step(study, 0, text=video["markdown"], heading="How it works")  # English on purpose
    run_participant(study, anonymous_client, PROLIFIC_PID=PID, **{"answer.remark": "x"})
    content = owner.get(f"{study.url}/study.zip").content
    text = b"".join(read_members(content).values())
    secrets = PID, "DONE1234", "LATER567", study.link.split("/")[-1], "owner@example.org"
    assert [secret for secret in secrets if secret.encode() in text] == []

    url, headers = post_archive(outsider, content).url.path, create_auth_headers(outsider)
    original, copy = (
        study.call_api("GET").json(),
        outsider.get(f"/api/v1{url}", headers=headers).json(),
    )
    for index, design in ((2, COINS), (4, POOL)):
        old_id, new_id = (
            item["protocol"]["steps"][index].pop("design") for item in (original, copy)
        )
        assert (new_id != old_id, get_design(db, new_id).fingerprint) == (True, design.fingerprint)
    assert (copy["state"], copy["name"], copy["protocol"]) == (
        "draft",
        "Pilot",
        original["protocol"],
    )
    assert {key: copy["recruitment"][key] for key in settings} == settings
    assert outsider.get(f"/api/v1{url}/media", headers=headers).json() == [video]
    assert outsider.get(f"{url}/media/{video['name']}").content == LONG_VIDEO
    assert "<video" in outsider.post(f"{url}/preview").text

    # The owner's own designs are reused, also from an archive that was compressed again.
    design_count = len(read_rows(db, designs))
    members = {f"Pilot/{name}": data for name, data in read_members(content).items()}
    files = {"file": build_archive(members | {"__MACOSX/Pilot/._study.json": b"", "../x": b""})}
    assert (
        owner.post("/api/v1/studies/import", files=files, headers=study.headers).status_code == 201
    )
    assert len(read_rows(db, designs)) == design_count


@sqlite_only
def test_invalid_archive_is_rejected_and_stores_nothing(db, owner, outsider):
    study = StudyClient(owner, ["game"])
    media_path = f"media/{upload_media(study, PNG)['name']}"
    content, design_path = (
        owner.get(f"{study.url}/study.zip").content,
        f"designs/{study.design_id}.json",
    )
    members = read_members(content)
    manifest = json.loads(members["study.json"])

    def replace_member(path, data):
        return build_archive(
            {name: v for name, v in (members | {path: data}).items() if v is not None}
        )

    def replace_settings(**changes):
        return replace_member("study.json", json.dumps(manifest | changes))

    def replace_protocol(**changes):
        return replace_settings(protocol=manifest["protocol"] | changes)

    cases = [
        (b"", "not a ZIP archive"),
        (content[:-30], "not a ZIP archive"),
        (owner.get(f"{study.url}/dataset.zip").content, "has no study.json"),
        (build_archive(members, zipfile.ZIP_BZIP2), "other than deflate"),
        (build_archive({f"{n:0200}": b"" for n in range(5000)}), "too many files"),
        (replace_member("study.json", b" " * 5_000_000), "larger than 4 MB"),
        (replace_member("study.json", b"[" * 100_000), "study.json: "),
        (replace_member("study.json", b"\xff\xfe{"), "study.json: "),
        (replace_settings(format=2), "newer version"),
        (replace_protocol(steps=[{"kind": "dance", "name": "a"}]), "newer version"),
        (replace_protocol(minutes=0), "study.json: protocol.minutes"),
        (replace_protocol(payment={"endowment": 0}), "the worst loss"),  # fails in the transaction
        (replace_member(design_path, None), f"has no {design_path}"),
        (replace_member(design_path, b"{}"), f"{design_path}: "),
        (replace_member(media_path, PNG + b"x"), "does not match the hash"),
        (replace_member(media_path, b"<html>"), "is not a PNG"),
        (set_declared_size(build_archive(members), 2**32 - 2), "200 MB in total"),
        (set_declared_size(replace_member(media_path, PNG + bytes(10**7)), 100), "is corrupt"),
    ]
    tables = studies, designs, jobs, media_chunks
    stored_rows = [read_rows(db, table) for table in tables]
    for archive, expected in cases:
        response = post_archive(outsider, archive)
        assert (response.status_code, expected in response.text) == (422, True), expected
    assert [read_rows(db, table) for table in tables] == stored_rows


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_corrupt_byte_is_harmless_or_reported(compression):
    archive = build_archive({"study.json": b"content" * 9}, compression)
    for index in range(len(archive)):
        for value in (0, 1, 0x7F, 0xFF):
            corrupted = io.BytesIO(archive[:index] + bytes([value]) + archive[index + 1 :])
            try:
                content = ZipReader(corrupted, "study.json").read_member("study.json")
            except InputError:
                continue
            assert content == b"content" * 9
