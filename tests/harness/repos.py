"""git, with no settings of the machine's."""

from harness.system import need

_OURS = "git -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false"


def git(project, *commands):
    need("git")
    for command in commands:
        ran = project.sh(f"{_OURS} {command}")
        assert ran.code == 0, ran.out + ran.err
    return ran.out


def commit(project):
    if not (project.path / ".git").exists():
        project.write(".gitignore", "saved.jsonl\n__pycache__\n")
        git(project, "init -b main")
    git(project, "add -A", "commit -m step")
