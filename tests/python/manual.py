"""Reads the manual: the links of its pages, and the commands and scripts of its guides."""

import re
import shlex
import subprocess
import sys

from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return _BLOCK.sub("", page.read_text("utf-8"))


def links(page):
    """The path and the anchor of each link within the repository."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "code", prose(page)))
    parts = (target.partition("#") for target in targets if not re.match(r"\w+:", target))
    return [(page.parent / path if path else page, anchor) for path, _, anchor in parts]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Guide:
    """Follows a guide in the command's folder, where the test has put the files that a reader would bring."""

    def __init__(self, name, command):
        self.command = command
        self.blocks = _BLOCK.findall((ROOT / f"docs/guides/{name}.md").read_text("utf-8"))

    def lines(self):
        """The words of each shell command."""
        texts = (text.replace("\\\n", "") for language, text in self.blocks if language == "sh")
        return [shlex.split(line, comments=True) for text in texts for line in text.splitlines()]

    def follow(self):
        """Runs every octile command in order, and returns what each says in JSON."""
        return [self.command.json(*words[1:]) for words in self.lines() if words[:1] == ["octile"]]

    def script(self, containing):
        (found,) = (text for language, text in self.blocks if language == "python" and containing in text)
        return found

    def run_script(self, containing):
        """Returns what it prints."""
        words = [sys.executable, "-c", self.script(containing)]
        done = subprocess.run(words, cwd=self.command.folder, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout
