"""Parse submitted forms, and describe invalid input with the labels that the form shows."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData, UploadFile

from playprint.core.errors import FieldPath, InputError

type Schema = dict[str, Any]
type Labels = Mapping[str, str] | type[BaseModel]
"""The label of each field name, or a model whose schema has the labels."""

MAX_LIST_LENGTH = 100

_REQUIRED = "fill this in"
_MESSAGES_BY_CODE = {
    "missing": _REQUIRED,
    "json_invalid": "this is not valid JSON",
    **dict.fromkeys(("list_type", "tuple_type"), "give a list"),
    "extra_forbidden": "this is not a known setting",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "enter a whole number"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "enter a number"),
    **dict.fromkeys(("literal_error", "enum"), "choose {expected}"),
    "greater_than": "enter a number above {gt:,.15g}",
    "greater_than_equal": "enter {ge:,.15g} or more",
    "less_than": "enter a number below {lt:,.15g}",
    "less_than_equal": "enter {le:,.15g} or less",
    "string_too_short": "use at least {min_length:,} characters",
    "string_too_long": "use at most {max_length:,} characters",
    "too_short": "give at least {min_length:,}",
    "too_long": "give at most {max_length:,}",
}


@cache
def get_schema(model: type[BaseModel]) -> Schema:
    """Return the model's JSON schema with references inlined and a `label` on every node."""
    root = model.model_json_schema()

    def resolve_node(node: Schema, name: str) -> Schema:
        title = node.get("title") if node.get("title") != name.replace("_", " ").title() else None
        if "$ref" in node:
            node = root["$defs"][node["$ref"].rpartition("/")[2]] | node
        node = {**node.get("anyOf", [{}])[0], **node}
        node["label"] = title or name.replace("_", " ").capitalize() or node.get("title", "")
        if "properties" in node:
            node["properties"] = {k: resolve_node(v, k) for k, v in node["properties"].items()}
        if "items" in node:
            # A model in a list is labelled by the list's name, never by its class name.
            item_name = name.removesuffix("s") if "$ref" in node["items"] else ""
            node["items"] = resolve_node(node["items"], item_name)
        return node

    return resolve_node(root, "")


def get_widget(node: Schema) -> str:
    """Return the name of the control that edits a schema node."""
    if node.get("widget") not in (None, "placing"):
        return str(node["widget"])
    if "const" in node:
        return "none"
    if "enum" in node:
        return "select"
    if node["type"] == "array":
        return "list" if node["items"]["type"] == "object" else "lines"
    widgets = {"object": "group", "boolean": "check", "string": "text"}
    return widgets.get(node["type"], "number")


def read_text_fields(form: Mapping[str, object]) -> dict[str, str]:
    """Return the form's non-blank text fields, stripped and with Unix line endings."""
    texts = {name: value for name, value in form.items() if isinstance(value, str)}
    return {name: _normalize_text(text) for name, text in texts.items() if text.strip()}


def get_upload(form: FormData) -> UploadFile:
    """Return the upload in the field `file` of `form`, or raise `InputError` if there is none."""
    upload = form.get("file")
    if not isinstance(upload, UploadFile) or not upload.filename:
        raise InputError("Choose a file.")
    return upload


def read_list(form: Mapping[str, object], name: str, separator: str = ",") -> list[str]:
    """Split the field `name` at `separator` and return its non-blank items, stripped."""
    return [item.strip() for item in str(form.get(name, "")).split(separator) if item.strip()]


def reject_stale_rename(form: Mapping[str, object], stored_name: str) -> None:
    """Raise `InputError` if `form` has a `previous_name` that is no longer `stored_name`."""
    if str(form.get("previous_name", stored_name)).split() != stored_name.split():
        raise InputError(
            f"Since you opened the page, this has been renamed to “{stored_name}”. Go back to "
            "rename it again."
        )


