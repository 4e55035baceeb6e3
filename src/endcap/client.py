"""The typed client. It returns the protos' own messages, and raises the errors of `endcap.errors`."""

import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

from endcap import defaults
from endcap.errors import Unavailable
from endcap.runtime import channels, transfer
from endcap.runtime.identity import Identity
from endcap.runtime.router_calls import RouterCalls
from endcap.v1 import (
    evaluator_pb2,
    evaluator_pb2_grpc,
    experiment_pb2,
    ingest_pb2,
    ingest_pb2_grpc,
    model_pb2,
    parameters_pb2,
    parameters_pb2_grpc,
    recommender_pb2,
    recommender_pb2_grpc,
    trainer_pb2,
    trainer_pb2_grpc,
)

Item = TypeVar("Item")
_STUBS = {
    "router": recommender_pb2_grpc.RecommenderServiceStub,
    "ingest": ingest_pb2_grpc.IngestServiceStub,
    "trainer": trainer_pb2_grpc.TrainerServiceStub,
    "evaluator": evaluator_pb2_grpc.EvaluatorServiceStub,
    "param-server": parameters_pb2_grpc.ParameterServiceStub,
}
_BATCH = 1_000
_PAUSES = (0.1, 0.3, 0.9)


class Client(RouterCalls):
    """Calls the router at `address`, and each other service there too unless it is given its own.

    A `key` implies its tenant, and `tenant` is for deployments without keys. TLS is on with a `tls_dir` that holds
    `ca.crt` and, for mutual TLS, `tls.crt` and `tls.key`; an address of https://HOST:PORT trusts the public
    authorities instead. One client can be shared between threads.
    """

    def __init__(
        self,
        address: str,
        *,
        ingest: str | None = None,
        trainer: str | None = None,
        evaluator: str | None = None,
        param_server: str | None = None,
        key: str = "",
        tenant: str = "",
        tls_dir: Path | str = "",
        tls_name: str = "",
        timeout: float = 30,
    ) -> None:
        identity = Identity.of_client(key, tenant, tls_dir, tls_name)
        given = (address, ingest, trainer, evaluator, param_server)
        self._targets = {service: target or address for service, target in zip(defaults.SERVICES, given, strict=True)}
        self._channels = {target: channels.channel(target, identity) for target in set(self._targets.values())}
        self._stubs: dict[str, Any] = {name: _STUBS[name](self._channels[at]) for name, at in self._targets.items()}
        self._timeout = timeout

    @classmethod
    def local(cls, port: int = defaults.PORT, host: str = "127.0.0.1", **options: Any) -> Self:
        """For every service of `endcap up --port PORT`. `options` are those of `Client`."""
        router, ingest, trainer, evaluator, param_server = (channels.address(host, port + i) for i in range(5))
        return cls(router, ingest=ingest, trainer=trainer, evaluator=evaluator, param_server=param_server, **options)

    def status(self) -> model_pb2.Status:
        status: model_pb2.Status = self._call("router", "GetStatus", recommender_pb2.GetStatusRequest()).status
        return status

    def track(self, customer_id: str, product_id: str, type: str = "purchase", **fields: Any) -> None:
        """Record one event durably. `fields` are any others of `Event`."""
        self.write_events([ingest_pb2.Event(customer_id=customer_id, product_id=product_id, type=type, **fields)])

    def write_events(self, events: Iterable[ingest_pb2.Event]) -> int:
        """Record any number of events durably, and count the new ones.

        One without an `event_id` is given one, in place, so that sending it again after an error is safe.
        """
        accepted = 0
        for batch in _batches(events):
            for event in batch:
                event.event_id = event.event_id or uuid.uuid4().hex
            accepted += self._call(
                "ingest", "WriteEvents", ingest_pb2.WriteEventsRequest(events=batch), _PAUSES
            ).accepted
        return accepted

    def write_products(self, products: Iterable[ingest_pb2.Product]) -> int:
        """Update the fields that are set, and count the products that were added or changed."""
        requests = (ingest_pb2.WriteProductsRequest(products=batch) for batch in _batches(products))
        return sum(self._call("ingest", "WriteProducts", request, _PAUSES).changed for request in requests)

    def products(self, product_ids: Iterable[str]) -> list[ingest_pb2.Product]:
        """What the catalogue says of those that it has."""
        requests = (ingest_pb2.GetProductsRequest(product_ids=batch) for batch in _batches(product_ids))
        return [product for request in requests for product in self._call("ingest", "GetProducts", request).products]

    def forget(self, customer_ids: str | Iterable[str]) -> ingest_pb2.ForgetResponse:
        """Erase customers for good, and wait until no trace is left."""
        request = ingest_pb2.ForgetRequest(
            customer_ids=[customer_ids] if isinstance(customer_ids, str) else customer_ids
        )
        with self._calling("ingest"):
            response: ingest_pb2.ForgetResponse = self._stubs["ingest"].Forget(request)
        return response

    def submit(
        self,
        recipe: model_pb2.Recipe | None = None,
        alias: str = defaults.ALIAS,
        spark: trainer_pb2.SparkSize | None = None,
    ) -> str:
        """Queue a training job, by default for the default model, and return its id."""
        request = trainer_pb2.SubmitJobRequest(recipe=recipe, alias=alias, spark=spark)
        return str(self._call("trainer", "SubmitJob", request).job.job_id)

    def watch(self, job_id: str) -> Iterator[trainer_pb2.Job]:
        """The job now and whenever it changes, until it has ended."""
        with self._calling("trainer"):
            for response in self._stubs["trainer"].WatchJob(trainer_pb2.WatchJobRequest(job_id=job_id)):
                yield response.job

    def cancel(self, job_id: str) -> trainer_pb2.Job:
        job: trainer_pb2.Job = self._call("trainer", "CancelJob", trainer_pb2.CancelJobRequest(job_id=job_id)).job
        return job

    def evaluate(self, recipe: model_pb2.Recipe | None = None) -> model_pb2.Evaluation:
        request = evaluator_pb2.EvaluateRequest(recipe=recipe)
        with self._calling("evaluator"):
            evaluation: model_pb2.Evaluation = self._stubs["evaluator"].Evaluate(request).evaluation
        return evaluation

    def start_experiment(
        self, name: str, variants: Iterable[experiment_pb2.Variant], placement: str = ""
    ) -> experiment_pb2.Experiment:
        """Split a placement's customers between these variants and a control, which is what it serves now."""
        request = evaluator_pb2.StartExperimentRequest(name=name, placement=placement, variants=variants)
        return self._steer("StartExperiment", request)

    def experiments(self) -> list[experiment_pb2.Experiment]:
        return list(self._call("evaluator", "ListExperiments", evaluator_pb2.ListExperimentsRequest()).experiments)

    def experiment(self, name: str) -> tuple[experiment_pb2.Experiment, experiment_pb2.ExperimentResults]:
        with self._calling("evaluator"):  # a large one may take longer than the client's timeout
            response = self._stubs["evaluator"].GetExperiment(evaluator_pb2.GetExperimentRequest(name=name))
        return response.experiment, response.results

    def stop_experiment(self, name: str) -> experiment_pb2.Experiment:
        return self._steer("StopExperiment", evaluator_pb2.StopExperimentRequest(name=name))

    def promote_variant(self, name: str, variant: str) -> experiment_pb2.Experiment:
        return self._steer("PromoteVariant", evaluator_pb2.PromoteVariantRequest(name=name, variant=variant))

    def versions(self) -> list[model_pb2.ModelVersion]:
        return list(self._call("param-server", "ListVersions", parameters_pb2.ListVersionsRequest()).versions)

    def promote(self, version: str, alias: str = defaults.ALIAS) -> None:
        self._call("param-server", "Promote", parameters_pb2.PromoteRequest(version=version, alias=alias))

    def roll_back(self, alias: str = defaults.ALIAS) -> str:
        return str(self._call("param-server", "Rollback", parameters_pb2.RollbackRequest(alias=alias)).version)

    def release(self, alias: str = defaults.ALIAS) -> str:
        """End the hold of a rollback, and name the version that is promoted."""
        return str(self._call("param-server", "Release", parameters_pb2.ReleaseRequest(alias=alias)).version)

    def runs(self, alias: str = defaults.ALIAS, limit: int = defaults.RUNS) -> list[model_pb2.RunReport]:
        return list(
            self._call("param-server", "ListRuns", parameters_pb2.ListRunsRequest(alias=alias, limit=limit)).runs
        )

    def download(self, folder: Path | str, *, alias: str = defaults.ALIAS, version: str | None = None) -> str:
        """Save a whole model as a new folder, and return its version."""
        request = (
            parameters_pb2.DownloadRequest(version=version) if version else parameters_pb2.DownloadRequest(alias=alias)
        )
        with self._calling("param-server"):
            return transfer.save(self._stubs["param-server"].Download(request), Path(folder))

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _ask(self, method: str, request: Any) -> Any:
        return self._call("router", method, request)

    def _ask_each(
        self, requests: Iterator[recommender_pb2.StreamListsRequest]
    ) -> Iterator[recommender_pb2.StreamListsResponse]:
        with self._calling("router"):
            yield from self._stubs["router"].StreamLists(requests)

    def _steer(self, method: str, request: Any) -> experiment_pb2.Experiment:
        experiment: experiment_pb2.Experiment = self._call("evaluator", method, request).experiment
        return experiment

    def _call(self, service: str, method: str, request: Any, pauses: tuple[float, ...] = ()) -> Any:
        try:
            with self._calling(service):
                return getattr(self._stubs[service], method)(request, timeout=self._timeout)
        except Unavailable:
            if not pauses:
                raise
        time.sleep(pauses[0])
        return self._call(service, method, request, pauses[1:])

    def _calling(self, service: str) -> AbstractContextManager[None]:
        return channels.calling(service, self._targets[service])


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, _BATCH)):
        yield batch
