"""No flag, YAML key, record field or Python name of a release has gone missing."""

import json
import shutil
from pathlib import Path

import pytest

from harness import surface
from harness.project import Project, parse_stream
from harness.servers import mock

HERE = Path(__file__).parent
RELEASES = sorted(path.parent for path in HERE.glob("*/surface.json"))
NAMES = [json.loads((release / "surface.json").read_text()) for release in RELEASES]
COMMANDS = sorted({command for names in NAMES for command in names["flags"]})
STREAMS = ("cases.jsonl", "pending.jsonl", "results.jsonl", "mutated.jsonl", "triaged.jsonl")


def released(part):
    return {name for names in NAMES for name in names[part]}


@pytest.mark.parametrize("command", COMMANDS)
def test_flags(project, command):
    wanted = {flag for names in NAMES for flag in names["flags"].get(command, ())}
    assert "--help" in wanted
    assert wanted - set(surface.flags_in(project.call(f"{command} --help").out)) == set()


def test_yaml_keys(project):
    schema = json.loads(project.call("heyllm-lint --schema").out)
    assert released("yamlKeys") - set(surface.yaml_keys(schema)) == set()


def test_python_names():
    assert released("python") - set(surface.python_names()) == set()


@pytest.fixture(scope="module")
def written_today(tmp_path_factory):
    """Today's output of the commands that scripts/record_release.py ran."""
    folder = tmp_path_factory.mktemp("today") / "project"
    project = Project(shutil.copytree(HERE / "project", folder))
    with mock(HERE / "project/mock.yaml") as server:
        project.env = {"MODEL_URL": server.url}
        written = {
            "cases.jsonl": project.call("heyllm-lint").out,
            "pending.jsonl": project.call("heyllm-lint | heyllm-exec").out,
            "results.jsonl": project.run(
                *"--update-baseline --judgments update --calibrate labels.jsonl".split(),
                *"--max-spend 100000 --baseline summary.json".split(),
            ).stream,
            "mutated.jsonl": project.run("--id", "capital", command="mutate").stream,
            "report.json": project.call("heyllm run --report json").out,
        }
        project.write("prompt.md", (folder / "prompt.md").read_text() + "Say Lyon.\n")
        written["triaged.jsonl"] = project.run("--bisect", "--id=capital", "--shard=1/1").stream
    return written


def fields_by_record(stream):
    """Each case keeps its own fields, so that one kind cannot stand in for another."""
    fields = set()
    for record in parse_stream(stream):
        fields |= surface.record_fields(record, f"{record['type']} {record.get('id', '')}: ")
    return fields


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
@pytest.mark.parametrize("name", STREAMS)
def test_record_fields(written_today, release, name):
    wanted = fields_by_record((release / name).read_text())
    assert wanted - fields_by_record(written_today[name]) == set()


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_json_report_fields(written_today, release):
    wanted = surface.record_fields(json.loads((release / "report.json").read_text()))
    assert wanted - surface.record_fields(json.loads(written_today["report.json"])) == set()
