"""What each installed command calls."""

from functools import partial

from heyllm_core.cli.entry import enter

heyllm = partial(enter, "heyllm._cli")
heyllm_compare = partial(enter, "heyllm_compare.cli")
heyllm_corpus = partial(enter, "heyllm_corpus.cli")
heyllm_exec = partial(enter, "heyllm_exec.cli")
heyllm_gate = partial(enter, "heyllm_gate.cli")
heyllm_import = partial(enter, "heyllm_import.cli")
heyllm_judge = partial(enter, "heyllm_judge.cli")
heyllm_lint = partial(enter, "heyllm_lint.cli")
heyllm_mock = partial(enter, "heyllm_mock.cli")
heyllm_mutate = partial(enter, "heyllm_mutate.cli")
heyllm_report = partial(enter, "heyllm_report.cli")
heyllm_snap = partial(enter, "heyllm_snap.cli")
heyllm_tap = partial(enter, "heyllm_tap.cli")
heyllm_triage = partial(enter, "heyllm_triage.cli")
