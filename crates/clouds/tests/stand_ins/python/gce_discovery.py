"""Finds a request's method in Google's discovery documents, and checks the request against it."""

import functools
import json
import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

Json = dict[str, Any]
TYPES: dict[str, Any] = {"string": str, "boolean": bool, "integer": int, "number": (int, float), "array": list}
# The body of this method may leave out what the template in its query has.
NOT_REQUIRED = "compute.instances.insert"


class Refused(Exception):
    """Its arguments are a status, a reason and a message."""


def require(holds: Any, message: str) -> None:
    if not holds:
        raise Refused(400, "invalid", message)


def methods_in(resource: Json) -> Iterator[Json]:
    yield from resource.get("methods", {}).values()
    for child in resource.get("resources", {}).values():
        yield from methods_in(child)


@functools.cache
def document(service: str, version: str) -> tuple[Json, list[tuple[re.Pattern[str], Json]]]:
    package = find_spec("googleapiclient")
    assert package and package.origin
    folder = Path(package.origin).parent / "discovery_cache/documents"
    whole = json.loads((folder / f"{service}.{version}.json").read_text())
    paths = [(whole["servicePath"] + it.get("flatPath", it["path"]), it) for it in methods_in(whole)]
    return whole, [(re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/:]+)", path)), it) for path, it in paths]


def check_value(schemas: Json, method: str, schema: Json, value: Any, at: str) -> None:
    require(not schema.get("readOnly"), f"{at} is output only")
    schema = schemas.get(schema.get("$ref", ""), schema)
    require(isinstance(value, TYPES.get(schema["type"], dict)), f"{at} is no {schema['type']}")
    require(value in schema.get("enum", [value]), f"{at} cannot be {value}")
    if "pattern" in schema:
        texts = value if isinstance(value, list) else [value]
        require(all(re.fullmatch(schema["pattern"], it) for it in texts), f"{at} does not match {schema['pattern']}")
    if isinstance(value, list):
        for item in value:
            check_value(schemas, method, schema["items"], item, f"{at}[]")
    if isinstance(value, dict):
        fields = schema.get("properties", {})
        for key, field in fields.items():
            is_required = method in field.get("annotations", {}).get("required", []) and method != NOT_REQUIRED
            require(key in value or not is_required, f"{at}.{key} is required")
        for key, item in value.items():
            require(key in fields or "additionalProperties" in schema, f"{at} has no {key}")
            check_value(schemas, method, fields.get(key) or schema["additionalProperties"], item, f"{at}.{key}")


def check(service: str, verb: str, path: str, query: Json, body: Any) -> str:
    """Gives the method's ID."""
    whole, methods = document(service, "beta" if path.startswith("compute/beta/") else "v1")
    for pattern, method in methods:
        if method["httpMethod"] == verb and (match := pattern.fullmatch(path)):
            break
    else:
        raise Refused(404, "notFound", f"there is no method {verb} {path}")
    parameters = method["parameters"]
    for key, parameter in parameters.items():
        require(key in query or parameter["location"] == "path" or not parameter.get("required"), f"{key} is required")
        if value := match.groupdict().get(key):
            require(re.fullmatch(parameter.get("pattern", ".*"), value), f"{key} cannot be {value}")
    for key in query:
        require(key in parameters | whole["parameters"], f"{method['id']} has no parameter {key}")
    require(("request" in method) == (body is not None), f"{method['id']} has a body only if it takes one")
    if body is not None:
        check_value(whole["schemas"], method["id"], method["request"], body, "body")
    return str(method["id"])
