"""Timing cases for pages and the JSON API, with one server per scale."""

import io
import json
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from itertools import count

import httpx2
import sqlalchemy as sa
from benchmarks.interfaces_cases import (
    FLAT,
    LINEAR,
    LONG_PAGE,
    PAGE,
    PROGRESS_PAGE,
    SLOW_PAGE,
    TimingCase,
    compile_search,
    create_command_timer,
    create_path_design,
    sample_grid_design,
)
from benchmarks.interfaces_site import Site, run_site
from benchmarks.study_load import read_cpu_seconds
from tests.app.servers import run_server

from playprint import Design
from playprint.designs import Adaptive
from playprint.designs.reference_designs import sample_gambles
from playprint.negotiation.simulation import simulate_offers
from playprint_app.designs.service import save_design
from playprint_app.jobs.tables import jobs
from playprint_app.play.tables import plays


def iter_list_cases(scale: int) -> Iterator[TimingCase]:
    with run_site() as site:
        design = sample_grid_design(8)
        with site.db.write() as connection:
            for _ in range(100 * scale):
                save_design(connection, design, owner_id=1)
        site.size = 100 * scale, "designs"
        yield site.build_case("library", PAGE, "/")
        yield site.build_case("library", LONG_PAGE, "/api/v1/designs")
        yield site.build_case("designs to compare", PAGE, "/designs/compare")
        yield site.build_case("new design", PAGE, "/designs/new")
        site.size = 200 * scale, "jobs"
        yield site.build_case("jobs", PAGE, "/jobs")
        yield site.build_case("jobs", LONG_PAGE, "/api/v1/jobs")
        site.execute_statement(jobs.update().values(kind="explanation", status="done"))
        site.size = 200 * scale, "analyses"
        yield site.build_case("analyses", PAGE, "/analyses")
        for _ in range(20 * scale):
            site.server.call_api("POST", "/studies", {"name": "Pilot", "design": site.design_id})
        site.size = 20 * scale, "studies"
        yield site.build_case("studies", LONG_PAGE, "/studies")
        yield site.build_case("studies", LONG_PAGE, "/api/v1/studies")


def iter_design_cases(scale: int) -> Iterator[TimingCase]:
    with run_site() as site:
        fixed = sample_grid_design(8 * scale)
        site.size = 8 * scale, "boards"
        yield from _iter_design_page_cases(site, fixed)
        site.size = 18 * scale, "in a pool"
        yield from _iter_design_page_cases(site, sample_grid_design(18 * scale, rounds=8))
        gambles = sample_gambles(150 * scale)
        site.size = len(gambles), "gambles"
        pool = Design(model=fixed.model, boards=gambles, adaptive=Adaptive(rounds=40))
        yield from _iter_design_page_cases(site, pool)
        yield site.build_case(
            "import", SLOW_PAGE, "/designs/import", files={"file": pool.to_json().encode()}
        )
        yield site.build_case(
            "import", SLOW_PAGE, "/api/v1/designs", json=pool.model_dump(mode="json")
        )
        yield site.build_case("design file", LONG_PAGE, f"/api/v1/designs/{site.add_design(pool)}")

        site.size = 15 * scale, "moves"
        report = f"/designs/{site.add_design(create_path_design(15 * scale))}/report"
        yield site.build_job_case("report", report, data={})
        yield site.build_case("report", PAGE, report)


def _iter_design_page_cases(site: Site, design: Design) -> Iterator[TimingCase]:
    base_url, counter = f"/designs/{site.add_design(design)}", count(1)

    def edit(part: str) -> None:
        cell = {"board": 1, "row": 1, "col": 2, "payoff": next(counter)}
        site.send_request(f"{base_url}/edit/{part}", data={"cells": json.dumps([cell])})

    def plan() -> None:
        population = f"loss_aversion.mean={2 + next(counter) / 100}&loss_aversion.sd=0.5"
        site.send_request(f"{base_url}/planner?trait=loss_aversion&difference=0.3&{population}")

    yield site.build_case("design", PAGE, base_url)
    yield site.build_case("editor", PAGE, f"{base_url}/edit")
    yield site.build_case("editor, a change", PAGE, partial(edit, "view"))
    site.send_request(f"{base_url}/edit/score", data={"cells": "[]"})  # as opening the editor does
    yield site.build_case("editor, its score", PROGRESS_PAGE, partial(edit, "score"))._replace(
        is_repeatable=False
    )
    yield site.build_case("planner", PROGRESS_PAGE, plan)._replace(is_repeatable=False)

    playtest, sequence = site.send_request(f"{base_url}/playtest", data={}).url.path, count(1)

    def move() -> None:
        form = {"sequence": next(sequence), "action": "stay"}
        site.send_request(playtest, data=form, headers={"X-Fragment": "true"})

    for _ in range(0 if design.adaptive else design.total_moves - 10):
        move()
    yield site.build_case("playtest move", LONG_PAGE, move)
    play_id = site.db.fetch_scalar(sa.select(sa.func.max(plays.c.id)))
    yield site.build_case("replay", LONG_PAGE, f"/plays/{play_id}?moves={design.total_moves}")


