# endcap-model-server: the router or, with `serve shard`, a shard.
ARG BASE=endcap-base
FROM ${BASE}
COPY . /source/
RUN uv pip install --no-deps /source
USER 10001
CMD ["serve", "router"]
