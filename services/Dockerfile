# endcap-base: Python and the locked dependencies, which every service's image shares. Build it first, from the root.
FROM python:3.11-slim-bookworm

# LightGBM, which trains the hybrid's ranker, links to OpenMP.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --home-dir /tmp endcap

ENV UV_SYSTEM_PYTHON=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_CONSTRAINT=/source/requirements.lock
COPY pyproject.toml requirements.lock /source/
RUN pip install --no-cache-dir uv==0.14.0 && uv pip install -r /source/pyproject.toml

# Kernels are compiled for the processor that runs them, and the package's own folder is not writable.
ENV NUMBA_CACHE_DIR=/tmp/kernels
WORKDIR /tmp
ENTRYPOINT ["endcap"]
