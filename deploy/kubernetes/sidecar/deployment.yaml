# The gateway as a native sidecar (Kubernetes 1.29+): it starts before the application and
# stops after it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: my-app
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: my-app}
  template:
    metadata:
      labels: {app.kubernetes.io/name: my-app, toolstream-gateway/metrics: "true"}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9484"
    spec:
      # 30 s for the application, then drain_timeout (60 s), and time to spare.
      terminationGracePeriodSeconds: 100
      initContainers:
        - name: gateway
          image: toolstream-gateway
          restartPolicy: Always
          env:
            - {name: GATEWAY_CONFIG, value: /etc/gateway/gateway.yaml}
          ports:
            - {name: admin, containerPort: 9484}
          startupProbe: {httpGet: {path: /healthz, port: admin}, periodSeconds: 1, failureThreshold: 30}
          livenessProbe: {httpGet: {path: /healthz, port: admin}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 5}
          resources:
            requests: {cpu: 50m, memory: 96Mi}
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
            - {name: gateway-state, mountPath: /var/lib/gateway}
      containers:
        - name: app
          image: my-app
          env:
            - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:8484/v1"}
            - {name: OPENAI_API_KEY, value: unused}   # SDKs want one; only the sidecar has the real key
      volumes:
        - {name: gateway-config, configMap: {name: gateway-config}}
        - {name: gateway-keys, secret: {secretName: gateway-keys}}
        # The store. It outlasts the container, but not the pod: for a budget, use a claim or Valkey.
        - {name: gateway-state, emptyDir: {sizeLimit: 4Gi}}
