"""`heyllm-snap init`."""

from collections.abc import Iterator
from pathlib import Path

from heyllm_snap import fakellm_store

_CONFTEST = '''\
"""Gives fakellm-assert its judge. Only `pytest --fakellm-update` ever calls it."""

from fakellm_assert import CallableJudge, configure


def ask_judge(prompt: str) -> str:
    raise NotImplementedError("send `prompt` to your model here, and return its reply")


# The name is part of each fingerprint, so changing it means judging everything again.
configure(judge=CallableJudge(ask_judge, model_name="name-your-judge"))
'''


def create(root: Path, *, fakellm: bool, conftest: bool, force: bool) -> Iterator[str]:
    folders = [fakellm_store.FOLDER] if fakellm else [".heyllm/baselines", ".heyllm/judgments"]
    wanted = {root / folder / ".gitkeep": "" for folder in folders}
    if fakellm and conftest:
        wanted[root / "conftest.py"] = _CONFTEST
    for path, content in wanted.items():
        if path.exists() and not (force and content):
            yield f"kept     {path}"
            continue
        done = "replaced" if path.exists() else "created"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, "utf-8")
        yield f"{done:<8} {path}"
