# endcap-trainer: it trains in its own process, or asks Kubernetes for a pod of endcap-spark.
ARG BASE=endcap-base
FROM ${BASE}
RUN uv pip install -r /source/pyproject.toml --extra k8s
COPY . /source/
RUN uv pip install --no-deps /source
USER 10001
CMD ["serve", "trainer"]
