"""Filters, pages and tags, by EC2's rules."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeVar
from unicodedata import category

from .wire import AwsError, Document

T = TypeVar("T")

MAX_TAGS = 50


@lru_cache(maxsize=4096)
def wildcard(pattern: str) -> re.Pattern[str]:
    """`*` and `?` are wildcards unless a backslash comes first, in filters and in policies."""
    special = {"*": ".*", "?": "."}
    pieces = re.findall(r"\\.|.", pattern, re.DOTALL)
    return re.compile("".join(special.get(each, re.escape(each[-1])) for each in pieces), re.DOTALL)


def check_filter_limits(parameters: Document) -> None:
    filters = parameters.get("Filters", [])
    values = [value for each in filters for value in each.get("Values", [])]
    if len(filters) > 50 or len(values) > 200:
        raise AwsError("FilterLimitExceeded", "A call takes 50 filters and 200 filter values.")
    if any(len(value) > 255 for value in values):
        raise AwsError("InvalidParameterValue", "A filter value has at most 255 characters.")


def select(
    items: Iterable[T],
    parameters: Document,
    fields: Mapping[str, Callable[[T], Any]],
    tags: Callable[[T], dict[str, str]] | None = None,
) -> list[T]:
    """The items that pass every filter. A field gives a value, a list of values, or None."""
    kept = list(items)
    for each in parameters.get("Filters", []):
        field = _field(each.get("Name", ""), fields, tags)
        patterns = [wildcard(value).pattern for value in each.get("Values", [])]
        wanted = re.compile("|".join(patterns), re.DOTALL)
        kept = [item for item in kept if any(map(wanted.fullmatch, _texts(field(item))))]
    return kept


def _field(
    name: str, fields: Mapping[str, Callable[[T], Any]], tags: Callable[[T], dict[str, str]] | None
) -> Callable[[T], Any]:
    if name in fields:
        return fields[name]
    if tags and name == "tag-key":
        return lambda item: list(tags(item))
    if tags and name.startswith("tag:"):
        return lambda item: tags(item).get(name.removeprefix("tag:"))
    raise AwsError("InvalidParameterValue", f"The filter '{name}' is invalid")


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [str(v).lower() if isinstance(v, bool) else str(v) for v in values if v is not None]


def page(
    items: list[T], parameters: Document, largest: int, smallest: int = 5
) -> tuple[list[T], str | None]:
    """One page, and the token of the next."""
    size = parameters.get("MaxResults", largest)
    if not smallest <= size <= largest:
        raise AwsError(
            "InvalidMaxResults", f"MaxResults must be from {smallest} to {largest}, not {size}."
        )
    token = parameters.get("NextToken") or "0"
    if not token.isdecimal():
        raise AwsError("InvalidNextToken", "The pagination token is not valid.")
    end = int(token) + size
    return items[int(token) : end], str(end) if end < len(items) else None


def json_page(
    items: list[T], size: int, token: str | None, code: str
) -> tuple[list[T], str | None]:
    """The same for a JSON service, which refuses a bad or empty token with its own `code`."""
    if token is not None and not token.isdecimal():
        raise AwsError(code, "The pagination token is not valid.")
    return page(items, {"NextToken": token}, size, smallest=1)


def tag_map(tags: list[Document]) -> dict[str, str]:
    return {tag.get("Key", ""): tag.get("Value", "") for tag in tags}


def tag_list(tags: dict[str, str]) -> list[Document]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def tags_by_resource(holder: Document) -> dict[str, dict[str, str]]:
    specifications = holder.get("TagSpecifications", [])
    return {each.get("ResourceType", ""): tag_map(each.get("Tags", [])) for each in specifications}


def check_tags(tags: list[Document]) -> None:
    unique = tag_map(tags)
    if len(unique) < len(tags):
        raise AwsError("InvalidParameterValue", "Duplicate tag key specified.")
    if len(unique) > MAX_TAGS:
        raise AwsError("TagLimitExceeded", f"A resource takes {MAX_TAGS} tags.")
    for key, value in unique.items():
        if key.lower().startswith("aws:"):
            raise AwsError("InvalidParameterValue", "Tag keys starting with 'aws:' are reserved.")
        if not 1 <= len(key) <= 128 or len(value) > 256:
            raise AwsError("InvalidParameterValue", f"The tag '{key}' is empty or too long.")


def check_iam_tags(tags: list[Document]) -> None:
    """IAM has EC2's limits, and takes fewer characters."""
    for text in (text for tag in tag_map(tags).items() for text in tag):
        if not all(category(each)[0] in "LZN" or each in "_.:/=+-@" for each in text):
            raise AwsError("ValidationError", f"The tag text {text!r} has an invalid character.")
    check_tags(tags)


def check_tag_specifications(holder: Document, taggable: tuple[str, ...]) -> None:
    seen = set()
    for each in holder.get("TagSpecifications", []):
        kind = each.get("ResourceType")
        if kind not in taggable or kind in seen:
            raise AwsError(
                "InvalidParameterValue",
                f"'{kind}' is repeated, or not a valid taggable resource type for this operation.",
            )
        seen.add(kind)
        if not each.get("Tags"):
            raise AwsError("InvalidParameterValue", "Tag specification must have at least one tag")
        check_tags(each["Tags"])
