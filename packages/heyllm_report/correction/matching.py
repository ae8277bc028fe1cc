"""Which labels say something about this run's judge, and which are a random sample of it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from heyllm_core.model.records import Calibration, Label
from heyllm_core.statistics import proportion
from heyllm_core.text.display import count, show, some
from heyllm_report.correction.judged import Judged, Population
from heyllm_report.correction.rate import NotCorrected

# A fair sample misses a share of the cases only once in twenty, if it should have held this many.
_DUE_LABELS = 3
_JUDGE = "judge"  # Each judge needs labels, however few cases it has.


@dataclass
class Matched:
    usable: list[Label] = field(default_factory=list)
    drawn: dict[str, bool] = field(default_factory=dict)  # the person's verdict, by case
    remarks: list[str] = field(default_factory=list)


def match(calibrations: Sequence[Calibration], population: Population) -> Matched:
    """Raises NotCorrected if no label can be used."""
    labels = _distinct(calibrations)
    for record in calibrations:
        if lines := record.get("otherLines"):
            raise NotCorrected(
                f"{record['file']}:{lines[0]}: {count(len(lines), 'row is', 'rows are')} not pass "
                "or fail on both sides; decide each, since leaving out hard ones bends the rate"
            )
    if not labels:
        raise NotCorrected("no row has pass or fail as both its `human` and its `judge` label")
    matched, unfit = Matched(), Counter[str]()
    objection = _objections(list(population.cases.values()))
    for label in labels:
        if reason := objection(label):
            unfit[reason] += 1
        else:
            matched.usable.append(label)
    left_out = [f"{count(n, 'label is', 'labels are')} {reason}" for reason, n in unfit.items()]
    if not matched.usable:
        raise NotCorrected(f"{some(left_out, 3)}; label this run's replies in its HTML report")
    matched.remarks += [f"left out, since {each}" for each in left_out]
    if unnamed := sum(not _names_both(label) for label in matched.usable):
        matched.remarks.append(
            f"the judge or the rubric of {count(unnamed, 'label')} is not named, and was taken "
            "to be this run's"
        )
    matched.drawn = _random_sample(labels, matched.usable, population)
    return matched


def about(cases: Sequence[Judged], labels: Sequence[Label], population: Population) -> list[Label]:
    """Those that speak for these cases, since a judge errs differently on each rubric and model."""
    ids, criteria = {judged.case for judged in cases}, {judged.criterion for judged in cases}

    def is_about_them(label: Label) -> bool:
        if label.get("case") in population.cases:
            return label["case"] in ids
        return "criterion" not in label or label["criterion"] in criteria

    if found := list(filter(is_about_them, labels)):
        return found
    raise NotCorrected("no label is of these cases or of their rubric")


def check_choice(labels: Sequence[Label], cases: Sequence[Judged], population: Population) -> None:
    """Labels that were chosen by the judge's verdict, such as all the reds, misstate its errors."""
    could_see = (
        not label.get("random") and (label.get("picked") or _is_of_this_run(label, population))
        for label in labels
    )
    if not any(could_see):
        return
    passes = sum(label["judge"] for label in labels)
    share, run = proportion(passes, len(labels)), sum(c.passed for c in cases) / len(cases)
    if not share.low <= run <= share.high:
        raise NotCorrected(
            f"the labels seem chosen by the judge's verdict: it passed {passes:,} of these "
            f"{len(labels):,}, but {run:.0%} of the run; label the report's random sample"
        )


def check_reach(labels: Sequence[Label], cases: Sequence[Judged]) -> None:
    """A judge errs differently on each rubric, so the labels must stand for all of these cases."""
    by_case = {judged.case: judged for judged in cases}
    parts: list[tuple[str, Callable[[Judged], str], Callable[[Label], str | None]]] = [
        (_JUDGE, lambda judged: judged.judge, lambda label: label.get("judgeModel")),
        ("rubric", lambda judged: judged.criterion, lambda label: _criterion(label, by_case)),
        ("layer", lambda judged: judged.layer, lambda label: _layer(label, by_case)),
    ]
    for name, of_case, of_label in parts:
        labelled = {of_label(label) for label in labels}
        if labelled == {None}:
            continue
        for value, size in Counter(map(of_case, cases)).most_common():
            is_due = name == _JUDGE or len(labels) * size / len(cases) >= _DUE_LABELS
            if is_due and value not in labelled:
                raise NotCorrected(
                    f"no label is of the {name} {show(value, 60)}, which has "
                    f"{count(size, 'case')}; label this run's random sample in its HTML report"
                )


