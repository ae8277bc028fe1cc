"""Turns a case as written into the inputs and checks that really run."""

import contextlib
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from heyllm_core.errors import CaseError, Unverified, concerning
from heyllm_core.kinds.kind import MEDIA_MARKS
from heyllm_core.matchers.functions import targets_in
from heyllm_core.matchers.subject import Cell
from heyllm_core.model import chat
from heyllm_core.model.cases import Case
from heyllm_core.model.chat import Media
from heyllm_core.model.values import Spec
from heyllm_core.store.media import MediaStore
from heyllm_core.suite.templates import (
    PLACEHOLDER,
    KeyPath,
    Ref,
    Role,
    Yields,
    dotted,
    is_literal,
    mentions,
)
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import as_text
from heyllm_exec import filling
from heyllm_exec.context import Context
from heyllm_exec.filling import SHELL_VALUE, Scope

_MARKS = (b"{{", b"file:", b"exec:", b'"literal"', b"[secret:", *MEDIA_MARKS)


def _scope_of(context: Context) -> Scope:
    case, trusted = context.case, context.environment.variables
    saved = context.session.saved.collect(case["id"], case["needs"]) if "needs" in case else {}
    cells = context.environment.restore(case["row"]["vars"]) if "row" in case else {}
    # What a scenario saves for its own later turns stays as written until then.
    later = {name: f"{{{{{name}}}}}" for name in context.kind.saved_names(case["spec"])}
    return Scope(later | trusted, saved | cells)


def with_cells(case: Case, resolved: Spec) -> Spec:
    """Marks the checks that are a CSV cell. JSON cannot, so a probe's are marked afresh too."""
    if "row" not in case or case["row"].get("typed", True):
        return resolved
    row = case["row"]

    def marked(written: Any, value: Any, is_check: bool) -> Any:
        if isinstance(written, dict) and isinstance(value, dict):
            return {
                key: marked(written.get(key), item, is_check or key == "expect")
                for key, item in value.items()
            }
        if isinstance(written, list) and isinstance(value, list):
            pairs = zip([*written, *[None] * len(value)], value, strict=False)
            return [marked(*pair, is_check) for pair in pairs]
        whole = is_check and isinstance(written, str) and PLACEHOLDER.fullmatch(written)
        is_cell = whole and whole[1] in row["vars"] and isinstance(value, str)
        return Cell(value) if is_cell else value

    return dict(marked(case["spec"], resolved, False))


def resolve(context: Context) -> Spec:
    """The case's spec with secrets, placeholders and refs filled in."""
    context.scope = _scope_of(context)
    spec = context.case["spec"]
    return _resolve(spec, context, context.scope) if mentions(spec, *_MARKS) else dict(spec)


def restore_shell_values(context: Context) -> None:
    """For a probe. Its commands name a row's cells by variables, which `resolve` would have set."""
    given = context.given
    if "briefs" in given or not mentions(given["resolved"], SHELL_VALUE.encode()):
        return
    with contextlib.suppress(CaseError):
        resolve(context)
    named = set(re.findall(rf"{SHELL_VALUE}\d+", as_text(given["resolved"])))
    if not named <= context.scope.shell_values.keys():
        raise Unverified("its command needs a value that a probe lacks, such as a saved one")


def resolve_again(context: Context, turn: int) -> Spec:
    """A scenario's request, body and one turn, with what its earlier turns have saved."""
    spec = context.case["spec"]
    part = {key: spec[key] for key in ("request", "body") if key in spec}
    turns: list[Any] = [{}] * turn + [spec["turns"][turn]]
    scope = replace(context.scope, foreign={**context.scope.foreign, **context.saves})
    return with_cells(context.case, _resolve(part | {"turns": turns}, context, scope))


def _resolve(spec: Spec, context: Context, scope: Scope) -> Spec:
    resolver = _Resolver(context, scope)
    resolved: Spec = resolver.value(context.environment.restore(spec), ())
    if resolver.filled:
        # `text: "{{ANSWER}}"` checks nothing if ANSWER turns out to be empty.
        for path, message in context.kind.check_problems(resolved):
            raise Unverified(f"once filled in, {message}", dotted(path))
        # A saved value may be an object that a server made up, and must never name code to run.
        for path, _ in set(targets_in(resolved)).difference(targets_in(spec)):
            raise Unverified("a value that is filled in cannot hold a $check", dotted(path))
    return resolved


