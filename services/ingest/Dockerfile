# endcap-ingest: the ingest service, and the scheduled imports, which may read databases.
ARG BASE=endcap-base
FROM ${BASE}
RUN uv pip install -r /source/pyproject.toml --extra sql
COPY . /source/
RUN uv pip install --no-deps /source
USER 10001
CMD ["serve", "ingest"]
