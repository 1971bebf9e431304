# Each alert has a section in docs/runbook.md, and a test in tests/monitoring/alert_cases.yaml.
groups:
  - name: triton-rag
    rules:
      - alert: RagServerDown
        expr: up{job="triton-rag"} == 0 or absent(up{job="triton-rag"})
        # Loading a large model takes minutes.
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot reach the server
          runbook: docs/runbook.md#ragserverdown

      - alert: RagStepDown
        expr: max by (instance) (rag_dead_steps) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The process of a pipeline step has died
          runbook: docs/runbook.md#ragstepdown

      - alert: RagTritonRestarting
        expr: sum by (instance) (increase(rag_triton_restarts_total[30m])) > 2.5
        labels: {severity: warning}
        annotations:
          summary: Triton was restarted three times in 30 minutes
          runbook: docs/runbook.md#ragtritonrestarting

      - alert: RagEngineDown
        expr: max by (instance, replica) (rag_engine_up) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: An LLM engine cannot answer
          runbook: docs/runbook.md#ragenginedown

      - alert: RagEngineRestarting
        expr: sum by (instance, replica) (increase(rag_engine_restarts_total[30m])) > 2.5
        labels: {severity: warning}
        annotations:
          summary: An LLM engine was restarted three times in 30 minutes
          runbook: docs/runbook.md#ragenginerestarting

      - alert: RagErrors
        expr: |
          sum by (instance) (rate(rag_failures_total{cause=~"internal|engine_down"}[5m]))
          / (sum by (instance) (rate(rag_answers_total[5m])) + sum by (instance) (rate(rag_failures_total[5m])))
          > 0.02
        # Longer than the window, so that one error on a quiet server wakes nobody.
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: Over 2% of requests fail through a fault of the server
          runbook: docs/runbook.md#ragerrors

      - alert: RagRefusals
        expr: |
          sum by (instance) (rate(rag_failures_total{cause=~"queue_full|queue_timeout|search_full|timeout"}[5m]))
          / (sum by (instance) (rate(rag_answers_total[5m])) + sum by (instance) (rate(rag_failures_total[5m])))
          > 0.05
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests are refused for lack of capacity
          runbook: docs/runbook.md#ragrefusals

      - alert: RagSlow
        expr: |
          histogram_quantile(0.95, sum by (instance, le) (rate(rag_first_token_seconds_bucket[5m]))) > 10
          or histogram_quantile(0.95, sum by (instance, le) (rate(rag_request_seconds_bucket[5m]))) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The p95 is over 10 s to the first token, or 60 s to the whole answer
          runbook: docs/runbook.md#ragslow

      - alert: RagBacklog
        expr: |
          sum by (instance) (nv_inference_pending_request_count{model="admit"})
          + sum by (instance) (rag_admit_waiting)
          > sum by (instance) (rag_tickets)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More requests are waiting than the engines take at once
          runbook: docs/runbook.md#ragbacklog

      - alert: RagKvCachePressure
        expr: |
          max by (instance, replica) (
            avg_over_time(rag_kv_cache_used_ratio[5m])
            or avg_over_time(nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="fraction"}[5m])
          ) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The KV cache is over 90% full
          runbook: docs/runbook.md#ragkvcachepressure

      - alert: RagIndexStale
        expr: time() - min by (collection) (rag_index_created_timestamp_seconds) > 30 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The release being served is over 30 days old
          runbook: docs/runbook.md#ragindexstale

      # One night's run may be late, but not missing.
      - alert: RagSyncMissed
        expr: time() - max by (collection) (rag_index_last_sync_timestamp_seconds) > 30 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No run of `index` has succeeded for 30 hours
          runbook: docs/runbook.md#ragsyncmissed

      - alert: RagSyncProblems
        expr: max by (collection) (rag_index_problems) > min by (collection) (min_over_time(rag_index_problems[26h]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The last run of `index` could read fewer files than the one before
          runbook: docs/runbook.md#ragsyncproblems

      - alert: RagIndexBehind
        expr: max by (instance, collection) (rag_index_behind) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The server has not taken up the live release
          runbook: docs/runbook.md#ragindexbehind
