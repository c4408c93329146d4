listen: 127.0.0.1:8484            # only this pod can reach the API
admin_listen: 0.0.0.0:9484
providers:
  openai: {api_key_file: /run/gateway-keys/openai}
drain_timeout: 60s
