"""OpenAPI from the msgspec classes that validate the requests, so that the two cannot differ."""

from functools import cache
from typing import Any

import msgspec
from fastapi import FastAPI, Response

from gateway.model.fields import InTenant
from gateway.model.problems import Problem
from gateway.web.wire import PROBLEM

JsonSchema = dict[str, Any]
_components: dict[str, JsonSchema] = {}


@cache
def schema(shape: Any) -> JsonSchema:
    (described,), components = msgspec.json.schema_components([shape], ref_template="#/components/schemas/{name}")
    _components.update(components)
    return described


def content(shape: Any, media_type: str = "application/json", **more: Any) -> dict[str, Any]:
    """`shape` is a type, or a JSON Schema."""
    return {"content": {media_type: {"schema": shape if isinstance(shape, dict) else schema(shape), **more}}}


def results_of(shape: Any) -> JsonSchema:
    """The reply to a bulk request."""
    items = {"anyOf": [schema(shape), schema(Problem)]}
    results = {"type": "array", "items": items, "description": "In the order of the request."}
    return {"type": "object", "properties": {"results": results}, "required": ["results"]}


def describe(
    returns: Any = None,
    *,
    status: int = 200,
    body: Any = None,
    media_type: str = "application/json",
    example: Any = None,
    other_bodies: dict[str, Any] | None = None,
    query: Any = None,
    headers: dict[str, str] | None = None,
    errors: tuple[int, ...] = (),
    other_replies: dict[int, Any] | None = None,
    keyed: bool = True,
) -> dict[str, Any]:
    """Arguments for a route's decorator. `other_bodies` are shapes by media type."""
    problem, query = content(Problem, PROBLEM), query or (InTenant if keyed else None)
    errors += (*((401, 403, 503) if keyed else ()), *((400, 413, 422) if body else ()), *((422,) if query else ()))
    responses: dict[int | str, Any] = {status: content(returns) if returns else {}}
    # Without a default, FastAPI would describe a validation error of its own shape, which is never sent.
    responses |= dict.fromkeys(sorted(set(errors)), problem) | {"default": problem} | (other_replies or {})

    fields = _components[schema(query)["$ref"].rpartition("/")[2]].get("properties", {}) if query else {}
    parameters = [{"name": name, "in": "query", "schema": _not_null(field)} for name, field in fields.items()]
    for name, text in (headers or {}).items():
        parameters.append({"name": name, "in": "header", "description": text, "schema": {"type": "string"}})

    operation: dict[str, Any] = {"parameters": parameters, "security": [{"key": []}] if keyed else []}
    if body:
        operation["requestBody"] = {"required": True} | content(body, media_type, example=example)
        for other_type, shape in (other_bodies or {}).items():
            operation["requestBody"]["content"] |= content(shape, other_type)["content"]
    return {"status_code": status, "response_class": Response, "responses": responses, "openapi_extra": operation}


def _not_null(field: JsonSchema) -> JsonSchema:
    return next((each for each in field.get("anyOf", ()) if each != {"type": "null"}), field)


def document(app: FastAPI) -> dict[str, Any]:
    whole = FastAPI.openapi(app)
    whole["components"] = {"schemas": _components, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
    return whole
