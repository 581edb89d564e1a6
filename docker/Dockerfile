# From the repository's root: docker build -f docker/Dockerfile --target api|worker .

FROM python:3.15-slim AS base
RUN --mount=type=bind,target=/source --mount=type=cache,target=/root/.cache/pip \
    pip install --constraint /source/constraints.txt /source
RUN useradd --uid 10001 --create-home hibiki
WORKDIR /home/hibiki

FROM base AS worker
# MLX's own BLAS is far slower.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libopenblas0 \
    && rm -rf /var/lib/apt/lists/*
# For an NVIDIA card: --build-arg MLX_BACKEND=cuda13, which, unlike cuda12, brings the headers that
# MLX's kernels need. Two back ends cannot coexist.
ARG MLX_BACKEND=cpu
RUN --mount=type=bind,source=constraints.txt,target=/constraints.txt \
    [ "$MLX_BACKEND" = cpu ] || { pip uninstall --yes mlx-cpu \
    && pip install --no-cache-dir --constraint /constraints.txt "mlx[$MLX_BACKEND]"; }
USER 10001
# A volume that is mounted here takes this folder's owner.
RUN mkdir -p .cache/huggingface
ENV HIBIKI_METRICS_HOST=0.0.0.0 HIBIKI_METRICS_PORT=9464
EXPOSE 9464
CMD ["hibiki", "worker"]

FROM base AS api
USER 10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["hibiki", "api", "--host", "0.0.0.0", "--port", "8000"]