def read_values(node: Schema, form: FormData, name: str = "") -> Any:
    """Read a form that was generated from a schema, applying a list's Add or Remove button.

    Args:
        node: A node of the result of `get_schema`.
        form: The submitted form.
        name: The dotted name of the node's field; empty for the root.

    Returns:
        The unvalidated value, nested like the schema. Blank numbers are omitted.
    """
    widget, prefix = get_widget(node), f"{name}." if name else ""
    if widget == "group":
        values = {k: read_values(part, form, prefix + k) for k, part in node["properties"].items()}
        return {key: value for key, value in values.items() if value is not None}
    if widget == "list":
        item_names = [f"{prefix}{index}" for index in form.getlist(name)[:MAX_LIST_LENGTH]]
        items = [read_values(node["items"], form, n) for n in item_names if n != form.get("remove")]
        return items + [{}] * (form.get("add") == name)
    if widget == "check":
        return name in form
    if widget == "conditions":
        return [str(value) for value in form.getlist(name)]
    if widget == "none" or name not in form:
        return None
    if widget == "lines":
        return read_list(form, name, "\n")
    text = _normalize_text(str(form[name]))
    return (text or None) if widget == "number" else text


def parse_form[Model: BaseModel](
    model: type[Model], form: Mapping[str, object], labels: Mapping[str, str]
) -> Model:
    """Validate a flat form. A blank field takes its default, and lists are comma-separated.

    Args:
        model: The model to build.
        form: The submitted form.
        labels: The label of each field to read. Other fields are ignored.

    Returns:
        The validated model.

    Raises:
        InputError: If a value is invalid.
    """
    fields, texts = get_schema(model)["properties"], read_text_fields(form)
    values = {
        name: read_list(texts, name) if "items" in fields[name] else texts.get(name)
        for name in labels
    }
    with label_errors(labels):
        return model.model_validate({name: value for name, value in values.items() if value})


def validate_values[Model: BaseModel](model: type[Model], values: Mapping[str, Any]) -> Model:
    """Validate `values` as `model`, raising an `InputError` with the labels of its schema."""
    with label_errors(model):
        return model.model_validate(values)


@contextmanager
def label_errors(labels: Labels) -> Iterator[None]:
    """Pass any `ValidationError` or `InputError` that the block raises through `label_error`."""
    try:
        yield
    except ValidationError as error:
        raise label_error(InputError.from_details(error.errors()), labels) from None
    except InputError as error:
        raise label_error(error, labels) from None


def label_error(error: InputError, labels: Labels) -> InputError:
    """Reword an error for the user who submitted the form.

    Args:
        error: The error, with field names as the model has them.
        labels: The form's labels.

    Returns:
        An error without pydantic's wording, whose path starts at the form's field. If no
        field on the path has a label, the path and the label are unchanged.
    """
    node, labels_by_name = (get_schema(labels), {}) if isinstance(labels, type) else ({}, labels)
    path: FieldPath = ()
    path_labels: list[str] = []
    for part in error.path:
        if isinstance(part, int) and "items" in node:
            node = node["items"]
            noun = node["label"] if node.get("type") == "object" else f"{path_labels[-1]}, line"
            path_labels[-1] = f"{noun} {part + 1}"
        elif isinstance(part, int) and path and path[-1] in labels_by_name:
            path_labels.append(f"item {part + 1}")
        elif part in node.get("properties", ()):
            node = node["properties"][part]
            path_labels.append(node["label"])
        elif isinstance(part, str) and part in labels_by_name:
            path_labels.append(labels_by_name[part])
        if path_labels:
            path += (part,)
    label = ", ".join(path_labels) or error.label
    return InputError(_format_message(error, node), path or error.path, label=label)


def _format_message(error: InputError, node: Schema) -> str:
    if error.code is None:
        return error.message
    if error.context.get("min_length") == 1:
        return _REQUIRED
    if error.code == "string_pattern_mismatch" and "pattern_hint" in node:
        return str(node["pattern_hint"])
    return _MESSAGES_BY_CODE.get(error.code, "this value cannot be used").format_map(error.context)


def _normalize_text(text: str) -> str:
    return text.replace("\r\n", "\n").strip()
