"""Prints the commands, settings and Python names of whichever triton_rag this interpreter has.

It runs under the release too, so it imports nothing from the tests.
"""

import argparse
import dataclasses
import inspect
import json
import typing

import pydantic

import triton_rag
from triton_rag import paths
from triton_rag.cli.main import build_parser
from triton_rag.settings.pipeline import Pipeline
from triton_rag.settings.recipe import Recipe

# By command or function, the arguments that a caller cannot leave out.
requires = {}


def command_facts(parser, command="triton-rag"):
    yield command
    requires[command], position = [], 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from command_facts(subparser, f"{command} {name}")
            continue
        position += not action.option_strings
        for name in action.option_strings or [f"argument {position}"]:
            yield f"{command} {name}"
            yield from (f"{command} {name} = {choice}" for choice in action.choices or ())
            yield from (f"{command} {name} takes {count}" for count in _value_counts(action))
            if action.required and action.nargs != "*":
                requires[command].append(name)


def _value_counts(action):
    counts = {
        0: ["no value"],
        None: ["one value"],
        "?": ["no value", "one value"],
        "+": ["one value", "many values"],
        "*": ["no value", "one value", "many values"],
    }
    return counts[action.nargs] + ["repeats"] * isinstance(action, argparse._AppendAction)


def schema_facts(model, name):
    schema = model.model_json_schema()

    def walk(node, path):
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        if "type" in node:
            yield f"{path}: {node['type']}"
        for choice in node.get("enum", ()):
            yield f"{path} = {choice}"
        for alternative in node.get("anyOf", ()):
            yield from walk(alternative, path)
        for key, child in node.get("properties", {}).items():
            yield from walk(child, f"{path}.{key}")
        if "items" in node:
            yield from walk(node["items"], f"{path}[]")
        if "propertyNames" in node:
            yield from walk(node["propertyNames"], f"{path} key")
        if isinstance(node.get("additionalProperties"), dict):
            yield from walk(node["additionalProperties"], f"{path}.*")

    return walk(schema, name)


def class_facts(name, cls):
    yield name
    for base in cls.__mro__[1:]:
        if base.__name__ in [*triton_rag.__all__, "Exception", "BaseModel"]:
            yield f"{name} is a {base.__name__}"
    if issubclass(cls, pydantic.BaseModel):
        yield from (f"{name}.{field}" for field in cls.model_fields)
        requires[name] = [field for field, info in cls.model_fields.items() if info.is_required()]
        return
    if dataclasses.is_dataclass(cls):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(cls))
    for attribute, member in inspect.getmembers(cls):
        if attribute.startswith("_") and attribute not in _PUBLIC_SPECIAL_METHODS:
            continue
        if inspect.isfunction(member):
            yield from function_facts(f"{name}.{attribute}", member)
        elif isinstance(member, property):
            yield f"{name}.{attribute}"


_PUBLIC_SPECIAL_METHODS = ("__init__", "__enter__", "__exit__", "__aenter__", "__aexit__")


def function_facts(name, function):
    yield f"{name}()"
    requires[name] = []
    for position, parameter in enumerate(list(inspect.signature(function).parameters.values())[1:], 1):
        if parameter.kind is parameter.VAR_KEYWORD:
            for options in typing.get_args(typing.get_type_hints(function).get(parameter.name)):
                yield from (f"{name}({option}=)" for option in typing.get_type_hints(options))
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            yield f"{name}({parameter.name}=)"
            if parameter.kind is not parameter.KEYWORD_ONLY:
                yield f"{name} argument {position} is {parameter.name}"
            if parameter.default is parameter.empty:
                requires[name].append(parameter.name)


def main():
    offers = {
        "commands": command_facts(build_parser()),
        "settings": [*schema_facts(Pipeline, "pipeline"), *schema_facts(Recipe, "recipe")],
        "bundled": [
            f"{folder}/{file.stem}"
            for folder in ("pipelines", "pipelines/prompts", "build/recipes")
            for file in paths.bundled(folder).glob("*.toml")
        ],
        "python": [
            fact for name in triton_rag.__all__ for fact in class_facts(name, getattr(triton_rag, name))
        ],
    }
    offers = {part: sorted(set(facts)) for part, facts in offers.items()}
    print(json.dumps({"offers": offers, "requires": requires}))


if __name__ == "__main__":
    main()
