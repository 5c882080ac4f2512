# Tandem's image, for x86-64 or aarch64: every program on PATH, run as user 65532.
ARG BASE=debian:12-slim
# "source" compiles the programs; "host" takes an installed tree from host-programs/ in the context.
ARG PROGRAMS=source
# The stage below, or an image built from it earlier.
ARG RUNTIME=runtime

FROM ${BASE} AS packages
ARG APT_CONFIG
COPY scripts/deps/debian-runtime.txt /tmp/
RUN apt-get -q update \
    && grep -v '^#' /tmp/debian-runtime.txt \
       | DEBIAN_FRONTEND=noninteractive xargs apt-get -qy install --no-install-recommends \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* /tmp/debian-runtime.txt

FROM packages AS downloads
ARG APT_CONFIG
ARG PIP_CONFIG_FILE
ARG SSL_CERT_FILE
RUN apt-get -q update \
    && DEBIAN_FRONTEND=noninteractive apt-get -qy install --no-install-recommends python3-venv
COPY modeltool/requirements.txt scripts/install_conda_packages.py \
     scripts/deps/conda-llama-*.txt scripts/deps/python-setup.txt /setup/
RUN python3 -m venv /setup/venv \
    && /setup/venv/bin/pip install -q --no-deps -r /setup/python-setup.txt \
    && /setup/venv/bin/python /setup/install_conda_packages.py \
       "/setup/conda-llama-$(uname -m).txt" /opt/llama \
    && python3 -m venv --without-pip /opt/venv \
    && /setup/venv/bin/pip --python /opt/venv/bin/python install -q --no-deps \
       -r /setup/requirements.txt
# Only the worker looks in this folder.
COPY scripts/deps/llama-libraries.txt /setup/
RUN mkdir /opt/worker-libraries \
    && grep '^lib' /setup/llama-libraries.txt \
       | xargs -I PATTERN find /opt/llama/lib -maxdepth 1 -name PATTERN \
       | xargs cp -a -t /opt/worker-libraries

FROM packages AS runtime
COPY --from=downloads /opt/venv /opt/venv
COPY --from=downloads /opt/worker-libraries /usr/local/lib/llama
COPY --from=downloads /opt/llama/share/licenses /usr/local/share/tandem/licences
RUN groupadd --gid 65532 tandem \
    && useradd --uid 65532 --gid 65532 --create-home --no-log-init tandem

FROM downloads AS source
ARG APT_CONFIG
COPY scripts/deps/debian-build.txt /setup/
RUN grep -v '^#' /setup/debian-build.txt \
    | DEBIAN_FRONTEND=noninteractive xargs apt-get -qy install --no-install-recommends
COPY . /src
RUN cmake -S /src -B /build -G Ninja -DBUILD_TESTING=OFF -DLLAMA_PREFIX=/opt/llama \
    && cmake --build /build --parallel "$(nproc)" \
    && cmake --install /build --prefix /programs --component programs --strip

FROM scratch AS host
COPY host-programs /programs

FROM ${PROGRAMS} AS programs

FROM ${RUNTIME}
COPY --from=programs /programs /usr/local
COPY modeltool/tandem_model /opt/modeltool/tandem_model
COPY modeltool/launcher.in /usr/local/bin/tandem-model
RUN sed -i -e 's|@python@|/opt/venv/bin/python|' -e 's|@modules@|/opt/modeltool|' \
       /usr/local/bin/tandem-model \
    && /opt/venv/bin/python -m compileall -q /opt/modeltool \
    && chmod -R a+rX /opt/modeltool \
    && chmod 755 /usr/local/bin/* \
    && ! ldd /usr/local/bin/* 2>/dev/null | grep 'not found'
ENV PATH=/usr/local/bin:/usr/bin:/bin
USER 65532:65532
