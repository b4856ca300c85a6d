"""Holds each request to Google's own description of its API."""

import dataclasses
import functools
import importlib.metadata
import json
import re
import urllib.parse
from collections.abc import Iterator

from .exchange import Json, Violation, unimplemented

DOCUMENTS = ["compute.v1", "storage.v1", "dns.v1", "iam.v1", "cloudkms.v1"]
DOCUMENTS += ["cloudresourcemanager.v1", "cloudresourcemanager.v3"]
# To pass over one of these would be to give a wrong answer.
UNIMPLEMENTED = {"fields", "orderBy", "endOffset", "softDeleted", "predefinedDefaultObjectAcl"}
TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "array": (list,),
    "object": (dict,),
}
PLACEHOLDER = re.compile(r"\{(\+?)(\w+)\}")


@dataclasses.dataclass
class Method:
    description: Json
    document: Json

    @property
    def id(self) -> str:
        return str(self.description["id"])

    @property
    def template(self) -> str:
        return f"/{self.document['servicePath']}{self.description.get('flatPath', self.description['path'])}"

    def match(self, path: str) -> dict[str, Json] | None:
        """The parameters in a path, if it is this method's."""
        if not re.fullmatch(PLACEHOLDER.sub("[^/]+", self.template), path):
            return None
        template = f"/{self.document['servicePath']}{self.description['path']}"
        found = re.fullmatch(PLACEHOLDER.sub(lambda m: f"(?P<{m[2]}>{'.+' if m[1] else '[^/]+'})", template), path)
        return found and {name: urllib.parse.unquote(value) for name, value in found.groupdict().items()}

    def parameters(self, given: dict[str, list[str]]) -> dict[str, Json]:
        declared = self.document["parameters"] | self.description.get("parameters", {})
        if missing := [name for name, rule in declared.items() if rule.get("required") and name not in given]:
            raise Violation(f"{self.id} needs the parameter {missing[0]}")
        checked = {}
        for name, texts in given.items():
            if not (rule := declared.get(name)):
                raise Violation(f"{self.id} has no parameter {name}")
            if name in UNIMPLEMENTED:
                raise unimplemented(f"the parameter {name}")
            if len(texts) > 1 and not rule.get("repeated"):
                raise Violation(f"{self.id} takes {name} once")
            values = [self._parameter(name, rule, text) for text in texts]
            checked[name] = values if rule.get("repeated") else values[0]
        return checked

    def _parameter(self, name: str, rule: Json, text: str) -> Json:
        # Downloads are described apart from the values of `alt`.
        if (name, text) == ("alt", "media") and self.description.get("supportsMediaDownload"):
            return text
        is_literal = rule["type"] != "string" and re.fullmatch(r"true|false|-?(0|[1-9]\d*)", text)
        return self._conform(json.loads(text) if is_literal else text, rule, name)

    def body(self, body: Json) -> Json:
        """The body as Google stores it."""
        if "request" not in self.description and body:
            raise Violation(f"{self.id} takes no body")
        return self._conform(body or {}, self.description.get("request", {"type": "any"}), "resource")

    def _conform(self, value: Json, rule: Json, place: str) -> Json:
        def refuse(why: str) -> Violation:
            return Violation(f"{self.id}: Invalid value for field '{place}': {why}")

        rule = self.document["schemas"][rule["$ref"]] if "$ref" in rule else rule
        if value is None or rule["type"] == "any":
            return value
        if rule["type"] == "string" and rule.get("format") in ("int64", "uint64"):
            if not re.fullmatch(r"-?\d+", str(value)):
                raise refuse(f"{value!r} is not a whole number")
            return str(value)
        if type(value) not in TYPES[rule["type"]]:
            raise refuse(f"expected {rule['type']}, not {type(value).__name__}")
        if "enum" in rule and value not in rule["enum"]:
            raise refuse(f"{value!r} is not one of {rule['enum']}")
        if "pattern" in rule and isinstance(value, str) and not re.fullmatch(rule["pattern"], value):
            raise refuse(f"{value!r} must be a match of regex '{rule['pattern']}'")
        if rule["type"] == "integer" and not int(rule.get("minimum", value)) <= value <= int(
            rule.get("maximum", value)
        ):
            raise refuse(f"{value} is out of range")
        if isinstance(value, list):
            return [self._conform(item, rule["items"], f"{place}[{n}]") for n, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        fields, other = rule.get("properties", {}), rule.get("additionalProperties")
        for name, field in fields.items():
            if self.id in field.get("annotations", {}).get("required", []) and value.get(name) is None:
                raise refuse(f"it needs '{name}'")
        if not other and (unknown := value.keys() - fields.keys()):
            raise refuse(f"it has no field '{min(unknown)}'")
        return {name: self._conform(item, fields.get(name, other), f"{place}.{name}") for name, item in value.items()}


def described(resource: Json) -> Iterator[Json]:
    yield from resource.get("methods", {}).values()
    for inner in resource.get("resources", {}).values():
        yield from described(inner)


@functools.cache
def methods() -> list[Method]:
    package = importlib.metadata.distribution("google-api-python-client")
    files = (package.locate_file(f"googleapiclient/discovery_cache/documents/{name}.json") for name in DOCUMENTS)
    documents = (json.loads(file.read_text()) for file in files)
    return [Method(description, document) for document in documents for description in described(document)]


@functools.cache
def by_id(action: str) -> Method:
    if found := next((method for method in methods() if method.id == action), None):
        return found
    raise Violation(f"no API has the method {action}", 404)


@functools.cache
def candidates(verb: str, steps: int) -> list[Method]:
    """The most literal first, so that `projects/{p}:getIamPolicy` wins over `projects/{p}`."""
    fitting = (m for m in methods() if m.description["httpMethod"] == verb and m.template.count("/") == steps)
    return sorted(fitting, key=lambda method: -len(PLACEHOLDER.sub("", method.template)))


def route(verb: str, path: str) -> tuple[Method, dict[str, Json]]:
    for method in candidates(verb, path.count("/")):
        if (parameters := method.match(path)) is not None:
            return method, parameters
    raise Violation(f"no API has {verb} {path}", 404)
