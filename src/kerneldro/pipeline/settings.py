"""Check a configuration against the schemas, and put it in one canonical form."""

import difflib
import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from kerneldro import catalogue

Settings = dict[str, Any]

_WANTED = {
    "integer": "a whole number",
    "number": "a finite number",
    "string": "text",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping of keys to values",
    "null": "empty",
}
_LIMITS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be above {}",
    "exclusiveMaximum": "must be below {}",
    "minItems": "needs at least {} value(s)",
    "maxItems": "takes at most {} values",
    "minLength": "must not be empty",
}


@contextmanager
def configuration_errors() -> Iterator[None]:
    """Stop with the message alone, before any job starts."""
    try:
        yield
    except (ValueError, ImportError) as error:
        sys.exit(f"kerneldro cannot run this configuration:\n{error}")


def load_schema(root: Path) -> Settings:
    """Read `config.schema.yaml`, with every other `NAME.schema.yaml` as its section NAME.

    Its `default` is the workflow's own config.yaml, the one place where defaults stand.
    """
    schemas = {
        path.name.split(".")[0]: _read(path)
        for path in sorted(root.glob("workflow/schemas/*.schema.yaml"))
    }
    top: Settings = schemas.pop("config")
    top["properties"].update(schemas)
    schemas["studies"]["additionalProperties"]["properties"] |= schemas["study_defaults"][
        "properties"
    ]
    of_study = schemas["studies"]["additionalProperties"]["properties"]
    schemas["suite"]["properties"] |= {
        name: of_study[name] for name in ("balls", "methods", "seed")
    }
    schemas["own_data"]["properties"]["methods"] = of_study["methods"]
    _spell_out_names(top)
    return top | {"default": _read(root / "config" / "config.yaml")}


def _read(path: Path) -> Any:
    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def _spell_out_names(schema: Settings) -> None:
    if "names" in schema:
        table = getattr(catalogue, schema.pop("names").upper())
        schema["enum"] = [*table, *[None] * ("null" in _types(schema))]
    for inner in [
        *schema.get("properties", {}).values(),
        *map(schema.get, ("items", "additionalProperties")),
    ]:
        if inner:
            _spell_out_names(inner)


def resolve(config: Mapping[str, Any], schema: Settings) -> Settings:
    """Return the configuration with defaults filled in, or raise ValueError with every fault."""
    import jsonschema  # Every job imports this module, and none checks settings.

    settings: Settings = _canonical(config, schema, schema.get("default"))
    errors = jsonschema.Draft202012Validator(schema).iter_errors(settings)
    faults = sorted({_describe(error) for error in errors})
    if faults:
        raise ValueError("\n".join(faults))
    return settings


def _types(schema: Settings) -> list[str]:
    kind = schema.get("type", [])
    return [kind] if isinstance(kind, str) else kind


def _canonical(value: Any, schema: Settings, default: Any = None) -> Any:
    """Undo what YAML and the command line do to values. What makes no sense is left to fail."""
    if "if" in schema:
        has_keys = isinstance(value, Mapping) and set(schema["if"]["required"]) <= set(value)
        schema = schema["then" if has_keys else "else"]
    types = _types(schema)
    if "object" in types and (value is None or isinstance(value, Mapping)):
        known, others = schema.get("properties", {}), schema.get("additionalProperties") or {}
        defaults = dict(default or {}) if isinstance(default, Mapping) else {}
        # A mapping with `partial` keeps the keys that it was given. Any other has them all.
        given = {
            **({} if schema.get("partial") else dict.fromkeys(known)),
            **defaults,
            **(value or {}),
        }
        # These names may come in any letter case.
        names = getattr(catalogue, schema["spelt"].upper()) if "spelt" in schema else ()
        return {
            str(key).lower() if str(key).lower() in names else str(key): _canonical(
                entry, known.get(key, others), defaults.get(key)
            )
            for key, entry in given.items()
        }
    if "null" in types and value in (None, "null", "~"):
        return None
    if (
        schema.get("of_vectors")
        and isinstance(value, list)
        and not any(isinstance(each, list) for each in value)
    ):
        value = [value]
    is_list = isinstance(value, list | tuple)
    if "array" in types and value is not None and (is_list or not schema.get("vector")):
        listed = value if isinstance(value, list | tuple) else [value]
        items = [_canonical(item, schema["items"]) for item in listed]
        if schema.get("vector"):
            return items
        with suppress(TypeError):
            items = list(dict.fromkeys(items))
            return items if schema.get("ordered") else sorted(items)
        return items
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return value
    if "number" in types or "integer" in types:
        with suppress(ValueError, OverflowError):
            if "number" not in types and str(value).isdigit():
                return int(value)
            number = float(value) + 0.0  # Adding zero turns -0.0 into 0.0.
            if not math.isfinite(number):
                return str(number)
            return int(number) if "number" not in types and number.is_integer() else number
    if "boolean" in types:
        return {"true": True, "false": False}.get(str(value).lower(), value)
    if "enum" in schema or (schema.get("keywords") and ".py:" not in str(value)):
        return str(value).lower()
    return str(value) if "string" in types else value


def _describe(error: Any) -> str:
    place = ".".join(part for part in error.absolute_path if isinstance(part, str))
    rule, limit, schema = error.validator, error.validator_value, error.schema
    if rule == "additionalProperties":
        known = list(schema["properties"])
        lowered = {key.lower(): key for key in known}
        lines = []
        for key in sorted(set(error.instance) - set(known)):
            close = difflib.get_close_matches(key.lower(), lowered, 1)
            hint = f" Did you mean {lowered[close[0]]!r}?" if close else ""
            lines.append(
                f"{place or 'the top level'} has no setting {key!r}.{hint} "
                f"Its settings are {', '.join(known)}."
            )
        return "\n".join(lines)
    if rule == "required":
        problem = f"needs the key {limit[0]!r}"
    elif "expected" in schema:
        problem = f"must be {schema['expected']}"
    elif "enum" in schema:
        problem = f"must be one of {', '.join(str(item) for item in schema['enum'] if item)}"
    elif rule == "type" and isinstance(error.instance, bool) and "string" in _types(schema):
        problem = "must be text: put yes, no, true and false in quotes"
    elif rule == "type":
        problem = "must be " + " or ".join(_WANTED[kind] for kind in _types(schema))
    else:
        problem = _LIMITS[rule].format(limit) if rule in _LIMITS else error.message
    return f"{place} {problem}; got {error.instance!r}."


def number_label(value: float) -> str:
    """Return a number's shortest exact spelling, for file names: 1 and 1.0 get the same one."""
    return repr(float(value)).removesuffix(".0").replace("+", "")