def _criterion(label: Label, by_case: dict[str, Judged]) -> str | None:
    judged = by_case.get(label.get("case", ""))
    return label.get("criterion") or (judged.criterion if judged else None)


def _layer(label: Label, by_case: dict[str, Judged]) -> str | None:
    if judged := by_case.get(label.get("case", "")):
        return judged.layer
    return label["case"].partition("/")[0] if "case" in label else None


def _distinct(calibrations: Sequence[Calibration]) -> list[Label]:
    """Each shard and each judge may bring the same file."""
    found: dict[object, Label] = {}
    for record in calibrations:
        for label in record.get("labels", ()):
            reply = (label["case"], label["replyHash"]) if _names_reply(label) else None
            about = [label.get(name) for name in ("rubric", "criterion", "setting", "judgeModel")]
            key = reply or (record["file"], label["line"]), *about
            if key in found and found[key]["human"] != label["human"]:
                raise NotCorrected(
                    f"{record['file']}:{label['line']}: line {found[key]['line']} gives the same "
                    "reply the other label; keep one"
                )
            found[key] = label
    return list(found.values())


def _names_reply(label: Label) -> bool:
    return "case" in label and "replyHash" in label


def _names_both(label: Label) -> bool:
    return "judgeModel" in label and ("rubric" in label or "criterion" in label)


def _objections(cases: list[Judged]) -> Callable[[Label], str | None]:
    served: dict[str, set[str]] = {}
    asked: dict[str, set[str]] = {}
    for judged in cases:
        served.setdefault(judged.judge, set()).update([judged.served] if judged.served else [])
        asked.setdefault(judged.judge, set()).update([judged.rubric, judged.criterion])

    def objection(label: Label) -> str | None:
        if "judgeModel" not in label and len(served) > 1:
            return "without `judgeModel`, and this run has several judges"
        judge = label.get("judgeModel", next(iter(served)))
        if judge not in served:
            return f"of another judge, {show(judge, 60)}"
        if "servedModel" in label and served[judge] and label["servedModel"] not in served[judge]:
            return f"of another judge, which was served as {show(label['servedModel'], 60)}"
        rubric = label.get("rubric", label.get("criterion"))
        if rubric is not None and rubric not in asked[judge]:
            return "of another rubric (its questions, pass marks, votes or judgeParams differ)"
        return None

    return objection


def _random_sample(
    labels: list[Label], usable: list[Label], population: Population
) -> dict[str, bool]:
    own = {label["case"]: label for label in usable if _is_of_this_run(label, population)}
    if drawn := dict(_drawn_by_the_page(own, population)):
        return drawn
    # Someone drew these by a method of their own. Those that still fit would be no fair sample.
    claimed = [label for label in labels if label.get("random") and "sample" not in label]
    if all(own.get(label.get("case", "")) is label for label in claimed):
        return {label["case"]: label["human"] for label in claimed}
    return {}


def _is_of_this_run(label: Label, population: Population) -> bool:
    judged = population.cases.get(label.get("case", ""))
    if not judged or judged.reply_hash != label.get("replyHash"):
        return False
    if label.get("setting", judged.setting) != judged.setting:
        return False
    return label.get("rubric", label.get("criterion")) in (None, judged.rubric, judged.criterion)


def _drawn_by_the_page(own: dict[str, Label], population: Population) -> Iterator[tuple[str, bool]]:
    """The draw counts up to its first gap, since a reply that was skipped may be a hard one."""
    for case in population.order:
        label = own.get(case)
        if not label or not label.get("random") or label.get("sample") != population.sample:
            return
        yield case, label["human"]
