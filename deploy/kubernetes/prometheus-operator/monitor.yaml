apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gateway
spec:
  selector:
    matchLabels: {toolstream-gateway/metrics: "true"}
  podMetricsEndpoints:
    - port: admin
      # The operator would name the job NAMESPACE/gateway, which the alerts do not match.
      relabelings:
        - {action: replace, targetLabel: job, replacement: gateway}
