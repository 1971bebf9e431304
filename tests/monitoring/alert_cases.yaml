# For `promtool test rules`. Each case has a server in trouble, "bad", beside one that must stay quiet.
rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="triton-rag", instance="bad"}', values: 1 0x10}
      - {series: 'up{job="triton-rag", instance="restarted"}', values: 1 0 0 0 1x10}
      - {series: 'up{job="other", instance="other"}', values: 0x10}
    alert_rule_test:
      - {alertname: RagServerDown, eval_time: 4m, exp_alerts: []}
      - alertname: RagServerDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: triton-rag, instance: bad}
            exp_annotations:
              summary: Prometheus cannot reach the server
              runbook: docs/runbook.md#ragserverdown

  - interval: 1m
    input_series:
      - {series: 'up{job="other", instance="other"}', values: 1x10}
    alert_rule_test:
      - {alertname: RagServerDown, eval_time: 4m, exp_alerts: []}
      - alertname: RagServerDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: triton-rag}
            exp_annotations:
              summary: Prometheus cannot reach the server
              runbook: docs/runbook.md#ragserverdown

  - interval: 1m
    input_series:
      - {series: 'rag_dead_steps{instance="bad"}', values: 0 0 1x5}
      - {series: 'rag_dead_steps{instance="good"}', values: 0x7}
    alert_rule_test:
      - {alertname: RagStepDown, eval_time: 1m, exp_alerts: []}
      - alertname: RagStepDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: The process of a pipeline step has died
              runbook: docs/runbook.md#ragstepdown

  - interval: 1m
    input_series:
      - {series: 'rag_triton_restarts_total{instance="bad"}', values: 0x30 _ 1x4 _ 2x4 _ 3x4}
      - {series: 'rag_triton_restarts_total{instance="once"}', values: 0x30 _ 1x20}
    alert_rule_test:
      - {alertname: RagTritonRestarting, eval_time: 40m, exp_alerts: []}
      - alertname: RagTritonRestarting
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: Triton was restarted three times in 30 minutes
              runbook: docs/runbook.md#ragtritonrestarting

  - interval: 1m
    input_series:
      - {series: 'rag_engine_up{instance="bad", replica="0"}', values: 1x10}
      - {series: 'rag_engine_up{instance="bad", replica="1"}', values: 1 0x10}
      - {series: 'rag_engine_up{instance="restarted", replica="0"}', values: 1 0 0 1x10}
    alert_rule_test:
      - {alertname: RagEngineDown, eval_time: 3m, exp_alerts: []}
      - alertname: RagEngineDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, replica: "1"}
            exp_annotations:
              summary: An LLM engine cannot answer
              runbook: docs/runbook.md#ragenginedown

  - interval: 1m
    input_series:
      - {series: 'rag_engine_restarts_total{instance="bad", replica="0"}', values: 0x30 1x5 2x5 3x5}
      - {series: 'rag_engine_restarts_total{instance="once", replica="0"}', values: 0x30 1x20}
    alert_rule_test:
      - {alertname: RagEngineRestarting, eval_time: 40m, exp_alerts: []}
      - alertname: RagEngineRestarting
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, replica: "0"}
            exp_annotations:
              summary: An LLM engine was restarted three times in 30 minutes
              runbook: docs/runbook.md#ragenginerestarting

  - interval: 1m
    input_series:
      - {series: 'rag_answers_total{instance="bad"}', values: 0+100x20}
      - {series: 'rag_failures_total{instance="bad", cause="internal"}', values: 0+2x20}
      - {series: 'rag_failures_total{instance="bad", cause="engine_down"}', values: 0+1x20}
      - {series: 'rag_answers_total{instance="dead"}', values: 0x20}
      - {series: 'rag_failures_total{instance="dead", cause="engine_down"}', values: 0+1x20}
      - {series: 'rag_answers_total{instance="bad-input"}', values: 0+100x20}
      - {series: 'rag_failures_total{instance="bad-input", cause="internal"}', values: 0+1x20}
      - {series: 'rag_failures_total{instance="bad-input", cause="invalid_request"}', values: 0+50x20}
      - {series: 'rag_answers_total{instance="quiet"}', values: 0+1x20}
      - {series: 'rag_failures_total{instance="quiet", cause="internal"}', values: 0x6 1x14}
    alert_rule_test:
      - {alertname: RagErrors, eval_time: 5m, exp_alerts: []}
      - alertname: RagErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: &RagErrors
              summary: Over 2% of requests fail through a fault of the server
              runbook: docs/runbook.md#ragerrors
          - exp_labels: {severity: critical, instance: dead}
            exp_annotations: *RagErrors

  - interval: 1m
    input_series:
      - {series: 'rag_answers_total{instance="bad"}', values: 0+100x20}
      - {series: 'rag_failures_total{instance="bad", cause="queue_full"}', values: 0+4x20}
      - {series: 'rag_failures_total{instance="bad", cause="queue_timeout"}', values: 0+4x20}
      - {series: 'rag_answers_total{instance="good"}', values: 0+100x20}
      - {series: 'rag_failures_total{instance="good", cause="queue_full"}', values: 0+4x20}
      - {series: 'rag_failures_total{instance="good", cause="cancelled"}', values: 0+50x20}
    alert_rule_test:
      - {alertname: RagRefusals, eval_time: 5m, exp_alerts: []}
      - alertname: RagRefusals
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: Over 5% of requests are refused for lack of capacity
              runbook: docs/runbook.md#ragrefusals

  - interval: 1m
    input_series:
      - {series: 'rag_first_token_seconds_bucket{instance="bad", le="10"}', values: 0+90x20}
      - {series: 'rag_first_token_seconds_bucket{instance="bad", le="15"}', values: 0+100x20}
      - {series: 'rag_first_token_seconds_bucket{instance="bad", le="+Inf"}', values: 0+100x20}
      - {series: 'rag_first_token_seconds_bucket{instance="good", le="10"}', values: 0+96x20}
      - {series: 'rag_first_token_seconds_bucket{instance="good", le="15"}', values: 0+100x20}
      - {series: 'rag_first_token_seconds_bucket{instance="good", le="+Inf"}', values: 0+100x20}
      - {series: 'rag_request_seconds_bucket{instance="long", le="60"}', values: 0+90x20}
      - {series: 'rag_request_seconds_bucket{instance="long", le="120"}', values: 0+100x20}
      - {series: 'rag_request_seconds_bucket{instance="long", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: RagSlow, eval_time: 9m, exp_alerts: []}
      - alertname: RagSlow
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: &RagSlow
              summary: The p95 is over 10 s to the first token, or 60 s to the whole answer
              runbook: docs/runbook.md#ragslow
          - exp_labels: {severity: warning, instance: long}
            exp_annotations: *RagSlow

  - interval: 1m
    input_series:
      - {series: 'nv_inference_pending_request_count{instance="bad", model="admit"}', values: 7x20}
      - {series: 'rag_admit_waiting{instance="bad"}', values: 2x20}
      - {series: 'rag_tickets{instance="bad"}', values: 8x20}
      - {series: 'nv_inference_pending_request_count{instance="burst", model="admit"}', values: 500x5 0x15}
      - {series: 'rag_admit_waiting{instance="burst"}', values: 2x20}
      - {series: 'rag_tickets{instance="burst"}', values: 8x20}
    alert_rule_test:
      - {alertname: RagBacklog, eval_time: 9m, exp_alerts: []}
      - alertname: RagBacklog
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: More requests are waiting than the engines take at once
              runbook: docs/runbook.md#ragbacklog

  - interval: 1m
    input_series:
      - {series: 'rag_kv_cache_used_ratio{instance="bad", replica="0"}', values: 0.95x20}
      - {series: 'rag_kv_cache_used_ratio{instance="good", replica="0"}', values: 0.7x8 1 1 1 0.7x8}
      - {series: 'nv_trt_llm_kv_cache_block_metrics{instance="native", kv_cache_block_type="fraction"}', values: 0.95x20}
      - {series: 'nv_trt_llm_kv_cache_block_metrics{instance="good", kv_cache_block_type="used"}', values: 400x20}
    alert_rule_test:
      - {alertname: RagKvCachePressure, eval_time: 9m, exp_alerts: []}
      - alertname: RagKvCachePressure
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, replica: "0"}
            exp_annotations: &RagKvCachePressure
              summary: The KV cache is over 90% full
              runbook: docs/runbook.md#ragkvcachepressure
          - exp_labels: {severity: warning, instance: native}
            exp_annotations: *RagKvCachePressure

  # The clock starts at 0, so these were built 31 and 29 days ago.
  - interval: 1m
    input_series:
      - {series: 'rag_index_created_timestamp_seconds{collection="bad"}', values: -2678400+0x20}
      - {series: 'rag_index_created_timestamp_seconds{collection="good"}', values: -2505600+0x20}
    alert_rule_test:
      - {alertname: RagIndexStale, eval_time: 9m, exp_alerts: []}
      - alertname: RagIndexStale
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, collection: bad}
            exp_annotations:
              summary: The release being served is over 30 days old
              runbook: docs/runbook.md#ragindexstale

  # These ran 31 and 25 hours ago.
  - interval: 1m
    input_series:
      - {series: 'rag_index_last_sync_timestamp_seconds{collection="bad"}', values: -111600+0x20}
      - {series: 'rag_index_last_sync_timestamp_seconds{collection="late"}', values: -90000+0x20}
      - {series: 'rag_index_problems{collection="bad"}', values: 2x4 3x20}
      - {series: 'rag_index_problems{collection="as before"}', values: 2x25}
    alert_rule_test:
      - alertname: RagSyncMissed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, collection: bad}
            exp_annotations:
              summary: No run of `index` has succeeded for 30 hours
              runbook: docs/runbook.md#ragsyncmissed
      - alertname: RagSyncProblems
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, collection: bad}
            exp_annotations:
              summary: The last run of `index` could read fewer files than the one before
              runbook: docs/runbook.md#ragsyncproblems

  - interval: 1m
    input_series:
      - {series: 'rag_index_behind{instance="bad", collection="wiki"}', values: 1x20}
      - {series: 'rag_index_behind{instance="loading", collection="wiki"}', values: 1x3 0x16}
    alert_rule_test:
      - {alertname: RagIndexBehind, eval_time: 9m, exp_alerts: []}
      - alertname: RagIndexBehind
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, collection: wiki}
            exp_annotations:
              summary: The server has not taken up the live release
              runbook: docs/runbook.md#ragindexbehind
