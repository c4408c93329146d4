# Scraping and alerts for the Prometheus Operator. Add it under `components` in ../sidecar or ../shared.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [monitor.yaml, rules.yaml]
