listen: 0.0.0.0:8484
admin_listen: 0.0.0.0:9484
auth:
  keys:
    app: {key_file: /run/gateway-clients/APP_KEY}
providers:
  openai: {api_key_file: /run/gateway-keys/openai}
store: valkey://gateway-valkey:6379
drain_timeout: 60s