class _Resolver:
    def __init__(self, context: Context, scope: Scope) -> None:
        self._context = context
        self._scope = scope
        self._kind = context.kind
        self._captured = "capturedAt" in context.case
        self.filled = False  # whether a check differs from what lint saw

    def value(self, value: Any, path: KeyPath) -> Any:
        if isinstance(value, str):
            return self._string(value, path)
        if isinstance(value, list):
            return [self.value(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if is_literal(value):
            return value["literal"]
        for kind in value.keys() & chat.KINDS:
            if self._kind.role_at((*path, kind)) is Role.MEDIA:
                return self._media(value[kind], (*path, kind))
        return {
            self._scope.fill(key, Role.PROSE): self.value(item, (*path, key))
            for key, item in value.items()
        }

    def _media(self, written: str, path: KeyPath) -> Media:
        context, store = self._context, MediaStore(self._context.root)
        with concerning(dotted(path)):
            name = self._scope.fill(written, Role.MEDIA)
            if not name.strip():
                raise Unverified(f"{written} is blank; fill in the path of a file")
            if not self._scope.foreign.keys().isdisjoint(PLACEHOLDER.findall(written)):
                name = name.strip()
                _require_inside(context.root, context.folder, name)
            found = store.describe(str(path[-1]), context.folder / name)
        if not context.session.options.keeps_no_state:
            store.keep(found)
        return found

    def _string(self, text: str, path: KeyPath) -> Any:
        ref = self._kind.ref_at(path, text, captured=self._captured)
        if ref is None and "{{" not in text:
            return text
        is_check = self._kind.is_in_check(path)
        self.filled |= is_check
        with concerning(dotted(path)):
            if ref is None:
                role = self._kind.role_at(path)
                filled = self._scope.fill(text, role)
                has_row = "row" in self._context.case
                return self._from_row(text, filled, path, role, is_check) if has_row else filled
            ref = Ref(ref.scheme, self._scope.fill(ref.target, self._kind.role_at(path, ref)))
            wanted = self._kind.yields_at(path)
            if wanted is None or wanted is Yields.BYTES:
                return f"{ref.scheme}:{ref.target}"  # the kind fetches it
            return filling.interpret(ref, fetch(ref, self._context), wanted)

    def _from_row(self, text: str, filled: Any, path: KeyPath, role: Role, is_check: bool) -> Any:
        """A cell that was left blank, or has a stray space, must not make a check easy."""
        row, whole = self._context.case["row"], PLACEHOLDER.fullmatch(text)
        means_blank = whole and role is Role.DATA and not str(path[-1]).startswith("$")
        is_message = whole and self._kind.yields_at(path) is Yields.MESSAGE and not row["typed"]
        if (is_check and not means_blank and path[-1] != "$eq") or (
            is_message and "context" not in path
        ):
            for name in PLACEHOLDER.findall(text):
                if isinstance(cell := row["vars"].get(name), str) and not cell.strip():
                    raise Unverified(f"the row's '{name}' is blank; fill it in")
        is_forbidden = whole and "$notContains" in path and isinstance(filled, str)
        return filled.strip() if is_forbidden else filled


def _require_inside(root: Path, folder: Path, name: str) -> None:
    """Whoever wrote a dataset must not be able to send any file of this machine to a provider."""
    real = Path(os.path.realpath(folder / name.replace("\0", "")))
    if not real.is_relative_to(os.path.realpath(root)):
        raise Unverified(f"{show(name)} is outside the project; move the file into it")


def fetch(ref: Ref, context: Context) -> bytes:
    if ref.scheme == "exec" and context.session.options.calls == "frozen":
        context.notice("its `exec:` ref ran live, which --calls frozen does not cover", "info")
    if not context.session.refs.is_at_hand(ref, context.root, context.child_env):
        context.before_waiting()
    return context.session.refs.fetch(ref, context.folder, context.root, context.child_env)
