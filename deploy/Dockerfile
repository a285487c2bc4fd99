# From the repository's root: docker build --file deploy/Dockerfile --tag sidecart .
FROM python:3.11-slim-bookworm AS build
# cpu leaves out several GB of CUDA libraries. For a learner on a GPU, name a CUDA build such as cu128.
ARG TORCH_BACKEND=cpu
# For a model store in a bucket: s3fs, gcsfs or adlfs.
ARG MORE_PACKAGES=""
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_TORCH_BACKEND=${TORCH_BACKEND} VIRTUAL_ENV=/opt/sidecart
RUN pip install --no-cache-dir "uv>=0.8" && python -m venv --without-pip /opt/sidecart
WORKDIR /source
COPY pyproject.toml ./
RUN uv pip install --requirements pyproject.toml ${MORE_PACKAGES}
COPY . .
RUN uv pip install --no-deps .

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home sidecart \
    && install --directory --owner sidecart --group sidecart \
        /data /data/.cache /data/.cache/sidecart /data/.cache/sidecart/models /model
COPY --from=build /opt/sidecart /opt/sidecart
# /data is the process's own, and also keeps its compiled kernels and the unpacked model. /model is shared by all.
ENV PATH=/opt/sidecart/bin:$PATH \
    NUMBA_CACHE_DIR=/data/kernels \
    SIDECART_STATE=/data/state \
    SIDECART_MODEL=/model \
    SIDECART_LOG_FORMAT=json \
    SIDECART_METRICS_HOST=0.0.0.0 \
    SIDECART_METRICS_PORT=9400
USER 10001:10001
WORKDIR /data
EXPOSE 8080 9400
HEALTHCHECK --interval=15s --start-period=10m \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:9400/readyz')"]
ENTRYPOINT ["sidecart"]
CMD ["--help"]
