"""Runs the examples of the README and of docs/, and follows their links."""

import re
import runpy
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

import trajcode as tc

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """A block marked "python torch" is among them only if that library is installed."""
    blocks = re.findall(r"^```(python|sh) ?(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [(language, code) for language, needs, code in blocks if not needs or find_spec(needs)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, run):
    if "ArithmeticCode(" in "".join(code for _, code in examples(page)):
        pytest.importorskip("constriction")
    shutil.copytree(ROOT / "data", "data")
    namespace = {}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        for line in code.splitlines() if language == "sh" else ():
            if line.startswith("trajcode "):
                run(*shlex.split(line, comments=True)[1:])


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                slugs = [
                    re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
                ]
                assert anchor in slugs, f"{page.name}: {target}#{anchor}"


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text()
    assert sorted(re.findall(r"^### (.*)", text, re.MULTILINE)) == sorted(tc.__all__)
    assert text == runpy.run_path(ROOT / "docs/api_page.py")["page"](), "run docs/api_page.py"
