"""The eval gates that apply: `settings.gates`, with the flags laid over it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from heyllm_core.model.cases import Case, SuiteSettings
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.suite.templates import PLACEHOLDER


@dataclass(frozen=True)
class GateSettings:
    min_pass_rate: float | None
    min_corrected_rate: float | None
    min_metric: dict[str, float]
    min_kappa: float | None
    min_coverage: float | None
    baseline: str | None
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
