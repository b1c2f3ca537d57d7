# From the repository's root: docker build -f deploy/Dockerfile -t streambls .

# Kernels are compiled for a baseline CPU, or each new kind of machine would compile them again.
FROM python:3.14-slim AS base-amd64
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""

FROM python:3.14-slim AS base-arm64
ENV NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=""

FROM base-${TARGETARCH} AS base
ENV PATH=/opt/streambls/bin:$PATH NUMBA_CACHE_DIR=/opt/kernels

FROM base AS build
COPY . /source
RUN python -m venv /opt/streambls \
    && grep -oE '[a-z0-9-]+==[0-9.]+' /source/pyproject.toml > /tested-versions.txt \
    && pip install --no-cache-dir --constraint /tested-versions.txt "/source[fast,avro,protobuf]" \
    && python /source/deploy/precompile.py

FROM base
COPY --from=build /opt/streambls /opt/streambls
# numba reads its cache only from a folder that it could write to.
COPY --from=build --chown=10001 /opt/kernels /opt/kernels
RUN useradd --uid 10001 --create-home --home-dir /var/lib/streambls streambls
USER 10001
WORKDIR /var/lib/streambls
ENV STREAMBLS_METRICS_HOST=0.0.0.0 STREAMBLS_STATE_DIR=/var/lib/streambls
EXPOSE 9464
ENTRYPOINT ["streambls"]
CMD ["serve"]
