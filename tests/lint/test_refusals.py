"""One invalid suite, with a mistake on each line: every one is reported, and at its own line."""

import re

import pytest

from harness.project import layer

CASES = {
    "llm": [
        ("prompt: hi", "checks nothing; add `expect`"),
        ("prompt: hi, expect: {}", "expect: is empty, so it checks nothing"),
        ('prompt: hi, expect: {text: ""}', "checks nothing"),
        ('prompt: hi, expect: {text: {literal: ""}}', "checks nothing"),
        ("prompt: hi, expect: {text: {}}", "checks nothing"),
        ("prompt: hi, expect: {json: {}}", "checks nothing"),
        ("prompt: hi, expect: {jsonPath: {}}", "checks nothing"),
        ("prompt: hi, expect: {text: {$contains: []}}", "checks nothing"),
        ("prompt: hi, expect: {text: {$contains: [a, '']}}", "checks nothing"),
        ("prompt: hi, expect: {text: {$notContains: []}}", "checks nothing"),
        ("prompt: hi, expect: {text: {$all: []}}", "checks nothing"),
        ("prompt: hi, expect: {text: {$any: [a, '']}}", "checks nothing"),
        ("prompt: hi, expect: {text: {$minLength: 0}}", "checks nothing"),
        ("prompt: hi, expect: {text: {$pattern: 'yes|'}}", "matches any text"),
        ("prompt: hi, expect: {json: {$schema: {}}}", "checks nothing"),
        ("prompt: hi, expect: {json: {$schema: {type: object, requierd: [a]}}}", "'required'"),
        ("prompt: hi, expect: {json: {$schema: {$ref: 'http://127.0.0.1/s'}}}", "local refs"),
        ("prompt: hi, expect: {json: {$all: {a: 1}}}", "use $every"),
        ("prompt: hi, expect: {satisfies: []}", "checks nothing"),
        ("prompt: hi, expect: {toolCalled: []}", "checks nothing"),
        ("prompt: hi, expect: {anyToolCalled: {names: []}}", "checks nothing"),
        ("prompt: hi, expect: {toolArgs: {t: {}}}", "use toolCalled"),
        ("prompt: hi, expect: {text: {$flags: i}}", "applies only to $pattern"),
        ("prompt: hi, expect: {json: {$gt: 1, a: 2}}", "plain key among matchers"),
        ("prompt: hi, expect: {text: {$contain: a}}", "did you mean '$contains'?"),
        ("prompt: hi, expect: {json: {a: [{$gt: x}]}}", "expect.json.a[0].$gt: takes a number"),
        ("prompt: hi, expect: {text: 19}", "put it in quotes"),
        ("prompt: hi, expect: {text: {$pattern: '('}}", "bad pattern"),
        (r"prompt: hi, expect: {text: {$notPattern: '\Ax'}}", "anchors are ^ and $"),
        ("prompt: hi, expect: {text: {$pattern: a, $flags: q}}", "unknown flag"),
        ("prompt: hi, expect: {finish: lenght}", "did you mean 'length'?"),
        ("prompt: hi, expect: {finish: {$ne: refusal}}", "did you mean 'refused'?"),
        (r'prompt: hi, expect: {text: {$notPattern: "\bx"}}', "single quotes"),
        ("prompt: hi, expect: {text: {$notPattern: /x/i}}", "without the slashes"),
        ("prompt: hi, expect: {text: {$exists: true}}", "checks nothing"),
        ("prompt: hi, expect: {text: {$ne: 42}}", "checks nothing"),
        ("prompt: hi, expect: {jsonPath: {'a[*].b': {$exists: false}}}", "use $every"),
        ("prompt: hi, dispatch: {module: r.py}", "dispatch: checks nothing"),
        ("prompt: hi, dispatch: {module: r.py, fold: [], expect: {state: 1}}", "is empty"),
        ("conversation: [{user: a, expect: {state: 1}}]", "needs a reducer"),
        ("prompt: hi, expect: {status: 200}", "only http"),
        ("prompt: hi, expct: {text: a}", "did you mean 'expect'?"),
        ("prompt: hi, text: a", "belongs under `expect`"),
        ("prompt: hi, params: {temprature: 1}, expect: {text: a}", "did you mean 'temperature'?"),
        ("prompt: hi, messages: [{user: a}], expect: {text: a}", "cannot stand beside `prompt`"),
        ("messages: [{role: user}], expect: {text: a}", "write {role, content}"),
        ("expect: {text: a}", "needs one of: prompt, messages, conversation"),
        ("conversation: [{user: a}]", "checks nothing"),
        ("conversation: [{user: a, expect: {text: ''}}]", "conversation[0].expect.text"),
        ("prompt: hi, prompt: ho, expect: {text: a}", "repeated key 'prompt'"),
        ("prompt: hi, passRate: 0, expect: {text: a}", "must be above 0"),
        ("prompt: hi, repeat: 0, expect: {text: a}", "must be at least 1"),
        ("prompt: hi, skip: no, expect: {text: a}", "write false"),
        ("prompt: hi, provider: bto, expect: {text: a}", "did you mean 'bot'?"),
        ("prompt: hi, provider: cli, expect: {toolCalled: t}", "cannot call tools"),
        ("prompt: hi, tools: [{name: refund}], expect: {notToolCalled: refunds}", "'refund'?"),
        ("prompt: hi, system: 'file:gone.txt', expect: {text: a}", "no file 'gone.txt'"),
        ("prompt: hi, system: 'exec:cat {{X}}', expect: {text: a}", "{{X}} is not defined"),
    ],
    "static": [
        ("file: a, mustExist: false", "checks nothing"),
        ("file: a, forbid: []", "checks nothing"),
        ("file: a, require: ['.*']", "matches any text"),
        ("file: a, forbid: [{pattern: '[', message: m}]", "bad pattern"),
        ("file: a, jsonValid: yes", "yes, no, on and off are text"),
        ("file: a, expect: {text: a}", "unknown key 'expect'"),
        ("compare: {left: a, right: 'file:b'}", "must be a ref"),
        ("compare: {left: 'file:a', right: 'file:a'}", "checks nothing"),
        ("compare: {left: 'file:a', right: 'file:b'}, forbid: [x]", "not applied beside"),
    ],
    "exec": [
        ("command: ' '", "checks nothing"),
        ("command: 'echo {{HOME}}'", "declare it under `vars` or `env`"),
        ("command: x, expect: {text: a}", "can check 'text'"),
        ("cwd: .", "command: is missing"),
    ],
    "dispatch": [
        ("module: r.py, calls: [{name: a}]", "checks nothing"),
        ("module: r.py, calls: [], expect: {state: 1}", "calls: is empty"),
        ("module: r.py, calls: [{name: a}], expect: {state: {}}", "checks nothing"),
        ("calls: [{name: a}], expect: {state: 1}", "needs one of: module, command"),
        ("command: r, export: f, calls: [{name: a}], expect: {state: 1}", "only beside `module`"),
    ],
    "scenario": [
        ("request: {url: 'http://127.0.0.1'}, turns: [{user: a}]", "checks nothing"),
        (
            "request: {url: 'http://127.0.0.1/{{s}}'}, turns: [{user: a, save: {s: text}}]",
            "give a first value in `vars`",
        ),
    ],
    "judge": [
        ("output: a", "add `rubric` or `metrics`"),
        ("output: a, rubric: []", "rubric: is empty"),
        ("rubric: [{id: a, question: q}]", "needs one of: input, output, transcript"),
        ("output: a, rubric: [{id: a, question: q, weight: 0}]", "weights sum to 0"),
        ("output: a, rubric: [{id: a, question: q}], threshold: 1", "checks nothing"),
        ("output: a, rubric: [{id: a, question: q}], threshold: 11", "can never pass"),
        ("output: a, rubric: [{id: a, question: q}], scale: {min: 8}", "threshold: 7 is not above"),
        ("output: a, rubric: [{id: a, question: q}], scale: {max: 1}", "must be under max"),
        ("output: a, rubric: [{id: tone, question: q}], minScores: {ton: 5}", "'tone'?"),
        ("output: a, rubric: [&i {id: a, question: q}, *i]", "two items have the id"),
        ("output: a, metrics: [faithfulness]", "needs `context`"),
        ("output: a, metrics: {correctness: 0.9}", "needs `reference`"),
        ("output: a, metrics: [answer_relevance]", "add `question`"),
        ("output: a, metrics: [faithfullness]", "did you mean 'faithfulness'?"),
        ("output: a, reference: b, metrics: {correctness: 0}", "must be above 0"),
        ("output: a, reference: b, metrics: [correctness], votes: 0", "at least 1"),
        ("transcript: [{user: a}], rubric: [{id: a, question: q}]", "no assistant message"),
        ("input: {system: a}, rubric: [{id: a, question: q}]", "input: the case needs one of"),
        (
            "output: a, rubric: [{id: a, question: q}], expect: {notToolCalled: t}",
            "needs a live reply",
        ),
    ],
    "chain": [
        ("stages: [{name: a, run: 'exec:cat'}]", "checks nothing"),
        ("stages: [{name: a, run: cat}], expect: {text: a}", "must be exec:COMMAND"),
        ("stages: [&s {name: a, run: 'exec:cat'}, *s], expect: {text: a}", "two stages"),
    ],
    "http": [
        ("request: {url: 'http://127.0.0.1'}, expect: {status: {$ne: '500'}}", "remove the quotes"),
        (
            f"request: {{url: 'http://127.0.0.1', headers: {{a: sk-{'x' * 20}}}}}, "
            "save: {a: text}",
            "looks like an API key",
        ),
        ("request: {url: 'http://127.0.0.1'}", "checks nothing"),
        ("request: {url: /x}, expect: {status: 200}", "must start with http"),
        ("request: {url: '{{BASE}}/x'}, expect: {status: 200}", "{{BASE}} is not defined"),
        (
            "request: {url: 'http://127.0.0.1', headers: {a: '{{t}}'}}, save: {t: text}",
            "{{t}} is not",
        ),
        ("request: {url: 'http://127.0.0.1'}, save: {id: data.id}", "json.some.path"),
    ],
}
KEY = "sk-" + "a1b2" * 8
LOCAL = "kind: anthropic, model: m, baseUrl: 'http://127.0.0.1'"
CONFIG = [
    ("providers:", None),
    (f"  bot: {{{LOCAL}}}", None),
    ("  cli: {kind: command, command: cat}", None),
    (f"  a: {{{LOCAL}, apiKey: {KEY}}}", "never write an API key"),
    (f"  b: {{{LOCAL}, apiKeyEnv: {KEY}}}", "never write the key"),
    (f"  c: {{{LOCAL}, apiKeyEnv: gsk_{'x1' * 20}}}", "looks like an API key"),
    (f"  d: {{{LOCAL}, headers: {{Authorization: Bearer abc}}}}", "looks like an API key"),
    ("  e: {kind: gemini, model: m, baseUrl: 'http://127.0.0.1?key=abc'}", "looks like an API key"),
    ("  f: {kind: openai, model: m}", "did you mean 'openai-"),
    ("  g: {kind: gemini}", "model: is missing"),
    ("  h: {kind: gemini, model: m, baseUrl: 127.0.0.1}", "must start with http"),
    ("profiles:", None),
    ("  ci: {providers: {bot: {modle: x}}}", "did you mean 'model'?"),
    ("  qa: {settings: {envFiles: x}}", "did you mean 'envFile'?"),
    ("settings: {triage: {repaet: 3}}", "did you mean 'repeat'?"),
    ("layers:", None),
    ("  - {name: llm, kind: llm, provider: bot, include: llm.yaml}", None),
    *(
        (f"  - {{name: {k}, kind: {k}, include: {k}.yaml, subject: bot, judge: bot}}", None)
        for k in list(CASES)[1:]
    ),
    (
        "  - {name: l, kind: llm, provider: bot, "
        "cases: [{name: x, prompt: a, expect: {satisfies: b}}]}",
        "judge: is missing",
    ),
    ("  - {name: a, kind: exec, gaet: true, cases: []}", "did you mean 'gate'?"),
    ("  - {name: a, kind: exec, cases: []}", "two layers are named 'a'"),
    ("  - {name: b, kind: exec, include: 'none/*.yaml'}", "matches no file"),
    ("  - {name: j, kind: exec, app: 'a:b', cases: []}", "serves only http"),
    ("  - {name: k, kind: http, app: app.py, cases: []}", "package.module:name"),
    ("  - {name: c, kind: exec}", "needs `include` or `cases`"),
    ("  - {name: d, kind: exce, cases: []}", "did you mean 'exec'?"),
    (
        "  - {name: e, kind: exec, cases: [{name: x, command: a}, {name: x, command: b}]}",
        "repeated case",
    ),
    ("  - {name: f, kind: exec, env: {A: b}, cases: []}", "values go under `vars`"),
    (
        "  - {name: g, kind: exec, inputs: {system: file}, cases: [{name: x, command: a}]}",
        "binds nothing",
    ),
    (
        "  - {name: h, kind: llm, cases: [{name: x, prompt: a, expect: {text: a}}]}",
        "provider: is missing",
    ),
    *(
        (
            f"  - {{name: i{n}, kind: llm, provider: bot, inputs: {inputs}, "
            f"cases: [{{name: x, {system} prompt: a, expect: {{text: a}}}}]}}",
            words,
        )
        for n, (inputs, system, words) in enumerate(
            [
                ("{system: required}", "", "is absent"),
                ("{system: file}", "system: hi,", "is inline"),
                ("{system: exec}", "system: 'file:llm.yaml',", "is file"),
                ("{system: file}", "system: 'exec:echo',", None),
                ("{mustContain: [rule]}", "system: hi,", 'lacks "rule"'),
            ]
        )
    ),
]
ROWS = [
    *(("heyllm.yaml", line, *row) for line, row in enumerate(CONFIG, 1)),
    *((f"{k}.yaml", line, *row) for k, rows in CASES.items() for line, row in enumerate(rows, 2)),
]


