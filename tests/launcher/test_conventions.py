import shlex

import pytest

from harness.project import BIN, REPOSITORY, layer
from harness.system import need
from heyllm import __version__
from heyllm_core.suite import yaml12

pytestmark = pytest.mark.slow

COMPLETE = {
    "bash": 'eval "$(heyllm completion bash)"; COMP_WORDS=(heyllm ingest --dry); COMP_CWORD=2; '
    '_heyllm_completion heyllm; echo "${COMPREPLY[@]}"',
    "zsh": "compdef() { :; }; _describe() { print -l -- $completions_with_descriptions; }; "
    'eval "$(heyllm completion zsh)"; words=(heyllm ingest --dry); CURRENT=3; _heyllm_completion',
    "fish": 'heyllm completion fish | source; complete -C "heyllm ingest --dry"',
}


@pytest.mark.parametrize("shell", COMPLETE)
def test_shells_complete_flags(project, shell):
    need(shell)
    ran = project.sh([shell, "-c", COMPLETE[shell]], env={"HOME": str(project.path)})
    assert ran.out.startswith("--dry-run"), ran.err


@pytest.mark.parametrize("tool", sorted(path.name for path in BIN.glob("heyllm*")))
def test_each_tool_has_a_version_and_an_example(project, tool):
    ran = project.sh(f"{tool} --version && {tool} --help")
    assert ran.out.startswith(f"{tool} {__version__}\n")
    assert "Example:" in ran.out


def test_the_pre_commit_hook_refuses_an_invalid_suite(project):
    ((hook,),) = yaml12.load((REPOSITORY / ".pre-commit-hooks.yaml").read_bytes()).documents
    assert hook["pass_filenames"] is False
    for key, code in (("command", 0), ("comand", 2)):
        project.suite(layer("exec", {"c": {key: "true"}}))
        assert project.sh(shlex.split(hook["entry"])).code == code
