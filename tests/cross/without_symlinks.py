"""A pytest plugin for Wine 8, which reports that it has made a symbolic link and makes none. Hard links stand in."""

import os

import pytest


@pytest.fixture(autouse=True)
def hard_links_only(monkeypatch):
    def link(target, name, *_, **__):
        target = os.path.join(os.path.dirname(name), target)
        if not os.path.exists(target):
            pytest.skip("needs a symbolic link")
        os.link(target, name)  # for a folder it fails, which pytest's own links allow

    monkeypatch.setattr(os, "symlink", link)
