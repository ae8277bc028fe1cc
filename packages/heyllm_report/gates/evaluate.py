"""The eval gates: `settings.gates` under the flags. A figure that equals its limit holds."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from heyllm_core.errors import Refusal, suggest
from heyllm_core.model.cases import Case, SuiteSettings
from heyllm_core.model.records import Calibration
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.suite.templates import PLACEHOLDER
from heyllm_core.text.display import count
from heyllm_report.correction import rate
from heyllm_report.figures import PASS_RATE, Figures, describe
from heyllm_report.gates import comparison
from heyllm_report.tally import Tally

_EPSILON = 1e-9


@dataclass(frozen=True)
class GateSettings:
    min_pass_rate: float | None
    min_corrected_rate: float | None
    min_metric: dict[str, float]
    min_kappa: float | None
    min_coverage: float | None
    summary: str | None  # the path of the saved one
    max_regression: float | None
    update_baseline: bool
    eval_log: str | None
    eval_label: str | None
    alert_webhook: str | None

    @classmethod
    def of(cls, options: dict[str, Any], case: Case | None) -> Self:
        """`case` is any case of the run; it carries the settings and the project root."""
        settings = case.get("settings", {}) if case else SuiteSettings()
        root = case.get("root", "") if case else ""
        written: JsonObject = dict(settings.get("gates", {}))
        for key in written.keys() & {"baseline", "evalLog"}:
            written[key] = os.path.relpath(os.path.join(root, written[key]))
        if "{{" in written.get("alertWebhook", ""):  # such a URL is itself a secret
            env_vars = EnvVars(Path(root), settings.get("envFile", ()))
            written["alertWebhook"] = PLACEHOLDER.sub(
                lambda found: env_vars.get(found[1]) or "", written["alertWebhook"]
            )

        def chosen(flag: str, key: str) -> Any:
            return written.get(key) if options[flag] is None else options[flag]

        pairs = (pair.rpartition("=") for pair in options["min_metric"])
        return cls(
            chosen("min_pass_rate", "minPassRate"),
            chosen("min_corrected_rate", "minCorrectedRate"),
            written.get("minMetric", {}) | {name: float(mark) for name, _, mark in pairs},
            chosen("min_kappa", "minKappa"),
            options["min_coverage"],
            chosen("baseline", "baseline"),
            chosen("max_regression", "maxRegression"),
            options["update_baseline"],
            chosen("eval_log", "evalLog"),
            chosen("eval_label", "evalLabel"),
            chosen("alert_webhook", "alertWebhook"),
        )


@dataclass
class Evaluation:
    breaches: list[JsonObject] = field(default_factory=list)  # exit 1
    doubts: list[str] = field(default_factory=list)  # gates that could not be applied: exit 2
    changes: dict[str, JsonObject] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def breach(self, name: str, message: str, value: float | None, limit: float) -> None:
        self.breaches.append({"name": name, "message": message, "value": value, "limit": limit})


def evaluate(settings: GateSettings, tally: Tally) -> Evaluation:
    found, figures = Evaluation(), tally.figures
    floors = dict(settings.min_metric)
    if settings.min_pass_rate is not None:
        floors[PASS_RATE] = max(settings.min_pass_rate, floors.get(PASS_RATE, 0))
    for name, floor in floors.items():
        _floor(name, floor, figures, found)
    if settings.min_corrected_rate is not None:
        _corrected_rate(settings.min_corrected_rate, tally, found)
    if settings.min_kappa is not None:
        _kappa(settings.min_kappa, tally.calibrations, found)
    if settings.min_coverage is not None:
        _coverage(settings.min_coverage, tally.coverage.record(), found)
    if settings.summary is None:
        if settings.max_regression is not None:
            found.doubts.append("--max-regression has nothing to compare with; add --baseline PATH")
    elif os.path.exists(settings.summary) and not settings.update_baseline:
        try:
            found.changes = comparison.compare(comparison.read(settings.summary), figures)
        except Refusal as error:
            found.doubts.append(str(error))
        if settings.max_regression is not None:
            _regressions(settings.max_regression, figures, found)
    return found


def _floor(name: str, floor: float, figures: Figures, found: Evaluation) -> None:
    series = figures.series.get(name)
    if series is None or not (series.values or series.unscored or series.halted):
        found.doubts.append(
            f"no case produced the metric '{name}'; {suggest(name, figures.series)}"
        )
        return
    figure = series.record(name)
    if figure["mean"] is not None and figure["mean"] < floor - _EPSILON:
        found.breach(name, f"{describe(figure)} is under {floor:g}", figure["mean"], floor)
    elif series.unscored or not series.values:
        message = f"{describe(figure)} cannot be held to {floor:g}, since cases went unscored"
        found.breach(name, message, figure["mean"], floor)


def _corrected_rate(floor: float, tally: Tally, found: Evaluation) -> None:
    name, figure = "corrected_rate", tally.metrics.get(PASS_RATE, {})
    halted = tally.figures.series[PASS_RATE].halted
    if corrected := figure.get("corrected"):
        if corrected["mean"] < floor - _EPSILON:
            message = f"{rate.describe(corrected)} is under {floor:g}"
            found.breach(name, message, corrected["mean"], floor)
    elif halted and not tally.population.cases:
        found.breach(name, f"cannot be held to {floor:g}, since cases were halted", None, floor)
    elif not tally.calibrations:
        found.doubts.append("--min-corrected-rate has no labels; add --calibrate FILE")
    else:
        why = figure.get("notCorrected", "no case was decided by a judge")
        found.doubts.append(f"--min-corrected-rate has no rate to check: {why}")


def _kappa(floor: float, calibrations: list[Calibration], found: Evaluation) -> None:
    if not calibrations:
        found.doubts.append("--min-kappa has no calibration to check; add --calibrate FILE")
    for record in calibrations:
        kappa, interval = record.get("kappa"), record.get("kappaInterval") or []
        if kappa is None or len(interval) != 2:
            found.doubts.append(f"kappa is undefined on {record['file']}")
        elif kappa < floor - _EPSILON:
            low, high = interval
            figure = f"{kappa:.3f} (95% interval {low:.2f} to {high:.2f}; n = {record['n']})"
            found.breach("kappa", f"{figure} is under {floor:g}", kappa, floor)


def _coverage(floor: float, figures: JsonObject | None, found: Evaluation) -> None:
    if figures is None:
        found.doubts.append("--min-coverage has no mutants to count; put heyllm-mutate in the pipe")
    elif figures["rate"] < floor - _EPSILON:
        figure = f"{figures['rate']:.3f} ({figures['caught']:,} of {figures['mutants']:,})"
        found.breach("coverage", f"{figure} is under {floor:g}", figures["rate"], floor)


def _regressions(limit: float, figures: Figures, found: Evaluation) -> None:
    for name, change in found.changes.items():
        if change["now"] is None:
            found.breach(name, comparison.describe(name, change), None, limit)
        elif (drop := change["was"] - change["now"]) > limit + _EPSILON:
            message = f"regressed by {drop:.3f}, more than --max-regression {limit:g}"
            if change.get("noise"):
                message += "; that could be noise, which `heyllm compare REF` can settle"
            found.breach(name, message, change["now"], limit)
        elif (series := figures.series[name]).unscored:
            message = (
                f"{describe(series.record(name))} cannot be compared, since cases went unscored"
            )
            found.breach(name, message, change["now"], limit)


def save_summary(
    settings: GateSettings, figures: Figures, found: Evaluation, *, verified: bool
) -> None:
    path = settings.summary
    if path is None or (os.path.exists(path) and not settings.update_baseline):
        return
    if not verified or figures.series[PASS_RATE].halted:
        why = "cases were halted" if verified else "this run is not verified"
        found.notes.append(f"The saved summary {path} was not written, since {why}.")
        return
    comparison.write(path, figures)
    held = count(len(figures.series[PASS_RATE].values), "case")
    found.notes.append(f"The saved summary {path} now holds {held}; nothing was compared.")
