"""Checks the files that a case attaches. Exec checks those of a dataset's rows."""

from heyllm_core.errors import Unverified
from heyllm_core.model.cases import side_of
from heyllm_core.store.media import MediaStore
from heyllm_core.suite import carrying
from heyllm_lint.model import SuiteCase
from heyllm_lint.problems import Problems


def check(case: SuiteCase, problems: Problems, may_be_built: bool) -> None:
    suite = case.layer.suite
    for path, name in case.layer.kind.files_attached(case.spec):
        kind, media_type = str(path[-1]), ""
        try:
            if "{{" not in name:
                found = MediaStore(suite.root).describe(kind, case.place.file.parent / name)
                media_type = found["mediaType"]
        except Unverified as error:
            (problems.warn if may_be_built else problems.error)(case.place, path, error.message)
        for role, provider in case.provider_names.items():
            if side_of(role) not in ("subject", "judge") or provider not in suite.providers.active:
                continue
            if why := carrying.why_not(suite.providers.active[provider], kind, media_type):
                problems.error(case.place, path, f"cannot be sent to '{provider}': {why}")
