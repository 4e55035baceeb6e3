# endcap-spark: Spark's driver and executors. No other image has Java.
ARG BASE=endcap-base
FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*
RUN uv pip install -r /source/pyproject.toml --extra spark --extra k8s
COPY . /source/
RUN uv pip install --no-deps /source
USER 10001
CMD ["spark", "--help"]
