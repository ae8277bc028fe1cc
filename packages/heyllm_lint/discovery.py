"""Finds test files by name, and makes each one a layer."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from heyllm_core import kinds
from heyllm_core.errors import Refusal
from heyllm_core.suite.finding import config_above, find_config, test_files
from heyllm_lint import config, files, schema
from heyllm_lint.model import Layer, Subject, Suite
from heyllm_lint.problems import Place, Problems


def load(
    targets: Sequence[str],
    given: str | None,
    profile: str | None,
    problems: Problems,
    subject: Subject | None = None,
) -> list[Suite]:
    """A suite of one layer for each file, in the order in which they run."""
    first = Path(os.path.abspath(targets[0]))
    home = first if first.is_dir() else first.parent
    configs: dict[Path, Place | None] = {}
    suites = []
    for file in dict.fromkeys(file for target in targets for file in _files_of(target, problems)):
        config_file = find_config(given) if given else config_above(file.parent)
        if config_file and config_file not in configs:
            configs[config_file] = files.read(config_file, problems)
        own = files.read(file, problems)
        if own and not isinstance(own.value, dict):
            problems.error(own, (), "a test file must be a mapping with `kind` and `cases`")
        elif own:
            root = config_file.parent if config_file else _root_for(file, home)
            suite = Suite(
                root, config_file.name if config_file else None, profile, subject, discovered=True
            )
            config.load_settings(
                suite, configs[config_file] if config_file else None, own, problems
            )
            env_files = [os.path.relpath(home / ".env", root), *suite.env_files]
            suite.settings = {**suite.settings, "envFile": list(dict.fromkeys(env_files))}
            _add_layer(suite, own, problems)
            suites += [suite] if suite.layers else []
    _tell_apart([suite.layers[0] for suite in suites], problems)
    if not any(suite.cases for suite in suites) and not problems.errors:
        raise Refusal("the test files have no cases, so they verify nothing")
    return sorted(suites, key=lambda suite: suite.layers[0].position)


def _root_for(file: Path, home: Path) -> Path:
    """Without a config. The working folder keeps ids the same whichever targets are named."""
    return next(root for root in (Path.cwd(), home, file.parent) if file.is_relative_to(root))


def _files_of(target: str, problems: Problems) -> list[Path]:
    path = Path(os.path.abspath(target))
    if not path.is_dir():
        if not os.path.lexists(path):
            raise Refusal(f"{target}: no such file or folder")
        return [path]

    def unreadable(error: OSError) -> None:
        problems.error(Place(Path(error.filename), None), (), f"cannot read it: {error.strerror}")

    if found := list(test_files(path, unreadable)):
        return found
    raise Refusal(
        f"no test file under {target}; their names end in _test or -test, and .yaml, .yml or .json"
    )


def _add_layer(suite: Suite, own: Place, problems: Problems) -> None:
    keys = config.sound_keys(own.value, (), schema.check("testFile", own, problems))
    if "kind" not in keys:
        return
    name = keys.get("name") or os.path.splitext(os.path.relpath(own.file, suite.root))[0]
    # Files of one kind share a position, and so do not halt each other.
    kind = kinds.named(keys["kind"])
    position = kinds.cheapest_first().index(kind)
    layer = Layer(name, kind, position, own, {"gate": True, **keys}, suite)
    config.load_cases(layer, {}, problems)


def _tell_apart(layers: list[Layer], problems: Problems) -> None:
    counts = Counter(layer.name for layer in layers)
    for layer in (layer for layer in layers if counts[layer.name] > 1):
        if "name" in layer.keys:
            problems.error(
                layer.place, ("name",), f"two files are named '{layer.name}'; rename one"
            )
        layer.name = os.path.relpath(layer.place.file)