@pytest.fixture(scope="module")
def linted(shared_project):
    shared_project.write("heyllm.yaml", "\n".join(text for text, _ in CONFIG))
    for kind, rows in CASES.items():
        lines = (f"- {{name: c{n}, {text}}}" for n, (text, _) in enumerate(rows))
        shared_project.write(f"{kind}.yaml", "\n".join(["cases:", *lines]))
    return shared_project.call(["heyllm-lint"])


@pytest.mark.parametrize(
    ("file", "line", "text", "words"), ROWS, ids=[f"{r[0]}:{r[1]}" for r in ROWS]
)
def test_each_mistake_is_reported_once_at_its_line(linted, file, line, text, words):
    messages = re.findall(rf"(?m)^{file}:{line}:\d+: (.*)", linted.err)
    assert len(messages) == (1 if words else 0), (text, messages)
    assert not words or words in messages[0], text


def test_an_invalid_suite_yields_no_case_and_tells_the_reader(linted):
    assert linted.code == 2
    assert [(record["type"], record["level"]) for record in linted.records] == [("notice", "error")]


def test_a_key_written_in_yaml_is_not_repeated(linted):
    assert KEY not in linted.err + linted.out


def test_the_column_points_at_the_key(linted):
    line = next(n for _, n, text, _ in ROWS if "expct" in text)
    assert f"llm.yaml:{line}:{len(f'- {{name: c{line - 2}, prompt: hi, ') + 1}: expct" in linted.err


