# promtool test rules alerts.test.yml
# Each test has a series that must alert and one that must not.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="gateway", instance="a"}', values: 0+0x30}
      - {series: 'up{job="gateway", instance="b"}', values: 1+0x30}
    alert_rule_test:
      - {alertname: GatewayDown, eval_time: 1m}
      - alertname: GatewayDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: gateway, instance: a}
            exp_annotations: {summary: a cannot be scraped.}

  - interval: 1m
    input_series:
      - {series: 'gateway_requests_total{route="a", outcome="ok"}', values: 0+90x30}
      - {series: 'gateway_requests_total{route="a", outcome="timeout"}', values: 0+10x30}
      - {series: 'gateway_requests_total{route="b", outcome="bad_request"}', values: 0+50x30}
      - {series: 'gateway_requests_total{route="b", outcome="timeout"}', values: 0+1x30}
    alert_rule_test:
      - alertname: GatewayRequestsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, route: a}
            exp_annotations: {summary: Over 5% of requests for a fail.}

  - interval: 1m
    input_series:
      - {series: 'gateway_target_up{provider="a", model="m"}', values: 0+0x30}
      - {series: 'gateway_target_up{provider="b", model="m"}', values: 1+0x8 0+0x30}
    alert_rule_test:
      - alertname: GatewayBreakerOpen
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, provider: a, model: m}
            exp_annotations: {summary: The breaker of a/m is open.}

  - interval: 1m
    input_series:
      - {series: 'gateway_upstream_attempts_total{provider="a", outcome="quota"}', values: 0+1x30}
      - {series: 'gateway_upstream_attempts_total{provider="b", outcome="rate_limit"}', values: 0+1x30}
    alert_rule_test:
      - alertname: GatewayKeyRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, provider: a}
            exp_annotations: {summary: "a refuses a key, or its quota is spent."}

  - interval: 1m
    input_series:
      - {series: 'gateway_tool_calls_total{provider="a", model="m", outcome="clean"}', values: 0+95x30}
      - {series: 'gateway_tool_calls_total{provider="a", model="m", outcome="invalid"}', values: 0+5x30}
      - {series: 'gateway_tool_calls_total{provider="b", model="m", outcome="repaired"}', values: 0+99x30}
      - {series: 'gateway_tool_calls_total{provider="b", model="m", outcome="invalid"}', values: 0+1x30}
    alert_rule_test:
      - alertname: GatewayInvalidToolCalls
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, provider: a, model: m}
            exp_annotations: {summary: Over 2% of calls from a/m are invalid.}

  - interval: 1m
    input_series:
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{provider="a", le="40"}', values: 0+5x30}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{provider="a", le="80"}', values: 0+10x30}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{provider="a", le="+Inf"}', values: 0+10x30}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{provider="b", le="40"}', values: 0+10x30}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{provider="b", le="+Inf"}', values: 0+10x30}
    alert_rule_test:
      - alertname: GatewaySlowFirstToken
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, provider: a}
            exp_annotations: {summary: One stream in 20 from a waits over 40 s to begin.}

  - interval: 1m
    input_series:
      - {series: 'gateway_event_loop_lag_seconds_bucket{instance="a", le="0.1"}', values: 0+60x30}
      - {series: 'gateway_event_loop_lag_seconds_bucket{instance="a", le="0.25"}', values: 0+120x30}
      - {series: 'gateway_event_loop_lag_seconds_bucket{instance="a", le="+Inf"}', values: 0+120x30}
      - {series: 'gateway_event_loop_lag_seconds_bucket{instance="b", le="0.1"}', values: 0+120x30}
      - {series: 'gateway_event_loop_lag_seconds_bucket{instance="b", le="+Inf"}', values: 0+120x30}
    alert_rule_test:
      - alertname: GatewayOverloaded
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a is short of CPU.}

  - interval: 1m
    input_series:
      - {series: 'gateway_config_reloads_total{instance="a", outcome="failed"}', values: 0+0x5 1+0x30}
      - {series: 'gateway_config_reloads_total{instance="b", outcome="ok"}', values: 0+0x5 1+0x30}
    alert_rule_test:
      - alertname: GatewayConfigReloadFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, outcome: failed}
            exp_annotations: {summary: "a refused a new config, and kept the old one."}
      - {alertname: GatewayConfigReloadFailed, eval_time: 30m}

  - interval: 1m
    input_series:
      - {series: 'up{job="gateway"}', values: 1+0x10 stale}
      - {series: 'up{job="kubernetes-pods"}', values: 1+0x30}
    alert_rule_test:
      - {alertname: GatewayNotScraped, eval_time: 15m}
      - alertname: GatewayNotScraped
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: gateway}
            exp_annotations: {summary: Prometheus has no target in the job named gateway.}

  - interval: 1m
    input_series:
      - {series: 'gateway_requests_total{instance="a", outcome="unavailable", code="429"}', values: 0+5x30}
      - {series: 'gateway_requests_total{instance="b", outcome="rate_limit", code="429"}', values: 0+5x30}
      - {series: 'gateway_requests_total{instance="c", outcome="unavailable", code="429"}', values: 0+0x7 5+0x30}
    alert_rule_test:
      - alertname: GatewayFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a refuses requests at limits.concurrent_requests or limits.open_bytes.}

  - interval: 1m
    input_series:
      - {series: 'gateway_requests_total{outcome="auth", code="401"}', values: 0+0x15 1+1x15}
      - {series: 'gateway_requests_total{route="a", provider="a", outcome="auth", code="401"}', values: 0+9x30}
    alert_rule_test:
      - {alertname: GatewayClientKeyRefused, eval_time: 15m}
      - alertname: GatewayClientKeyRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A client keeps calling with a key that is not in auth.keys.}

  - interval: 1m
    input_series:
      - {series: 'gateway_requests_total{outcome="bad_request", code="404"}', values: 0+0x15 1+1x15}
      - {series: 'gateway_requests_total{route="a", outcome="bad_request", code="404"}', values: 0+9x30}
    alert_rule_test:
      - {alertname: GatewayUnknownModel, eval_time: 15m}
      - alertname: GatewayUnknownModel
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A client keeps asking for a model or path that has no route. The log names it.}

  - interval: 1m
    input_series:
      - {series: 'gateway_requests_total{route="old", provider="a", model="m", code="404"}', values: 0+9x30}
      - {series: 'gateway_requests_total{route="new", provider="a", model="n", code="404"}', values: 0+1x30}
      - {series: 'gateway_requests_total{route="new", provider="a", model="n", code="200"}', values: 0+9x30}
    alert_rule_test:
      - alertname: GatewayModelNotFound
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, route: old, provider: a, model: m}
            exp_annotations: {summary: "a answers 404 for old. Its model is retired, or its base_url is wrong."}

  - interval: 1m
    input_series:
      - {series: 'gateway_upstream_attempts_total{provider="a", model="m", outcome="rate_limit"}', values: 0+9x30}
      - {series: 'gateway_upstream_attempts_total{provider="b", model="m", outcome="ok"}', values: 0+9x30}
      - {series: 'gateway_upstream_attempts_total{provider="b", model="m", outcome="timeout"}', values: 0+1x30}
      - {series: 'gateway_upstream_attempts_total{provider="c", model="m", outcome="bad_request"}', values: 0+9x30}
      - {series: 'gateway_requests_total{provider="c", model="m", outcome="bad_request"}', values: 0+9x30}
    alert_rule_test:
      - alertname: GatewayTargetFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, provider: a, model: m}
            exp_annotations: {summary: Over 90% of attempts at a/m fail.}

  - interval: 1m
    input_series:
      - {series: 'gateway_telemetry_dropped_total{instance="a", kind="capture"}', values: 0+0x5 1+0x30}
      - {series: 'gateway_telemetry_dropped_total{instance="a", kind="log"}', values: 0+0x35}
    alert_rule_test:
      - alertname: GatewayTelemetryDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: capture}
            exp_annotations: {summary: a could not write every capture.}
      - {alertname: GatewayTelemetryDropped, eval_time: 30m}

  - interval: 1m
    input_series:
      - {series: 'gateway_quota_limit{client="ana", measure="budget", period="month"}', values: 50+0x30}
      - {series: 'gateway_quota_remaining{client="ana", measure="budget", period="month"}', values: 20-1x20}
      - {series: 'gateway_quota_limit{client="ana", measure="tokens", period="day"}', values: 50+0x30}
      - {series: 'gateway_quota_remaining{client="ana", measure="tokens", period="day"}', values: 0+0x30}
      - {series: 'gateway_store_up{instance="a"}', values: 1+0x5 0+0x25}
      - {series: 'gateway_requests_total{route="r", provider="", outcome="quota"}', values: 0+9x30}
    alert_rule_test:
      - {alertname: GatewayBudgetLow, eval_time: 10m}
      - alertname: GatewayBudgetLow
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, client: ana, period: month}
            exp_annotations: {summary: Under 20% of the month's budget is left for ana.}
      - alertname: GatewayStoreDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a cannot reach its store, so it cannot check quotas."}
      - {alertname: GatewayRequestsFailing, eval_time: 20m}
