"""Checks the docs against the source, as text. It needs no build and no sandbox."""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CORE = ROOT / "shared/core/src"
REFERENCE = ROOT / "docs/reference/names.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])

CONSTANT = r'\b([A-Z][A-Z_]*)(?:: &(?:\'static )?str)? = "([^"]+)";'
REASON = r"[A-Z]+[a-z][A-Za-z0-9]*"
# A file that matches makes events, or names the failures and interruptions that become events.
MAKES_EVENTS = re.compile(
    r"(?<!\w)Event(::(new|normal|warning)\(| \{)|EventType::|\.or_warn\(|\bpass\.warn"
    r"|\bFailure(::new\(| \{)|\bInvalidNodeClass \{|fn announcement|enum (FailureKind|Trouble)\b"
)
# Conditions, comparisons and lists of AWS's error codes have the same kind of word.
NO_EVENT = re.compile(
    r"\.(wait_for|set_condition|set)\(.*|[=!]= (Some\()?\"\w+\"|&\[.*?\]|: \[.*\] =\s+\[.*"
    r"|Why::new\(.*"
)
# The words of that kind that are left, and are no event's reason.
NOT_REASONS = {
    *("Normal", "Warning", "RemovalBlocked", "RegistrationFailed", "NodeNotFound", "NodeNotReady"),
    *("StartupTaintsExist", "KnownEphemeralTaintsExist", "ResourceNotRegistered"),
    *("VolumeLimitUnknown", "WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"),
}
# The reason for a dry run that a policy denies is made of the call's name and a suffix.
DRY_RUN_CALLS = ("CreateLaunchTemplate", "CreateFleet", "RunInstances")


def product_source(folders=("shared", "functions", "cli")):
    """The text of each Rust file that ships, without its tests."""
    for folder in folders:
        for path in sorted((ROOT / folder).glob("**/src/**/*.rs")):
            parts = {part.removesuffix(".rs") for part in path.relative_to(ROOT).parts}
            if not parts & {"tests", "testing", "fixtures", "fuzz", "sim"}:
                yield re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", path.read_text())[0]


def constants(text):
    return dict(re.findall(CONSTANT, text))


def shared_with_karpenter(module):
    text = (CORE / "api/names.rs").read_text()
    return constants(re.search(rf"pub mod {module} \{{.*?\n\}}", text, re.DOTALL)[0])


def own_keys(suffix):
    """Joiner's keys whose constant ends in `_LABEL`, `_TAINT` or `_TAG`, or with "" in none."""
    found = constants((CORE / "keys.rs").read_text())
    del found["PREFIX"]
    ending = re.compile("(_LABEL|_TAINT|_TAG)?$")
    return {key for name, key in found.items() if ending.search(name)[0] == suffix}


def annotations():
    return own_keys("") | set(shared_with_karpenter("annotations").values())


def taints():
    # The others are effects, such as NoSchedule.
    keys = {value for value in shared_with_karpenter("taints").values() if "/" in value}
    return own_keys("_TAINT") | keys


def labels():
    return own_keys("_LABEL") | set(constants((CORE / "labels.rs").read_text()).values())


def finalizers():
    return set(constants((CORE / "api/finalizers.rs").read_text()).values())


def tags():
    found = shared_with_karpenter("tags")
    del found["OWNED"]
    found["CLUSTER_PREFIX"] += "/<cluster>"
    return own_keys("_TAG") | set(found.values())


def stored_objects():
    found = (item for text in product_source() for item in re.findall(CONSTANT, text))
    return {value for name, value in found if name.endswith(("CONFIG_MAP", "_LEASE"))}


def event_reasons():
    sources = list(product_source(("shared", "functions")))
    everywhere = constants("\n".join(sources))
    words = set()
    for text in filter(MAKES_EVENTS.search, sources):
        known = everywhere | constants(text)
        words.update(re.findall(r'"(\w+)"', NO_EVENT.sub("", text)))
        for variants in re.findall(r"(?s)enum (?:FailureKind|Trouble) \{(.*?)\}", text):
            words.update(re.findall(r"(?m)^ +(\w+),$", variants))
        # A constant from another file counts in a call that makes an event, or in a table's row.
        for line in text.splitlines():
            if MAKES_EVENTS.search(line) or line.lstrip().startswith("(&["):
                names = re.findall(r"\w+", NO_EVENT.sub("", line))
                words.update(known[name] for name in names if name in known)
    suffix = constants((CORE / "nodeclass/dry_run.rs").read_text())["FORBIDDEN"]
    words.update(call + suffix for call in DRY_RUN_CALLS)
    return {word for word in words if re.fullmatch(REASON, word)} - NOT_REASONS


def listed_under(heading):
    """The names in the first column of the reference's tables under this heading."""
    section = REFERENCE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = re.findall(r"(?m)^\| (`[^|]+) \|", section)
    return [name for cell in cells for name in re.findall(r"`([^`]+)`", cell)]


@pytest.mark.parametrize(
    ("heading", "in_code"),
    [
        ("Annotations", annotations),
        ("Taints", taints),
        ("Labels", labels),
        ("Finalizers", finalizers),
        ("EC2 tags", tags),
        ("ConfigMaps and Leases", stored_objects),
        ("Events", event_reasons),
    ],
)
def test_the_reference_lists_each_name_in_the_code_once_and_no_other(heading, in_code):
    listed = listed_under(heading)
    assert listed
    assert set(listed) == in_code()
    assert [name for name in listed if listed.count(name) > 1] == []


def test_no_page_or_source_has_a_key_that_the_reference_lacks():
    known = annotations() | taints() | labels() | tags()
    # The changelog also names keys that are gone, and the guide for contributors makes one up.
    texts = [page.read_text() for page in PAGES if page.stem not in ("CHANGELOG", "CONTRIBUTING")]
    key = r"(?<![\w./-])joiner/[a-z]+(?:-[a-z]+)*"
    assert set(re.findall(key, "\n".join([*texts, *product_source()]))) - known == set()


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """As GitHub makes them: a heading that repeats gets a number."""
    found = []
    for heading in re.findall(r"(?m)^#+ (.+)", prose(page)):
        found.append(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-"))
    repeats = ((name, found[:at].count(name)) for at, name in enumerate(found))
    return {f"{name}-{count}" if count else name for name, count in repeats}


def links(page):
    """Each relative link's file and anchor."""
    for target in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield Path(os.path.normpath(page.parent / path)) if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_resolve(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    folders = "benchmarks|cli|deploy|docs|examples|functions|sandbox|scripts|shared|tests"
    paths = re.findall(rf"(?<![\w./-])(?:{folders})/[\w./-]*\w", page.read_text())
    assert broken + [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_links_to_every_page():
    linked = {path for path, _ in links(ROOT / "README.md")}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_the_pages_that_messages_name_exist():
    scripts = [path.read_text() for path in ROOT.glob("scripts/**/*.py")]
    texts = [*product_source(), *scripts, (ROOT / "template.yaml").read_text()]
    named = set(re.findall(r"\bdocs/[\w/-]+\.md", "\n".join(texts)))
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []
