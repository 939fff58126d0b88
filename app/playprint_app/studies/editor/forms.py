"""Settings forms, generated from JSON schemas so that a step kind needs no editor code."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from playprint.core.errors import InputError
from playprint_app.accounts.access import Researcher
from playprint_app.studies import readiness
from playprint_app.studies.access import CurrentStudy
from playprint_app.studies.branching import find_rule_problems
from playprint_app.studies.editor.merging import Conflict, Values, merge_values
from playprint_app.studies.service import prepare_protocol, revise_study
from playprint_app.web.forms import (
    Schema,
    get_schema,
    get_widget,
    label_errors,
    read_values,
    validate_values,
)
from playprint_app.web.pages import Db, PostedForm, redirect, render

_VALUES: TypeAdapter[Values] = TypeAdapter(Values)


@dataclass(frozen=True)
class FormInput:
    """A control of `studies/_form.html`. `children` are a group's fields or a list's items."""

    name: str
    widget: str
    label: str
    hint: str
    value: Any
    options: dict[str, str]
    children: list[FormInput]

    @property
    def key(self) -> str:
        """The last component of the dotted `name`."""
        return self.name.rpartition(".")[2]


def _build_input(node: Schema, value: Any, name: str = "") -> FormInput:
    widget, children = get_widget(node), []
    prefix = f"{name}." if name else ""
    if widget == "group":
        for key, child in node["properties"].items():
            child_value = (value or {}).get(key, child.get("default"))
            children.append(_build_input(child, child_value, prefix + key))
    elif widget == "list":
        for index, item in enumerate(value or ()):
            children.append(_build_input(node["items"], item, f"{prefix}{index}"))
    elif widget == "lines":
        value = "\n".join(map(str, value or ()))
    elif widget == "number" and not isinstance(value, str):
        is_unset = value is None or (value == node.get("default") and abs(value) > 1e9)
        value = "" if is_unset else f"{value:.15g}"
    options = {key: node.get("labels", {}).get(key, key) for key in node.get("enum", ())}
    hint = "" if widget == "group" else node.get("description", "")
    label = node["items"]["label"] if widget == "list" else node["label"]
    return FormInput(name, widget, label, hint, value, options, children)


def _dump_values(settings: BaseModel) -> Values:
    """Returns the JSON value of each field, including those that dumps omit at their default."""
    values = settings.model_dump(mode="json")
    return {k: values[k] if k in values else to_jsonable_python(v) for k, v in settings}


class _UnconfirmedWarningError(InputError):
    """A change gives an open study a new warning, so the researcher must save it again."""


@dataclass(frozen=True)
class StudyEditor:
    """The dependencies of a request that displays or changes a study's settings."""

    request: Request
    db: Db
    user: Researcher
    study: CurrentStudy
    form: PostedForm

    @property
    def is_stale(self) -> bool:
        """Whether the posted form was rendered from an earlier version of the study."""
        return self.form.get("version", str(self.study.version.id)) != str(self.study.version.id)

    def read_original(self) -> Values | None:
        """Returns the settings that the posted form was opened with, or None if it has none."""
        text = self.form.get("original")
        with label_errors({}):
            return _VALUES.validate_json(str(text)) if text else None

    def revise(self, **changes: Any) -> None:
        """Validates `changes` to the protocol's fields, and stores them as a new version."""
        db, study = self.db, self.study
        protocol = validate_values(type(study.protocol), dict(study.protocol) | changes)
        known_problems = find_rule_problems(study.protocol)
        if rule_problems := [p for p in find_rule_problems(protocol) if p not in known_problems]:
            raise InputError(" ".join(rule_problems))
        if study.state == "open" and "original" in self.form:
            prepared = prepare_protocol(db, self.user, protocol, study)
            readiness.validate_readiness(db, study, protocol=prepared)
            changed = readiness.apply_changes(study, prepared)
            problems = readiness.list_new_problems(db, study, changed)
            warnings = " ".join(problem.message for problem in problems)
            if warnings and warnings != self.form.get("confirmed_warnings"):
                raise _UnconfirmedWarningError(warnings)
        revise_study(db, self.user, study, protocol)

    def handle_form[Model: BaseModel](
        self,
        page: str,
        settings: Model,
        save: Callable[[Model], object],
        /,
        blank_values: Values | None = None,
        is_new: bool = False,
        **values: Any,
    ) -> Response:
        """Renders a settings form, or merges the posted one into `settings` and saves it.

        Args:
            page: The name of the template in `studies/`, without its suffix.
            settings: The current settings, whose type determines the form's fields.
            save: Stores validated settings. It may raise `InputError`.
            blank_values: The values of blank numbers, instead of the model's defaults.
            is_new: Whether `settings` are only defaults, which no other edit can have changed.
            **values: Template variables. `return_url` is also the redirect's target, which
                defaults to the same page.

        Returns:
            A redirect after saving. Otherwise the form, with any posted values and error.
        """
        model, stored = type(settings), _dump_values(settings)
        schema, error, conflicts = get_schema(model), None, list[Conflict]()
        field_values = original = stored
        if self.request.method == "POST":
            if not is_new:
                original = self.read_original() or ({} if self.is_stale else stored)
            field_values = read_values(schema, self.form)
            if "add" not in self.form and "remove" not in self.form:
                try:
                    submitted = validate_values(model, (blank_values or {}) | field_values)
                    merged, conflicts = merge_values(original, _dump_values(submitted), stored)
                    if not conflicts:
                        save(validate_values(model, merged))
                        return redirect(values.get("return_url", f"{self.request.url.path}?saved"))
                    # The form now shows what it would replace, so saving again overwrites it.
                    field_values, original = merged, stored
                except InputError as input_error:
                    error = input_error
        values |= {
            "study": self.study,
            "fields": {child.name: child for child in _build_input(schema, field_values).children},
            "original": json.dumps(original, ensure_ascii=False),
            "is_new": is_new,
            "error": error,
            "is_warning": isinstance(error, _UnconfirmedWarningError),
            "conflicts": [_describe_conflict(schema, conflict) for conflict in conflicts],
        }
        status = 409 if conflicts else 422 if error else 200
        return render(self.request, f"studies/{page}.html", status, **values)


def _describe_conflict(schema: Schema, conflict: Conflict) -> tuple[str, FormInput]:
    """Returns the label of the field of `conflict`, and its control with the stored value."""
    node, labels = schema, []
    for name in conflict.path:
        node = node["properties"][name]
        labels.append(node["label"])
    return ", ".join(labels), _build_input(node, conflict.stored, ".".join(map(str, conflict.path)))


Editor = Annotated[StudyEditor, Depends()]
