# skaffold dev                                                  on a cluster on your own machine
# skaffold run --profile staging|prod --default-repo REGISTRY   with your store and Redis in helm/staging.yaml or prod.yaml
apiVersion: skaffold/v4beta11
kind: Config
metadata:
  name: endcap

build:
  local: {useBuildkit: true}
  artifacts:
    - image: endcap-base
      docker: {dockerfile: services/Dockerfile}
    - image: endcap-model-server
      docker: {dockerfile: services/model-server/Dockerfile}
      requires: &base [{image: endcap-base, alias: BASE}]
    - image: endcap-ingest
      docker: {dockerfile: services/ingest/Dockerfile}
      requires: *base
    - image: endcap-param-server
      docker: {dockerfile: services/param-server/Dockerfile}
      requires: *base
    - image: endcap-trainer
      docker: {dockerfile: services/trainer/Dockerfile}
      requires: *base
    - image: endcap-evaluator
      docker: {dockerfile: services/evaluator/Dockerfile}
      requires: *base
    - image: endcap-spark
      docker: {dockerfile: services/trainer/spark.Dockerfile}
      requires: *base

deploy:
  helm:
    releases:
      - name: endcap
        chartPath: helm/endcap
        namespace: endcap-dev
        createNamespace: true
        valuesFiles: [helm/endcap/values-dev.yaml]
        setValueTemplates:
          router.image: "{{.IMAGE_FULLY_QUALIFIED_endcap_model_server}}"
          shard.image: "{{.IMAGE_FULLY_QUALIFIED_endcap_model_server}}"
          ingest.image: "{{.IMAGE_FULLY_QUALIFIED_endcap_ingest}}"
          imports.image: "{{.IMAGE_FULLY_QUALIFIED_endcap_ingest}}"
          paramServer.image: "{{.IMAGE_FULLY_QUALIFIED_endcap_param_server}}"
          trainer.image: "{{.IMAGE_FULLY_QUALIFIED_endcap_trainer}}"
          evaluator.image: "{{.IMAGE_FULLY_QUALIFIED_endcap_evaluator}}"
          spark.image: "{{.IMAGE_FULLY_QUALIFIED_endcap_spark}}"

profiles:
  - name: dev
    activation: [{command: dev}]
    portForward:
      - {resourceType: service, namespace: endcap-dev, resourceName: endcap-router, port: 50051}
      - {resourceType: service, namespace: endcap-dev, resourceName: endcap-ingest, port: 50052}
      - {resourceType: service, namespace: endcap-dev, resourceName: endcap-trainer, port: 50053}
  - name: staging
    patches:
      - {path: /deploy/helm/releases/0/namespace, value: endcap-staging}
      - {path: /deploy/helm/releases/0/valuesFiles, value: [helm/endcap/values-staging.yaml, helm/staging.yaml]}
  - name: prod
    patches:
      - {path: /deploy/helm/releases/0/namespace, value: endcap}
      - {path: /deploy/helm/releases/0/valuesFiles, value: [helm/endcap/values-prod.yaml, helm/prod.yaml]}
