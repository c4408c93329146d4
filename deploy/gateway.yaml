# The Compose file's config. With no `providers`, they are found from the environment.
listen: 0.0.0.0:8484
admin_listen: 0.0.0.0:9484
auth:
  keys:
    app: ${GATEWAY_KEY}
store: valkey://valkey:6379
