# endcap-evaluator
ARG BASE=endcap-base
FROM ${BASE}
COPY . /source/
RUN uv pip install --no-deps /source
USER 10001
CMD ["serve", "evaluator"]
