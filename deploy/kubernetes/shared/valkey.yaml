# The replicas' store. To use a managed Valkey or Redis, drop this file and change `store`.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gateway-valkey
spec:
  serviceName: gateway-valkey
  selector:
    matchLabels: {app.kubernetes.io/name: gateway-valkey}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gateway-valkey}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999}
      containers:
        - name: valkey
          image: valkey/valkey:9.1-alpine
          args: [valkey-server, --appendonly, "yes"]   # so that spend survives a restart
          ports:
            - {name: valkey, containerPort: 6379}
          readinessProbe: {exec: {command: [valkey-cli, ping]}, periodSeconds: 5}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 768Mi}   # three kinds of data, each of limits.stored_bytes
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway-valkey
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: gateway-valkey}
  ports:
    - {name: valkey, port: 6379}
---
# It holds conversations and has no password, so only the gateway may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gateway-valkey
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: gateway-valkey}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: gateway}
