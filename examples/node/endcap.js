// A small client for a shop's Node back end. Copy it with the protos folder.
import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const protos = fileURLToPath(new URL("../../protos", import.meta.url));
const definition = loadSync(["endcap/v1/recommender.proto", "endcap/v1/ingest.proto"], {
  includeDirs: [protos],
  keepCase: true,
  defaults: true,
  enums: String,
});
const { RecommenderService, IngestService } = grpc.loadPackageDefinition(definition).endcap.v1;

// For TLS, pass grpc.credentials.createSsl(ca). The router steps down to meet `milliseconds`.
export function connect({ router, ingest, key, credentials = grpc.credentials.createInsecure(), milliseconds = 500 }) {
  const [lists, events] = [new RecommenderService(router, credentials), new IngestService(ingest, credentials)];
  const metadata = new grpc.Metadata();
  if (key) metadata.set("authorization", `Bearer ${key}`);

  const call = (service, method, request, allowed = milliseconds) =>
    new Promise((resolve, reject) =>
      service[method](request, metadata, { deadline: Date.now() + allowed }, (error, response) =>
        error ? reject(error) : resolve(response),
      ),
    );

  return {
    recommend: (request) => call(lists, "Recommend", request),
    page: async (shared, ...own) => (await call(lists, "RecommendPage", { shared, lists: own })).lists,
    // The event keeps its id, so tracking it again after an error counts it once.
    track: (event) => {
      event.event_id ||= randomUUID();
      return call(events, "WriteEvents", { events: [event] }, 10_000);
    },
    close: () => [lists, events].forEach((service) => service.close()),
  };
}
