"""Node, and the SDKs for it."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.project import REPOSITORY
from harness.system import need

APPS = REPOSITORY / "tests/tap/sdk_apps"


def with_node_packages(project, app):
    """They are installed once, beside the Python ones."""
    need("npm")
    installed, wanted = Path(sys.prefix, "node"), (APPS / "package.json").read_text()
    installed.mkdir(exist_ok=True)
    with open(installed / "done", "a+") as done:
        fcntl.flock(done, fcntl.LOCK_EX)  # Another worker may be at it.
        done.seek(0)
        if done.read() != wanted:
            shutil.copy(APPS / "package.json", installed)
            flags = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
            subprocess.run(["npm", "install", *flags], cwd=installed, check=True)
            done.truncate(0)
            done.write(wanted)
    for name in (app, "package.json"):
        shutil.copy(APPS / name, project.path)
    (project.path / "node_modules").symlink_to(installed / "node_modules")


def node_24():
    """The path of that version or a later one. `.ci/run` puts one into the venv."""
    for node in filter(None, map(shutil.which, ("node", f"{sys.prefix}/node24/bin/node"))):
        if int(subprocess.check_output([node, "-p", "parseInt(process.versions.node)"])) >= 24:
            return node
    return (pytest.fail if os.environ.get("CI") else pytest.skip)("Node 24 is not installed")
