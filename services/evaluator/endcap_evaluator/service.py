"""EvaluatorService."""

from endcap.errors import NotReady
from endcap.runtime import reports
from endcap.runtime.experimenting import Experimenter
from endcap.runtime.handlers import while_wanted
from endcap.runtime.recipes import recipe_of
from endcap.runtime.server import Loop, every
from endcap.runtime.settings import Settings
from endcap.runtime.worker import Worker
from endcap.training.job import study_of
from endcap.v1 import evaluator_pb2 as pb
from endcap_evaluator.monitor import Monitor


class Evaluator(Worker):
    descriptor = pb.DESCRIPTOR.services_by_name["EvaluatorService"]

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "evaluator")
        self.deadlines = {"Evaluate": 6 * 3600, "GetExperiment": 600}
        self._experimenter, self._monitor = Experimenter(self.store, settings), Monitor(self.store, settings)

    def Evaluate(self, request: pb.EvaluateRequest) -> pb.EvaluateResponse:
        evaluation = study_of(self.store, recipe_of(request.recipe, self.settings), while_wanted).evaluate()
        if evaluation is None:
            raise NotReady("too few customers took something new among the newest events to score a model: import more")
        return pb.EvaluateResponse(evaluation=reports.evaluation(evaluation))

    def StartExperiment(self, request: pb.StartExperimentRequest) -> pb.StartExperimentResponse:
        started = self._experimenter.start_experiment(request.name, request.variants, request.placement)
        return pb.StartExperimentResponse(experiment=started)

    def ListExperiments(self, request: pb.ListExperimentsRequest) -> pb.ListExperimentsResponse:
        return pb.ListExperimentsResponse(experiments=self._experimenter.experiments())

    def GetExperiment(self, request: pb.GetExperimentRequest) -> pb.GetExperimentResponse:
        experiment, results = self._experimenter.experiment(request.name)
        return pb.GetExperimentResponse(experiment=experiment, results=results)

    def StopExperiment(self, request: pb.StopExperimentRequest) -> pb.StopExperimentResponse:
        return pb.StopExperimentResponse(experiment=self._experimenter.stop_experiment(request.name))

    def PromoteVariant(self, request: pb.PromoteVariantRequest) -> pb.PromoteVariantResponse:
        return pb.PromoteVariantResponse(experiment=self._experimenter.promote_variant(request.name, request.variant))

    def loops(self, port: int) -> list[Loop]:
        return [every(self.settings.check_seconds, self._monitor.measure)]