@pytest.mark.parametrize(
    ("config", "included", "words"),
    [
        ("", "", "heyllm.yaml:1:1: a config must be a mapping"),
        ("layers: [{name: a, kind: exec, cases: []}]", "", "the suite has no cases"),
        ("layers: 5\nproviders: []\nprofiles: x\nsettings: [1]", "", "4 problems"),
        ("providers: {p: {kind: command, command: x, args: 5}}", "", "1:44: providers.p.args"),
        ("providers: {p: {kind: anthropic, model: m, headers: [a]}}", "", "providers.p.headers"),
        (None, "", "a.yaml:1:1: a case file must be a mapping"),
        (None, "kind: llm\ncases: []", "a.yaml:1:1: kind: is llm, but layer 'a' is exec"),
        (None, "cases: [1]", "a.yaml:1:9: a case must be a mapping"),
        (None, "cases: []\n---\ncases: []", "a.yaml:3:1: a second YAML document"),
        (None, "cases:\n<<<<<<< HEAD\n- name: a\n", "invalid YAML"),
    ],
)
def test_files_of_the_wrong_shape(project, config, included, words):
    default = "layers: [{name: a, kind: exec, include: a.yaml}]"
    project.write("heyllm.yaml", default if config is None else config)
    project.write("a.yaml", included)
    ran = project.call(["heyllm-lint"])
    assert ran.code == 2
    assert words in ran.err


@pytest.mark.parametrize("text", ["", "TODO: write it", "{{nowhere}} x"])
def test_a_flawed_text_is_found_after_a_sound_case_of_the_same_outline(project, text):
    expected = {"a": "fine", "b": text, "c": text}
    cases = {name: {"prompt": name, "expect": {"text": each}} for name, each in expected.items()}
    provider = {"kind": "openai-compatible", "model": "m", "baseUrl": "http://127.0.0.1:1"}
    said = []
    for chosen in (
        cases,
        {"a": cases["a"] | {"system": "Another outline."}} | {k: cases[k] for k in "bc"},
    ):
        project.suite(layer("llm", chosen, provider="p"), providers={"p": provider})
        ran = project.call("heyllm validate")
        said.append((ran.code, re.sub(r":\d+:", ":", ran.err)))
    assert said[0] == said[1] != (0, "")
