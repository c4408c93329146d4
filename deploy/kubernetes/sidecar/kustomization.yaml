apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml]
# components: [../prometheus-operator]
images:
  - {name: toolstream-gateway, newName: toolstream-gateway, newTag: 0.2.0}   # the one that you pushed
configMapGenerator:
  - {name: gateway-config, files: [gateway.yaml]}
secretGenerator:
  # Placeholders: replace them, or make the Secret some other way.
  - {name: gateway-keys, literals: [openai=replace-me]}
# With fixed names, a change reaches running pods, and the gateway reloads without a restart.
generatorOptions: {disableNameSuffixHash: true}
