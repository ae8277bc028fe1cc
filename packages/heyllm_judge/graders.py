"""Who answers a case's ballots: its judge, or its embedder."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from heyllm_core.exchange.budget import Meter
from heyllm_core.identity.judging import judge_name
from heyllm_core.model.cases import GRADERS
from heyllm_core.providers.model import Model
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_judge.ballots import Ballot, Purpose
from heyllm_judge.embedding import Embedder
from heyllm_judge.polling import Judge


@dataclass
class Graders:
    environment: CaseEnvironment
    spec: Mapping[str, Any]
    meter: Meter
    has_asked_upstream: bool  # heyllm-exec has just had answers from the case's other providers

    def of(self, ballot: Ballot) -> Judge | Embedder:
        return self._embedder if ballot.purpose is Purpose.SIMILARITY else self._judge

    def name_of(self, ballot: Ballot) -> str:
        return judge_name(self.of(ballot).model.settings)

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self._model("judge"), self.spec, self.meter, self.environment.root)

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self._model("embedder"), {}, self.meter)

    def _model(self, role: str) -> Model:
        model = Model.of(self.environment, role)
        others = self.environment.case["providers"].keys() - GRADERS
        for other in others if self.has_asked_upstream else ():
            model.note_answer_from(self.environment.provider(other))
        return model
