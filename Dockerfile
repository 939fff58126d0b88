FROM python:3.15-slim AS build
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
RUN python -m venv /opt/venv \
    && pip install --index-url https://download.pytorch.org/whl/cpu torch
COPY . .
RUN pip install .

FROM python:3.15-slim
# For Chinese, Japanese and Korean names in figures.
RUN apt-get update && apt-get install -y --no-install-recommends fonts-wqy-microhei \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/venv /opt/venv
RUN useradd --create-home --uid 1000 playprint && install -d -o playprint -m 700 /data
USER 1000
WORKDIR /home/playprint
ENV PATH=/opt/venv/bin:$PATH \
    NUMBA_CACHE_DIR=/home/playprint/.cache/numba \
    PLAYPRINT_HOST=0.0.0.0 \
    PLAYPRINT_DATA_DIR=/data
# Compile the program search now, so that the first analysis does not wait for it.
RUN python -c "from playprint.acba import Request, explain; \
from playprint.negotiation.simulation import simulate_offers; \
explain(simulate_offers(1), Request(effort=2))"
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=90s CMD ["python", "-c", "import os, urllib.request as web; web.urlopen(f\"http://127.0.0.1:{os.environ.get('PLAYPRINT_PORT', 8000)}/ready\", timeout=20)"]
ENTRYPOINT ["playprint"]
CMD ["serve"]
