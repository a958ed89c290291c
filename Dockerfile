# Any glibc image with useradd and Python 3.11 or later.
ARG BASE=python:3.11-slim-bookworm
ARG TORCH=torch==2.13.0

FROM ${BASE} AS base
# A new named volume takes its owner from these folders.
RUN python3 -m venv /opt/venv \
    && useradd --uid 10001 --user-group --home-dir /cache cuilink \
    && install -d -o cuilink -g cuilink /cache /indexes /synonyms
ENV PATH=/opt/venv/bin:$PATH \
    PIP_NO_CACHE_DIR=1 \
    XDG_CACHE_HOME=/cache \
    CUILINK_HOST=0.0.0.0
COPY docker/healthcheck.py /opt/
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=10s --start-period=15m CMD ["python", "/opt/healthcheck.py"]
ENTRYPOINT ["cuilink"]
CMD ["serve"]

# Dependencies are listed apart from the wheel, so that a change of source keeps their layer.
FROM base AS package
COPY . /src
RUN pip wheel --no-deps --wheel-dir /dist /src \
    && python -c "import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)['project']['dependencies'], sep='\n')" \
        < /src/pyproject.toml > /dist/requirements.txt

FROM base AS gpu
ARG TORCH
COPY --from=package /dist/requirements.txt /opt/
RUN pip install "$TORCH" --requirement /opt/requirements.txt \
    && pip uninstall --yes faiss-cpu \
    && pip install "faiss-gpu>=1.15"
COPY --from=package /dist/*.whl /opt/
RUN pip install --no-deps /opt/cuilink-*.whl
USER 10001:10001
VOLUME /cache

FROM base AS cpu
ARG TORCH
# When empty, torch comes from pip's own index.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY --from=package /dist/requirements.txt /opt/
RUN pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} "$TORCH" \
    && pip install --requirement /opt/requirements.txt
COPY --from=package /dist/*.whl /opt/
RUN pip install --no-deps /opt/cuilink-*.whl
USER 10001:10001
VOLUME /cache
