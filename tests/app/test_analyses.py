import html
import io
from base64 import b64encode

from tests.app.helpers import PATH, import_design, read_csv, read_rows, run_job
from tests.app.study_helpers import sqlite_only

from playprint import acba
from playprint.negotiation.simulation import simulate_offers
from playprint_app.analyses import reproduction
from playprint_app.analyses.uploads import MAX_TABLE_MB
from playprint_app.jobs.tables import job_files, jobs

OFFERS = simulate_offers(8)
CSV = OFFERS.to_csv(index=False).encode()
FAST_OPTIONS = {"max_length": 3, "shuffles": 0, "method": "enumeration"}
IMAGE = b'<svg xmlns="http://www.w3.org/2000/svg"/>'


def submit_explanation(client, table=CSV, name="offers.csv", **options):
    return client.post(
        "/analyses/explain", data=FAST_OPTIONS | options, files={"file": (name, table)}
    )


def finish_job(db, response):
    assert response.status_code == 200, response.text
    job_id = response.url.path.split("/")[-1]
    run_job(db, job_id)
    return job_id


@sqlite_only
def test_uploaded_workbook_produces_same_files_as_python_api(db, owner):
    workbook = io.BytesIO()
    OFFERS.to_excel(workbook, index=False)
    job_id = finish_job(
        db, submit_explanation(owner, workbook.getvalue(), "Pilot.XLSX", groups="svo, strategy")
    )
    expected = acba.explain(CSV, acba.Request(groups=("svo", "strategy"), **FAST_OPTIONS))
    page = html.unescape(owner.get(f"/analyses/{job_id}").text)
    assert expected.findings.summary()[0] in page
    for name, content in (expected.files | {"input.xlsx": workbook.getvalue()}).items():
        assert f"/jobs/{job_id}/files/{name}" in page
        assert owner.get(f"/jobs/{job_id}/files/{name}").content == content
    report = owner.get(f"/analyses/{job_id}/view/report").text
    assert "<svg" in report
    assert expected.files["report.html"].decode().partition("<body>")[2] in report


@sqlite_only
def test_explanation_uses_named_target_and_feature_columns(db, owner):
    table = "Auction;Value;Last price;Bid\n" + "".join(
        f"a;{value};{price};{value - price}\n"
        for value, price in ((40, 3), (27, 9), (81, 14), (55, 8), (19, 17), (64, 1))
    )
    options = {"target": "bid", "features": "value, last price", "sequence": "auction"}
    job_id = finish_job(db, submit_explanation(owner, table.encode(), **options))
    (row,) = read_csv(owner.get(f"/jobs/{job_id}/files/programs.csv").content)
    assert (row["program"].lower(), float(row["rmse"])) == ("(value-last_price)", 0)


def test_invalid_upload_is_rejected_and_not_stored(db, owner):
    for table, options, message in (
        (b"a,b\n1,2\n", {}, "negotiation_id"),
        (CSV.replace(b"simulated-002,3", b"simulated-002,third"), {}, "column round: 'third'"),
        (CSV, {"groups": "age"}, "no column age"),
        (CSV, {"target": "round"}, "both the target column and its feature columns"),
        (CSV, {"constants": "1, two"}, "Constants, item 2: enter a number"),
    ):
        response = submit_explanation(owner, table, seed="17", **options)
        assert response.status_code == 422
        assert message in html.unescape(response.text)
        assert 'value="17"' in response.text
    page = submit_explanation(owner, b" " * (MAX_TABLE_MB * 10**6 + 1))
    assert (page.status_code, "larger than the limit of 20 MB" in page.text) == (413, True)
    assert read_rows(db, jobs) == read_rows(db, job_files) == []


def test_analysis_and_input_are_private_and_deletable(db, owner, outsider):
    job_id = submit_explanation(owner, name="<b>.csv").url.path.split("/")[-1]
    assert "&lt;b&gt;.csv" in owner.get("/analyses").text
    assert job_id not in outsider.get("/analyses").text
    assert outsider.get(f"/jobs/{job_id}/files/input.csv").status_code == 404
    assert outsider.post(f"/analyses/{job_id}/delete").status_code == 404
    assert owner.get(f"/jobs/{job_id}/files/input.csv").content == CSV
    assert "Nothing was erased" in owner.post(f"/analyses/{job_id}/delete").text
    assert read_rows(db, job_files)
    owner.post(f"/analyses/{job_id}/delete", data={"confirmation": "Erase"})
    run_job(db, job_id)
    assert read_rows(db, jobs) == read_rows(db, job_files) == []


def test_other_jobs_cannot_be_deleted_as_analyses(db, owner):
    import_design(owner, PATH)
    assert owner.post(f"/analyses/{read_rows(db, jobs)[0].id}/delete").status_code == 404


@sqlite_only
def test_report_is_shown_as_stored_under_its_own_policy(db, owner, monkeypatch):
    class StubReproduction:
        """Replaces `Reproduction`, which takes minutes and is tested separately."""

        progress = 1

        def __init__(self, quick, seed):
            self.settings = f"quick {quick}, seed {seed}"

        def result(self):
            image = f'<img src="data:image/svg+xml;base64,{b64encode(IMAGE).decode()}">'
            body = f'<p style="--share:5%">{self.settings}</p>{image}'
            page = f"<head><style>p {{ color: red }}</style></head><body>{body}</body>"
            return {"report.html": page.encode()}

    monkeypatch.setattr(reproduction, "Reproduction", StubReproduction)
    job_id = finish_job(db, owner.post("/analyses/reproduce", data={"quick": "false", "seed": 3}))
    page = owner.get(f"/analyses/{job_id}/view/report")
    assert "<style>p { color: red }</style>" in page.text
    assert '<p style="--share:5%">quick False, seed 3</p>' in page.text
    assert f"base64,{b64encode(IMAGE).decode()}" in page.text
    assert f'<a href="/analyses/{job_id}">' in page.text
    (policy,) = page.headers.get_list("content-security-policy")
    assert dict(directive.split(" ", 1) for directive in policy.split("; ")) == {
        **dict.fromkeys(("default-src", "script-src", "form-action"), "'none'"),
        **dict.fromkeys(("base-uri", "frame-ancestors"), "'none'"),
        "style-src": "'self' 'unsafe-inline'",
        "img-src": "'self' data:",
    }
    assert page.headers["x-content-type-options"] == "nosniff"
    download = owner.get(f"/jobs/{job_id}/files/report.html")
    assert download.headers["content-disposition"].startswith("attachment")
    assert "<style>" in download.text
