"""The study editor changes nothing before Save, and never overwrites another edit silently."""

from html import unescape

from tests.app.form_helpers import press_button
from tests.app.study_helpers import SURVEY, StudyClient, sqlite_only

pytestmark = sqlite_only


def test_new_step_is_added_only_by_save_and_only_once(db, owner):
    study = StudyClient(owner)
    before = study.load(db)
    page = press_button(owner, owner.get(study.url), "Instructions")
    assert press_button(owner, page, "Save", heading="").status_code == 422
    assert study.load(db) == before
    for _ in range(2):
        assert press_button(owner, page, "Save", heading="Last words").url.path == study.url
    assert [step.heading for step in study.load(db).protocol.steps[-3:]] == [
        "The game",
        "Last words",
        "About this study",
    ]


def test_copy_for_each_condition_keeps_edits(db, owner):
    study = StudyClient(owner, ["consent", "game"], conditions=["a", "b"])
    press_button(owner, owner.get(f"{study.url}/steps/0"), "Save", text="Edited terms.", vary="")
    copies = [(step.conditions, step.text) for step in study.load(db).protocol.steps[:2]]
    assert copies == [(("a",), "Edited terms."), (("b",), "Edited terms.")]


def test_edits_from_two_tabs_are_merged_or_reported(owner):
    study = StudyClient(owner, state="draft")
    for page, path, (field, first, second), (other_field, other_value) in (
        ("wording", "protocol.texts", ("start", "Begin here", "Go now"), ("finish", "Done")),
        ("pay", "protocol.payment", ("fee", 2.25, 3.75), ("per_point", 0.5)),
        ("settings", "protocol", ("title", "First title", "Second title"), ("language", "de")),
        ("recruit", "recruitment", ("cap", 1234, 4321), ("idle_minutes", 45)),
        ("steps/0", "protocol.steps.0", ("text", "First text", "Second text"), ("agree", "Yes")),
    ):

        def read_stored(name, path=path):
            value = study.call_api("GET").json()
            for key in path.split("."):
                value = value[int(key) if key.isdecimal() else key]
            return value[name]

        tabs = [owner.get(f"{study.url}/{page}") for _ in range(3)]
        assert press_button(owner, tabs[0], "Save", **{field: first}).status_code == 200
        assert press_button(owner, tabs[1], "Save", **{other_field: other_value}).status_code == 200
        conflict = press_button(owner, tabs[2], "Save", **{field: second})
        assert conflict.status_code == 409, page
        assert f">{first}</dd>" in conflict.text
        assert (read_stored(field), read_stored(other_field)) == (first, other_value), page
        assert press_button(owner, conflict, "Save").status_code == 200
        assert (read_stored(field), read_stored(other_field)) == (second, other_value), page


def test_conflict_is_detected_after_invalid_input_and_added_question(db, owner):
    study = StudyClient(owner, [SURVEY], state="draft")
    first_tab, second_tab = (owner.get(f"{study.url}/steps/0") for _ in range(2))
    press_button(owner, first_tab, "Save", **{"questions.1.text": "Which hand?"})
    page = press_button(owner, second_tab, "Add another question")
    page = press_button(owner, page, "Save", **{"questions.4.text": "Your town?"})
    assert page.status_code == 422
    valid_fields = {"questions.4.name": "town", "questions.4.type": "text"}
    page = press_button(owner, page, "Save", **valid_fields)
    assert page.status_code == 409 and "Which hand?" in page.text.partition("</dl>")[0]
    assert len(study.load(db).protocol.steps[0].questions) == 4


def test_stale_step_form_is_saved_to_its_step_after_other_edits(db, owner):
    study = StudyClient(owner)
    page = owner.get(f"{study.url}/steps/1")
    press_button(owner, owner.get(f"{study.url}/settings"), "Save", title="New title")
    owner.post(f"{study.url}/steps/1/down")
    assert press_button(owner, page, "Save", text="New rules.").url.path == study.url
    protocol = study.load(db).protocol
    assert (protocol.title, protocol.steps[2].text) == ("New title", "New rules.")


def test_form_of_removed_step_keeps_text_and_can_add_it_again(db, owner):
    study = StudyClient(owner)
    page = owner.get(f"{study.url}/steps/1")
    owner.post(f"{study.url}/steps/1/remove")
    page = press_button(owner, page, "Save", text="New rules.")
    assert "was removed" in page.text and len(study.load(db).protocol.steps) == 5
    press_button(owner, page, "Save")
    assert study.load(db).protocol.steps[-2].text == "New rules."


def test_stale_form_without_original_values_is_a_conflict(db, owner):
    study = StudyClient(owner, state="draft")
    version_id = study.load(db).version.id
    owner.post(f"{study.url}/wording", data={"start": "Begin"})
    stale = owner.post(f"{study.url}/wording", data={"version": version_id, "finish": "Done"})
    assert (stale.status_code, study.load(db).protocol.texts.start) == (409, "Begin")


def test_condition_is_renamed_in_steps_until_someone_has_taken_part(db, owner, anonymous_client):
    steps = [{"kind": "instructions", "conditions": ["a"]}, "game"]
    study = StudyClient(owner, steps, conditions=["a", "b"])
    url = f"{study.url}/settings"
    press_button(owner, owner.get(url), "Save", conditions="warned\r\nb")
    assert study.load(db).protocol.steps[0].conditions == ("warned",)
    study.enrol(anonymous_client)
    page = press_button(owner, owner.get(url), "Save", conditions="x\r\ny")
    assert "would split their group" in unescape(page.text)
    assert study.load(db).protocol.conditions == ("warned", "b")


def test_stale_rename_is_refused(owner):
    study = StudyClient(owner)
    for url in (study.url, f"/designs/{study.design_id}"):
        first_tab, second_tab = owner.get(url), owner.get(url)
        press_button(owner, first_tab, "Rename", name="First name")
        page = press_button(owner, second_tab, "Rename", name="Second name")
        assert page.status_code == 422 and "renamed to “First name”" in page.text
        assert press_button(owner, owner.get(url), "Rename", name="Second name").status_code == 200
