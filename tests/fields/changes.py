"""Every honoured field, from the schema that prov prints, and the values that each is changed to."""

import copy
import fnmatch
import itertools
import re
from pathlib import Path

import yaml

CASES = yaml.safe_load(Path(__file__).with_name("cases.yaml").read_text())
# The name under which a map of sections, such as `prov.charts`, has its one item.
ITEM = "web"


def honoured_fields(schema):
    """Each as its dotted path with its own schema. A list stands for its first item."""
    fields = {}
    for case in schema["allOf"]:
        properties = case["then"]["properties"]
        if properties["kind"]["const"] != "Stack":
            fields |= leaves(properties["spec"], properties["kind"]["const"])
    return fields


def leaves(schema, path):
    if "properties" in schema.get("items", {}):
        return leaves(schema["items"], f"{path}.0")
    if isinstance(values := schema.get("additionalProperties"), dict) and "properties" in values:
        return leaves(values, f"{path}.{ITEM}")
    if not schema.get("properties"):
        return {path: schema}
    found = {}
    for name, inner in schema["properties"].items():
        # A field that prov refuses has no type.
        if "type" in inner and not inner["description"].startswith("Has no effect"):
            found |= leaves(inner, f"{path}.{name}")
    return found


def matching(table, path):
    """The values of the table whose key, one or more patterns, fits the path."""
    return [value for key, value in table.items() if any(fnmatch.fnmatchcase(path, one) for one in key.split())]


def case_of(path):
    case = {"scene": "plain", "group": "nodes", "with": {}}
    for more in matching(CASES["fields"], path):
        case |= more
    return case


def candidates(path, schema):
    """Values of the field's type. Of a switch or a choice, the first that changes anything counts."""
    name, words = path.rsplit(".", 1)[1], schema.get("description", "")
    match schema["type"][0]:
        case "boolean":
            return [True, False]
        case "integer":
            return [max(schema.get("minimum", 0), 0) + 77]
        case "array":
            return [[choice] for choice in choices(schema["items"])] or [["planted"]]
        case "object":
            values = schema.get("additionalProperties")
            return [{"Planted": True if values and values["type"][0] == "boolean" else "x"}]
    if folder := re.search(r"must start with one of: (/[^,.]*)", words):
        return [f"{folder[1]}planted"]
    if name.lower().endswith(("request", "limit")) or "An amount such as" in words:
        return ["731m" if name.startswith("cpu") else "731Mi"]
    if "A time such as" in words:
        return ["47s"]
    if name.lower().endswith(("image", "imagename")):
        return ["registry.example.com/planted:v7"]
    return choices(schema) or ["planted"]


def choices(schema):
    return list(reversed(schema["anyOf"][0]["enum"])) if "anyOf" in schema else []


def changed(manifests, path, value, group="nodes"):
    """A copy of the manifests with one field set."""
    manifests = copy.deepcopy(manifests)
    kind, *steps = path.split(".")
    place = manifests.setdefault(group if kind == "InstanceGroup" else kind, {})
    for step, following in itertools.pairwise(steps):
        place = place[int(step)] if step.isdigit() else place.setdefault(step, [{}] if following.isdigit() else {})
    place[int(steps[-1]) if steps[-1].isdigit() else steps[-1]] = copy.deepcopy(value)
    return manifests


def letters(text):
    return re.sub(r"[^a-z0-9]", "", str(text).lower())


def texts_in(value):
    if isinstance(value, dict):
        return list(value) if "Planted" in value else texts_in(list(value.values()))
    if isinstance(value, list):
        return [text for item in value for text in texts_in(item)]
    return [] if isinstance(value, bool) or value is None else [value]


def is_named(path, value, case, preview):
    """Whether the preview has the case's own words, or else the field's name or its new value."""
    if "says" in case:
        return case["says"] in preview
    # The causes and the counts have words such as `manifest` whatever has changed.
    entries = letters(re.sub(r"\[the manifest changed\]|\nPlan: .*", "", preview, flags=re.DOTALL))
    *_, section, name = path.split(".")
    is_too_common = name in ("enabled", "name", "type", "size", "key", "path", "value", "id", "min", "max")
    words = [section if name == "enabled" else name] if name == "enabled" or not is_too_common else []
    words += [text for text in texts_in(value) if len(letters(text)) >= 2]
    return any(letters(word) in entries for word in words)
