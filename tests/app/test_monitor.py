from datetime import timedelta

from tests.app.helpers import read_rows
from tests.app.study_helpers import StudyClient, run_participant

from playprint_app.studies.tables import participants


def test_median_duration_handles_odd_and_even_counts(db, owner, anonymous_client):
    study = StudyClient(
        owner, ["debrief"], payment={"fee": 3, "bonus": "none"}, conditions=["a", "b"]
    )
    medians = []
    for seconds in (900, 100.5, 300, 7000):
        run_participant(study, anonymous_client)
        participant = read_rows(db, participants)[-1]
        started = participant.ended_at - timedelta(seconds=seconds)
        with db.write() as connection:
            connection.execute(
                participants.update().filter_by(id=participant.id), {"started_at": started}
            )
        monitor = study.call_api("GET", "/monitor").json()
        medians.append(monitor["median_seconds"])
    assert medians == [900, 500.25, 300, 600]
    assert monitor["by_condition"] == {"a": {"completed": 2}, "b": {"completed": 2}}
    assert (monitor["reached"], monitor["hourly_cents"]) == ({"debrief": 4}, 1800)
