import re

import pytest

from petapy.core.schema import documented
from petapy.engine.keywords import built_in_keywords
from petapy.reference.pages import COMMAND, reference_pages
from tests.support.running import ROOT

PAGES = reference_pages()


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_current(name):
    is_current = (ROOT / "docs" / name).read_text(encoding="utf-8") == PAGES[name]
    assert is_current, f"docs/{name} is stale. Regenerate it with: {COMMAND}"


def entries(page):
    return dict(re.findall(r"(?ms)^#{2,} ([^\n]+)\n(.*?)(?=^#|\Z)", page))


def reachable(page, title):
    """The parameters that a reader finds from an entry, by following its links."""
    entry = entries(page)[title]
    links, _, exceptions = "".join(re.findall("Takes all of (.*)", entry)).partition(", except")
    inherited = set().union(*(reachable(page, base) for base in re.findall(r"\[(.*?)\]", links)))
    return (inherited - set(re.findall(r"`(\w+)`", exceptions))) | set(re.findall(r"(?m)^\| `(\w+)`", entry))


def test_each_keyword_leads_to_exactly_its_parameters():
    for name, keyword in built_in_keywords().items():
        assert reachable(PAGES[f"reference-{keyword.section}.md"], name) == set(documented(keyword)), name


@pytest.mark.parametrize("name", PAGES)
def test_links_within_a_page_lead_to_one_heading(name):
    anchors = [title.lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", PAGES[name])]
    assert len(anchors) == len(set(anchors))
    assert set(re.findall(r"\]\(#(.*?)\)", PAGES[name])) <= set(anchors)
