"""A project's record, as its files and as its entries."""

from heyllm_core.store.record import Record


def record_of(project):
    return Record(project.path / ".heyllm")


def record_files(project):
    """Their bytes, by their paths."""
    return {path: path.read_bytes() for path in project.path.glob(".heyllm/record/*.jsonl")}


def record_text(project):
    return b"".join(record_files(project).values()).decode()


def entries(project, kind):
    """The current value of each, by its id."""
    record = record_of(project)
    return {case_id: record.versions(kind, case_id)[0].value for case_id in record.ids(kind)}


def put(project, kind, case_id, value):
    record = record_of(project)
    record.put(kind, case_id, value)
    record.save()
