apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gateway, toolstream-gateway/metrics: "true"}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9484"
    spec:
      # preStop (10 s), then drain_timeout (60 s), and time to spare.
      terminationGracePeriodSeconds: 80
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: gateway
          image: toolstream-gateway
          # A draining gateway refuses new requests, so it waits until the Service has let go of it.
          lifecycle: {preStop: {exec: {command: [sleep, "10"]}}}
          env:
            - {name: GATEWAY_CONFIG, value: /etc/gateway/gateway.yaml}
          ports:
            - {name: api, containerPort: 8484}
            - {name: admin, containerPort: 9484}
          startupProbe: {httpGet: {path: /healthz, port: admin}, periodSeconds: 1, failureThreshold: 30}
          livenessProbe: {httpGet: {path: /healthz, port: admin}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 5}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 768Mi}   # fits the default `limits` of the config
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: gateway-config, mountPath: /etc/gateway, readOnly: true}
            - {name: gateway-keys, mountPath: /run/gateway-keys, readOnly: true}
            - {name: gateway-clients, mountPath: /run/gateway-clients, readOnly: true}
      volumes:
        - {name: gateway-config, configMap: {name: gateway-config}}
        - {name: gateway-keys, secret: {secretName: gateway-keys}}
        - {name: gateway-clients, secret: {secretName: gateway-clients}}
