"""EvaluatorService."""

from endcap.errors import NotReady
from endcap.runtime import reports
from endcap.runtime.handlers import while_wanted
from endcap.runtime.recipes import recipe_of
from endcap.runtime.settings import Settings
from endcap.runtime.worker import Worker
from endcap.training.job import study_of
from endcap.v1 import evaluator_pb2 as pb


class Evaluator(Worker):
    descriptor = pb.DESCRIPTOR.services_by_name["EvaluatorService"]

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "evaluator")
        self.deadlines = {"Evaluate": 6 * 3600}

    def Evaluate(self, request: pb.EvaluateRequest) -> pb.EvaluateResponse:
        evaluation = study_of(self.store, recipe_of(request.recipe, self.settings), while_wanted).evaluate()
        if evaluation is None:
            raise NotReady("too few customers took something new among the newest events to score a model: import more")
        return pb.EvaluateResponse(evaluation=reports.evaluation(evaluation))
