"""A project folder, and the installed commands run in it as a user would."""

import functools
import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import jsonschema

from harness import in_process

REPOSITORY = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
_NUMBERED = re.compile(r'(?<=[A-Za-z])\d+|(?<="line": [1-9])\d+|(?<=Ms": )\d+')
_valid = set()
_AUTO_KINDS = ("llm", "judge", "scenario", "conversation")
_UNWANTED = ("PROXY", "COLOR", "HEYLLM_", "_API_KEY", "GITHUB_")


def environment(**extra):
    env = {k: v for k, v in os.environ.items() if not any(w in k.upper() for w in _UNWANTED)}
    return {**env, "PATH": f"{BIN}{os.pathsep}{env['PATH']}", **extra}


@functools.cache
def stream_schemas():
    """The shipped schema, and that of each release, whose readers must still be served."""
    shipped = files("heyllm_core.stream") / "stream.schema.json"
    paths = [shipped, *REPOSITORY.glob("tests/release/*/stream.schema.json")]
    # The first release listed the verdicts. Only a suite with `services` can get the new one.
    texts = (
        p.read_text().replace('"judge-drift",', '"judge-drift", "service-changed",') for p in paths
    )
    return [jsonschema.Draft202012Validator(json.loads(text)) for text in texts]


def parse_stream(text):
    """Every stream that a test reads is also held to the schemas."""
    records = [json.loads(line) for line in text.split("\n") if line]
    for record in records:
        # jsonschema is slow, and sees no difference between records of one outline.
        if (outline := _NUMBERED.sub("", json.dumps(record))) not in _valid:
            for schema in stream_schemas():
                schema.validate(record)
            _valid.add(outline)
    return records


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@dataclass
class Ran:
    code: int
    out: str
    err: str
    stream: str = ""

    @functools.cached_property
    def records(self):
        return parse_stream(self.stream or self.out)

    def of_type(self, kind):
        return [record for record in self.records if record["type"] == kind]

    @property
    def results(self):
        return {result["name"]: result for result in self.of_type("result")}

    @property
    def statuses(self):
        return {name: result["status"] for name, result in self.results.items()}

    @property
    def headline(self):
        return self.out.splitlines()[-1].partition(":")[0]

    def says(self, name):
        """All that the stream says about one case: its failures and its notices."""
        result = self.results[name]
        lines = [f"{f['path']}: {f['message']} {f.get('detail', '')}" for f in result["failures"]]
        lines += [n["message"] for n in self.of_type("notice") if n.get("id") == result["id"]]
        return "\n".join([*lines, result.get("reason", "")])


@dataclass
class Project:
    path: Path
    env: dict = field(default_factory=dict)

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def suite(self, *layers, **config):
        """JSON is YAML, and spares the tests any quoting."""
        self.write("heyllm.yaml", json.dumps({**config, "layers": layers}, indent=1))

    def start(self, command, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.path} | options
        variables = environment(**self.env | (env or {}))
        return subprocess.Popen(command, shell=isinstance(command, str), env=variables, **options)

    def sh(self, command, stdin="", env=None, **options):
        with self.start(command, env, stdin=subprocess.PIPE, **options) as child:
            try:
                data = stdin.encode() if isinstance(stdin, str) else stdin
                out, err = child.communicate(data, timeout=120)
            finally:
                child.kill()
        return _checked(child.returncode, out, err)

    def call(self, command, stdin="", env=None, cwd=None):
        """Like `sh` for heyllm's own commands and pipes between them, but in this process."""
        if os.environ.get("REAL_PIPES"):
            return self.sh(command, stdin, env, cwd=cwd or self.path)
        stages = command.split(" | ") if isinstance(command, str) else [command]
        variables = environment(**self.env | (env or {}))
        out, err = stdin.encode() if isinstance(stdin, str) else stdin, b""
        for stage in stages:
            words = shlex.split(stage) if isinstance(stage, str) else stage
            code, out, said = in_process.call(words, out, cwd or self.path, variables)
            err += said
        return _checked(code, out, err)

    def run(self, *flags, env=None, command="run", pipes=False):
        """A whole run, with its stream. With `pipes`, its stages are real processes."""
        saved = self.path / "saved.jsonl"
        report = ["--report", "jsonl", "--report-file", str(saved)]
        ran = (self.sh if pipes else self.call)(["heyllm", command, *flags, *report], env=env)
        ran.stream = saved.read_text("utf-8")
        return ran


def _checked(code, out, err):
    ran = Ran(code, out.decode(errors="replace"), err.decode(errors="replace"))
    assert "\nTraceback" not in "\n" + ran.err, ran.err
    assert not re.findall(r"internal error \(.*?HEYLLM_DEBUG", ran.err + ran.out)
    return ran


def layer(kind, cases, name=None, **keys):
    """`cases` maps each name to the rest of its case.

    Unless it has `gate=None`, a layer whose default is `auto` only warns, so that a test of another
    tool sees none of the gate's probes.
    """
    keys = {"gate": False} | keys if kind in _AUTO_KINDS else keys
    keys = {key: value for key, value in keys.items() if key != "gate" or value is not None}
    listed = [{"name": case_name, **case} for case_name, case in cases.items()]
    return {"name": name or kind, "kind": kind, **keys, "cases": listed}
