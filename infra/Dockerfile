# From the repository's root: docker build --file infra/Dockerfile --build-arg COMMIT=$(git rev-parse HEAD) .
# One image serves Ray's head and workers and the MLflow server, so their versions agree. torch brings its own CUDA.
FROM python:3.11.17-slim-bookworm

# git: DVC reads earlier revisions with it. g++: Triton and torch.compile. procps and wget: Ray, KubeRay and the probes.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ git procps wget && rm -rf /var/lib/apt/lists/*
RUN useradd --create-home --uid 1000 medsweep

COPY constraints.txt /tmp/
RUN pip install --no-cache-dir --requirement /tmp/constraints.txt

WORKDIR /app
COPY --chown=1000:1000 . .
RUN pip install --no-cache-dir --constraint constraints.txt --editable '.[server]' && chown 1000:1000 /app

ARG COMMIT=unknown
ENV MEDSWEEP_COMMIT=$COMMIT DVC_SITE_CACHE_DIR=/home/medsweep/.cache/dvc \
    MLFLOW_DISABLE_TELEMETRY=true DVC_NO_ANALYTICS=1 RAY_USAGE_STATS_ENABLED=0
# GKE mounts the driver here, and unlike NVIDIA's container toolkit does not tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
USER 1000