def iter_study_cases(scale: int) -> Iterator[TimingCase]:
    with run_site() as site:
        design_id = site.design_id
        site.add_network(design_id, sample_grid_design(8))
        study_id, link = site.open_study(design=design_id)
        base_url, api = f"/studies/{study_id}", f"/api/v1/studies/{study_id}"
        yield from site.iter_bot_cases(study_id, 10 * scale)

        analysis = {"game": f"{design_id}:1"}
        site.multiply_participants(study_id, 3)
        yield site.build_job_case("analysis", f"{base_url}/results", data=analysis)
        site.multiply_participants(study_id, 5)
        rows = "".join(f"{n},{n % 50}\n" for n in range(1, site.size[0] + 1))
        upload = {"table": ("ages.csv", f"participant,age\n{rows}".encode())}
        yield site.build_case(
            "upload covariates", PROGRESS_PAGE, f"{base_url}/results", data=analysis, files=upload
        )
        site.execute_statement(
            jobs.delete().where(jobs.c.kind == "results", jobs.c.status != "done")
        )

        site.multiply_participants(study_id, 4)
        yield site.build_case("joining", PAGE, link)
        yield site.build_case("joining, Start", PAGE, link, data={})
        yield site.build_case("monitor", PAGE, f"{base_url}/monitor")
        yield site.build_case("monitor", PAGE, f"{api}/monitor")
        for page in ("projector", "participants/1", "pay", "data", "protocol"):
            yield site.build_case(page.removesuffix("s/1"), PAGE, f"{base_url}/{page}")
        yield site.build_case("results", PAGE, f"{base_url}/results")
        yield site.build_case("steps", PAGE, base_url)
        site.server.call_api("PATCH", base_url, {"recruitment": {"way": "personal"}})
        site.send_request(f"{base_url}/links", data={"count": site.size[0]})
        yield site.build_case("recruit, with personal links", PAGE, f"{base_url}/recruit")
        site.send_request(f"{base_url}/bonuses", data={})
        yield site.build_case("bonus file", LONG_PAGE, f"{api}/bonuses/1.csv")
        for feature, url in {
            "moves.csv": f"{base_url}/tables/moves.csv",
            "moves as JSON": f"{api}/tables/moves",
            "participants.csv": f"{base_url}/tables/participants.csv",
            "Psych-DS": f"{api}/dataset.zip",
        }.items():
            yield site.build_case(feature, LINEAR, url)._replace(is_repeatable=False)
        site.build_latency_case("nothing", "/health").measure()  # warms the design's caches
        for page in ("monitor", "projector", "results", "tables/participants.csv"):
            yield site.build_latency_case(page.removeprefix("tables/"), f"{base_url}/{page}")

        site.execute_statement(
            plays.update().where(plays.c.design_id == design_id).values(kind="shared")
        )
        site.size = site.size[0], "plays"
        yield site.build_case("plays", PAGE, f"/designs/{design_id}/plays")
        for file in ("moves.csv", "traits.csv"):
            yield site.build_case(file, LINEAR, f"/designs/{design_id}/{file}")._replace(
                is_repeatable=False
            )
        yield from _iter_admin_cases(site)


def _iter_admin_cases(site: Site) -> Iterator[TimingCase]:
    file, restored_directory = site.directory / "backup.sqlite", site.directory / "restored"
    for name, directory in (("backup", site.directory), ("restore", restored_directory)):
        measure = create_command_timer(name, file, "--data-dir", directory)
        yield TimingCase(name, "command", *site.size, LINEAR, measure, is_repeatable=False)

    def start() -> float:
        settings = {"PLAYPRINT_DATA_DIR": str(restored_directory), "PLAYPRINT_DATABASE_URL": ""}
        with (
            redirect_stdout(io.StringIO()),
            run_server(restored_directory, first_start=False, **settings) as server,
        ):
            httpx2.get(f"{server.url}/sign-in", timeout=60, trust_env=False).raise_for_status()
            return read_cpu_seconds(server.process.pid)

    yield TimingCase(
        "serve, to the first page", "command", *site.size, FLAT, start, is_repeatable=False
    )


def iter_negotiation_cases(scale: int) -> Iterator[TimingCase]:
    with run_site() as site:
        steps = [{"kind": kind, "name": kind} for kind in ("svo", "negotiation")]
        study_id, _ = site.open_study(protocol={"steps": steps, "external_consent": True})
        base_url = f"/studies/{study_id}"
        yield from site.iter_bot_cases(study_id, 5 * scale)
        site.multiply_participants(study_id, 40)
        yield site.build_case("monitor", PAGE, f"{base_url}/monitor")
        yield site.build_case("offers.csv", LINEAR, f"{base_url}/tables/offers.csv")._replace(
            is_repeatable=False
        )
        yield site.build_case("explain a study, its form", PAGE, f"{base_url}/explain")
        form = {"steps": "negotiation", "by": "svo_group"}
        yield site.build_case(
            "explain a study, starting", PROGRESS_PAGE, f"{base_url}/explain", data=form
        )

        def upload(participant_count: int) -> dict[str, tuple[str, bytes]]:
            site.size = participant_count, "people"
            return {
                "file": (
                    "offers.csv",
                    simulate_offers(participant_count).to_csv(index=False).encode(),
                )
            }

        files = upload(200 * scale)
        yield site.build_case("upload offers", SLOW_PAGE, "/analyses/explain", files=files)
        compile_search()
        files = upload(4 * scale)
        yield site.build_job_case(
            "explain, without shuffles", "/analyses/explain", files=files, data={"shuffles": 0}
        )
        analysis_url = f"/analyses/{site.get_latest_job_id()}"
        yield site.build_case("explanation", PAGE, analysis_url)
        yield site.build_case("explanation's report", LONG_PAGE, f"{analysis_url}/view/report")
