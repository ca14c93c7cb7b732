"""A template's declared parameters: their schema, defaults, secrets and examples."""

from collections.abc import Iterator
from typing import Any

import jsonschema_rs

from gateway.common import jsoncodec
from gateway.rendering.errors import RenderError, pointer_to
from gateway.rendering.values import MASK

_BY_FORMAT = {
    "email": "someone@example.com",
    "idn-email": "someone@example.com",
    "uri": "https://example.com/",
    "iri": "https://example.com/",
    "date": "2030-01-31",
    "date-time": "2030-01-31T09:30:00Z",
    "time": "09:30:00Z",
    "duration": "P1D",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
}


def compile_schema(schema: dict[str, Any]) -> jsonschema_rs.Validator:
    """Raises ValueError. The mask keeps values out of every message."""
    return jsonschema_rs.Draft202012Validator(
        schema, validate_formats=True, ignore_unknown_formats=False, offline=True, mask="the value"
    )


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema and all those inside it."""
    if isinstance(schema, list):
        for each in schema:
            yield from subschemas(each)
    elif isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            if key in ("properties", "patternProperties", "$defs", "dependentSchemas") and isinstance(value, dict):
                yield from subschemas(list(value.values()))
            elif key not in ("default", "examples", "enum", "const", "dependentRequired"):
                yield from subschemas(value)


class Parameters:
    def __init__(self, declared: dict[str, dict[str, Any]]) -> None:
        self.declared = declared
        self.defaults = {name: schema["default"] for name, schema in declared.items() if "default" in schema}
        self.secret_names = frozenset(
            name for name, schema in declared.items() if any(each.get("writeOnly") for each in subschemas(schema))
        )
        self.schema: dict[str, Any] = {
            "type": "object",
            "properties": {name: _self_contained(name, schema) for name, schema in declared.items()},
            "required": [name for name in declared if name not in self.defaults],
        }
        self._validator = compile_schema(self.schema)

    def prepare(self, given: dict[str, Any]) -> dict[str, Any]:
        try:
            valid = self._validator.is_valid(given)
        except ValueError:
            valid = False
        if not valid:
            self._refuse(given)
        return self.defaults | given if self.defaults else given

    def _refuse(self, given: dict[str, Any]) -> None:
        try:
            # The validator takes no subclass of float, so a long number is judged as the nearest plain one.
            self._validator.validate(_plain_floats(given))
        except jsonschema_rs.ValidationError as error:
            steps, message = list(error.instance_path), error.message
            if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Required):
                steps, message = [*steps, error.kind.property], "is required"
            if len(steps) > 1 and steps[0] in self.secret_names and message != "is required":
                steps = steps[:1]  # even its keys may be secret
            name = ".".join(map(str, steps))
            cause = f'parameter "{name}" {message.removeprefix("the value ")}' if steps else message
            raise RenderError(cause, pointer_to(*steps)) from None
        except (ValueError, RecursionError):
            raise RenderError("the parameters are not plain JSON") from None

    def examples(self) -> dict[str, Any]:
        """Parameters that `prepare` takes: the author's examples, else defaults, else values made up by type."""
        chosen = {name: _example(name, schema) for name, schema in self.declared.items()}
        # A default need not fit its schema: "" may stand for no link.
        unfit = {error.instance_path[0] for error in self._validator.iter_errors(chosen) if error.instance_path}
        return {
            name: value
            for name, value in chosen.items()
            if not (name in unfit and name in self.defaults and value == self.defaults[name])
        }

    def masked(self, given: dict[str, Any]) -> dict[str, Any]:
        return given | {name: _mask(given.get(name, _example(name, self.declared[name]))) for name in self.secret_names}

    def public(self, given: dict[str, Any]) -> dict[str, Any]:
        """What a webhook with no body of its own may tell."""
        if not self.declared:
            return given
        return {name: given[name] for name in self.declared if name in given and name not in self.secret_names}


def _self_contained(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    """Each parameter is a schema of its own, so "#" in a $ref starts from there."""
    if any("$ref" in each for each in subschemas(schema)):
        return {"$id": f"urn:parameter:{name.encode().hex()}", **schema}
    return schema


def _plain_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain_floats(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain_floats(each) for each in value]
    return float(value) if isinstance(value, jsoncodec.LongNumber) else value


def _example(name: str, schema: Any) -> Any:
    if not isinstance(schema, dict):
        return name
    for key in ("examples", "default", "const", "enum"):
        if key in schema and (schema[key] or key in ("default", "const")):
            return schema[key][0] if key in ("examples", "enum") else schema[key]
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return _example(name, options[0])
    kind = schema.get("type", "string")
    match kind[0] if isinstance(kind, list) else kind:
        case "integer" | "number":
            return min(max(2, schema.get("minimum", 2)), schema.get("maximum", float("inf")))
        case "boolean":
            return True
        case "array":
            return [_example(name, schema["items"])] if "items" in schema else []
        case "object":
            return {key: _example(key, each) for key, each in schema.get("properties", {}).items()}
        case "null":
            return None
    return _BY_FORMAT.get(schema.get("format", ""), name)


def _mask(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _mask(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_mask(each) for each in value]
    if isinstance(value, str):
        return MASK
    return None if value is None else False if isinstance(value, bool) else 0
