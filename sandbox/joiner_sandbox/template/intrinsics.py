"""CloudFormation's parameters, conditions and intrinsic functions."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import yaml

from joiner_sandbox.errors import SandboxError

NO_VALUE = object()

Attribute = Callable[[str, str | None], str]
"""Gives a resource's attribute, or with None what `Ref` gives."""


class TemplateError(SandboxError):
    pass


class _Loader(yaml.SafeLoader):
    pass


def _short_form(loader: _Loader, name: str, node: yaml.Node) -> dict[str, Any]:
    key = name if name in ("Ref", "Condition") else f"Fn::{name}"
    if isinstance(node, yaml.SequenceNode):
        return {key: loader.construct_sequence(node, deep=True)}
    if isinstance(node, yaml.MappingNode):
        return {key: loader.construct_mapping(node, deep=True)}
    return {key: node.value}


_Loader.add_multi_constructor("!", _short_form)


@cache
def parse(text: str) -> dict[str, Any]:
    """Every reset reads the template, so the document is shared and must not be changed."""
    document: dict[str, Any] = yaml.load(text, _Loader)
    return document


def as_text(value: object) -> str:
    """A scalar as CloudFormation passes it on."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def parameter_values(declared: Mapping[str, Any], given: Mapping[str, object]) -> dict[str, Any]:
    if unknown := sorted(given.keys() - declared.keys()):
        raise TemplateError(f"the template has no parameter {', '.join(unknown)}")
    return {name: _parameter_value(name, rules, given) for name, rules in declared.items()}


def _parameter_value(name: str, rules: Mapping[str, Any], given: Mapping[str, object]) -> Any:
    if name not in given and "Default" not in rules:
        raise TemplateError(f"parameter {name} needs a value")
    text = as_text(given.get(name, rules.get("Default")))
    is_list = rules["Type"] == "CommaDelimitedList" or rules["Type"].startswith("List<")
    values = [each.strip() for each in text.split(",")] if is_list else [text]
    for value in values:
        if broken := _broken_rule(value, rules):
            raise TemplateError(f"parameter {name} is {value!r}, against {broken}: {rules[broken]}")
    return values if is_list else text


def _broken_rule(value: str, rules: Mapping[str, Any]) -> str | None:
    if "AllowedValues" in rules and value not in map(as_text, rules["AllowedValues"]):
        return "AllowedValues"
    if "AllowedPattern" in rules and not re.fullmatch(rules["AllowedPattern"], value):
        return "AllowedPattern"
    if rules["Type"] == "Number":
        try:
            number = float(value)
        except ValueError:
            return "Type"
        if number < rules.get("MinValue", number):
            return "MinValue"
        if number > rules.get("MaxValue", number):
            return "MaxValue"
    return None


class Resolver:
    def __init__(
        self, document: Mapping[str, Any], values: Mapping[str, Any], attribute: Attribute
    ) -> None:
        self._document = document
        self._values = {**values, "AWS::NoValue": NO_VALUE}
        self._attribute = attribute

    def condition(self, name: str) -> bool:
        if name not in self._document.get("Conditions", {}):
            raise TemplateError(f"the template has no condition {name}")
        return bool(self.resolve(self._document["Conditions"][name]))

    def resolve(self, node: Any) -> Any:
        if isinstance(node, list):
            return [value for each in node if (value := self.resolve(each)) is not NO_VALUE]
        if not isinstance(node, dict):
            return node
        if len(node) == 1:
            [(key, argument)] = node.items()
            if key == "Condition" and isinstance(argument, str):
                return self.condition(argument)
            if key == "Ref" or key.startswith("Fn::"):
                return self._call(key.removeprefix("Fn::"), argument)
        resolved = {key: self.resolve(value) for key, value in node.items()}
        return {key: value for key, value in resolved.items() if value is not NO_VALUE}

    def _call(self, function: str, argument: Any) -> Any:
        if function == "If":
            # The branch not taken may name a resource that does not exist.
            return self.resolve(argument[1 if self.condition(argument[0]) else 2])
        match function, self.resolve(argument):
            case "Ref" | "GetAtt", str(name):
                return self._lookup(name)
            case "GetAtt", [resource, attribute]:
                return self._attribute(resource, attribute)
            case "Sub", str(text):
                return self._substitute(text, {})
            case "Sub", [text, variables]:
                return self._substitute(text, variables)
            case "Join", [separator, parts]:
                return separator.join(map(as_text, parts))
            case "Split", [separator, text]:
                return text.split(separator)
            case "Select", [index, items]:
                return items[int(index)]
            case "FindInMap", [table, row, column]:
                return self._document["Mappings"][table][row][column]
            case "Equals", [left, right]:
                return as_text(left) == as_text(right)
            case "EachMemberEquals", [[*members], wanted]:
                return all(each == wanted for each in members)
            case "Not", [value]:
                return not value
            case "And", [*values]:
                return all(values)
            case "Or", [*values]:
                return any(values)
        raise TemplateError(f"cannot evaluate Fn::{function} of {argument!r}")

    def _lookup(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        resource, _, attribute = name.partition(".")
        return self._attribute(resource, attribute or None)

    def _substitute(self, text: str, variables: Mapping[str, Any]) -> str:
        def replace(found: re.Match[str]) -> str:
            name = found[1]
            if name.startswith("!"):
                return f"${{{name[1:]}}}"
            return as_text(variables[name] if name in variables else self._lookup(name))

        return re.sub(r"\$\{([^}]+)\}", replace, text)
