# From the project's root: docker build --file deploy/Dockerfile --tag streamplg .
FROM python:3.11-slim AS build
# Add ray[default] for a cluster on KubeRay.
ARG MORE=
COPY . /src
RUN python -m venv /opt/streamplg \
 && /opt/streamplg/bin/pip install --no-cache-dir --constraint /src/constraints.txt "/src[mqtt]" $MORE

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin streamplg
# A new volume takes its owner from the folder that it is mounted on.
RUN install -d -m 700 -o streamplg /var/cache/streamplg /var/lib/streamplg/state \
    /var/lib/streamplg/node /var/lib/streamplg/feed
COPY --from=build /opt/streamplg /opt/streamplg
COPY deploy/demo.py deploy/warm.py /opt/streamplg/
ENV PATH=/opt/streamplg/bin:$PATH NUMBA_CACHE_DIR=/var/cache/streamplg OPENBLAS_NUM_THREADS=1
USER 10001
RUN python /opt/streamplg/warm.py

# numba reads a cache only where it can also write, so with a read-only root it must be a volume.
VOLUME /var/lib/streamplg/state /var/cache/streamplg
HEALTHCHECK --interval=10s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/ready')"]
# This binds loopback alone. To listen beyond the container, give it a config with keys.
CMD ["streamplg", "serve", "--state-dir", "/var/lib/streamplg/state"]
