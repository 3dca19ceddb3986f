"""The code examples in the manual."""

import re

from benchmarks.rig import ROOT


def examples(page, language="python"):
    """The code blocks of one language on a page of the manual, in order."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_examples(page):
    """Run each Python example of a page in this process, in the current folder."""
    for example in examples(page):
        exec(example, {})
