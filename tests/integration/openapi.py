"""Holding replies against dashboard/openapi.yaml."""

import re

import jsonschema
import yaml

from support import ROOT

DESCRIPTION = yaml.safe_load((ROOT / "dashboard/openapi.yaml").read_text())
RESOLVER = jsonschema.RefResolver.from_schema(DESCRIPTION)


def resolved(node):
    return RESOLVER.resolve(node["$ref"])[1] if "$ref" in node else node


def operation_of(path):
    (operation,) = DESCRIPTION["paths"][re.sub("(?<=/runs/)[^/]+", "{uid}", path)].values()
    return operation


def parameters_of(path):
    parameters = map(resolved, operation_of(path).get("parameters", []))
    return [parameter["name"] for parameter in parameters if parameter["in"] == "query"]


def undocumented(value, schema):
    """The schemas leave room for later members, so a validator does not find these."""
    if isinstance(value, list):
        return [name for item in value for name in undocumented(item, schema["items"])]
    parts = [schema, resolved(schema), *resolved(schema).get("oneOf", [])]
    if not isinstance(value, dict) or "additionalProperties" in schema:
        return []
    known = {name: member for part in parts for name, member in part.get("properties", {}).items()}
    return [
        found
        for name in value
        for found in (undocumented(value[name], known[name]) if name in known else [name])
    ]


def check(path, status, document):
    """Returns the document."""
    responses = operation_of(path)["responses"]
    schema = resolved(responses.get(str(status)) or responses["default"])["content"]["application/json"][
        "schema"
    ]
    jsonschema.Draft202012Validator(schema, resolver=RESOLVER).validate(document)
    assert undocumented(document, schema) == []
    return document
