"""heyllm works outside the checkout. Dependencies come from the test environment, offline."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from harness.project import REPOSITORY
from harness.system import need

pytestmark = pytest.mark.slow


def call(*command, **options):
    subprocess.run(command, check=True, capture_output=True, **options)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_has_all_its_files(project, route):
    source = project.path / "source"
    shutil.copytree(REPOSITORY / "packages", source / "packages")
    (source / "docs").mkdir()
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "docs/AGENTS.md"):
        shutil.copy(REPOSITORY / name, source / name)
    if route == "wheel":
        call(
            sys.executable,
            "-m",
            "hatchling",
            "build",
            "-t",
            "wheel",
            "-d",
            project.path,
            cwd=source,
        )
        target = next(project.path.glob("heyllm-*.whl"))
    else:
        need("git")
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
            call(*git, *arguments, cwd=source)
        target = f"git+{source.as_uri()}"
    venv = project.path / "venv"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    site = next(venv.glob("lib/*/site-packages"))
    # A path in a .pth file is searched, but its own .pth files, such as the editable one, are not.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    call(venv / "bin/python", "-m", "pip", "install", *offline, target)
    shutil.rmtree(source)

    bare = {"PATH": "/usr/bin:/bin"}
    where = project.sh(
        [venv / "bin/python", "-c", "import heyllm; print(heyllm.__file__)"], env=bare
    )
    assert where.out.startswith(str(site))
    guide = project.sh([venv / "bin/heyllm", "guide"], env=bare)
    assert guide.out == (REPOSITORY / "docs/AGENTS.md").read_text("utf-8")
    assert project.sh([venv / "bin/heyllm", "init", "new"], env=bare).code == 0
    assert project.sh([venv / "bin/heyllm", "run", "--config", "new"], env=bare).code == 0
    if route == "git":  # which builds the same wheel
        return
    demo = project.sh([venv / "bin/heyllm", "demo"], env=bare)
    assert demo.code == 0, demo.out + demo.err
    assert "The demo went as expected" in demo.out
