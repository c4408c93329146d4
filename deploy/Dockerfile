# From the repository's root: docker build -f deploy/Dockerfile -t toolstream-gateway:0.2.0 .
FROM python:3.13-slim AS build
# For example: --build-arg EXTRAS=[valkey,prices,aws,otel]
ARG EXTRAS="[valkey]"
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY gateway gateway
RUN python -m venv /opt/gateway \
 && /opt/gateway/bin/pip install --no-cache-dir -c constraints.txt ".${EXTRAS}" \
 && /opt/gateway/bin/pip uninstall --yes pip

FROM python:3.13-slim
COPY --from=build /opt/gateway /opt/gateway
# The default store lies here. Mount a volume, or it goes with the container.
RUN install -d -m 0700 -o 65532 -g 65532 /var/lib/gateway
VOLUME /var/lib/gateway
ENV PATH=/opt/gateway/bin:$PATH XDG_STATE_HOME=/var/lib
USER 65532:65532
EXPOSE 8484 9484
# Set HEALTH_PORT if the config listens on another port.
ENV HEALTH_PORT=8484
HEALTHCHECK --interval=15s --timeout=3s --start-period=5s \
  CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['HEALTH_PORT'])); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["gateway"]
CMD ["serve"]
