groups:
  - name: sidecart
    rules:
      - alert: SidecartNoWorker
        expr: absent(up{job="sidecart-worker"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No worker is running, so no list is being made."}
      - alert: SidecartNoLearner
        expr: absent(up{job="sidecart-learner"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The learner is not running, so the model is ageing."}
      - alert: SidecartNoGateway
        expr: absent(up{job="sidecart-gateway"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No gateway is running."}
      - alert: SidecartRestarting
        expr: changes(process_start_time_seconds{job=~"sidecart-.+"}[30m]) >= 3
        labels: {severity: warning}
        annotations: {summary: "A process keeps restarting. Its last log line names the cause."}

      # Commit markers take up offsets too, so a small lag is no sign of trouble.
      - alert: SidecartWorkersBehind
        expr: sum(sidecart_lag{job="sidecart-worker"}) > 1000 + 30 * sum(rate(sidecart_records_total{job="sidecart-worker"}[5m]))
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Workers need over 30 s to catch up. Add workers, up to one for each lane."}
      - alert: SidecartLearnerBehind
        expr: sum(sidecart_lag{job="sidecart-learner"}) > 1000 + 600 * sum(rate(sidecart_records_total{job="sidecart-learner"}[5m]))
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The learner needs over 10 minutes to catch up."}
      - alert: SidecartRollingBack
        expr: sum by (job) (increase(sidecart_rollbacks_total[10m])) > 5
        labels: {severity: warning}
        annotations: {summary: "Kafka trouble keeps sending a process back to its last commit."}
      # A series appears with its first loss, and `increase` does not see that step.
      - alert: SidecartRecordsLost
        expr: |
          sum by (topic, cause) (
            increase(sidecart_lost_offsets_total[1h]) > 0
            or (sidecart_lost_offsets_total > 0 unless sidecart_lost_offsets_total offset 1h)
          )
        labels: {severity: critical}
        annotations: {summary: "Kafka deleted records before they were read, or lost some that it had acknowledged."}
      - alert: SidecartDeadLetters
        expr: sum(rate(sidecart_dead_letters_total{job="sidecart-worker"}[10m])) > 0.01 * sum(rate(sidecart_records_total{job="sidecart-worker"}[10m]))
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 1% of records can't be read. `sidecart dead-letters list` says why."}

      - alert: SidecartNoModel
        expr: sidecart_model_version{job=~"sidecart-(worker|gateway)"} == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A process has no model. Its log says where it is looking for one."}
      - alert: SidecartModelHeldBack
        expr: |
          sum(increase(sidecart_versions_total{verdict="held_back"}[15m])) > 0
          unless sum(increase(sidecart_versions_total{verdict="released"}[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The learner is holding back every new version. `sidecart status` says why."}
      - alert: SidecartModelNotFollowed
        expr: |
          changes(sidecart_model_version{job=~"sidecart-(worker|gateway)"}[30m]) == 0
          and on () sum(increase(sidecart_versions_total{verdict="released"}[30m])) > 0
        for: 15m
        labels: {severity: info}
        annotations: {summary: "A process is not taking up new versions. Is it frozen or pinned, or cut off from the store?"}
      # Best sellers are the right `for_you` list for a stranger, so that intent is left out.
      - alert: SidecartMostlyFiller
        expr: |
          sum by (placement) (increase(sidecart_filler_items_total{intent!="for_you"}[15m]))
            > 0.5 * sum by (placement) (increase(sidecart_listed_items_total{intent!="for_you"}[15m])) + 100
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over half of a placement's items are mere best sellers. Does the model know the events' item ids, and are the rules too tight?"}

      - alert: SidecartGatewayFailing
        expr: sum(rate(sidecart_gateway_requests_total{status=~"5.."}[5m])) > 0.01 * sum(rate(sidecart_gateway_requests_total[5m]))
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Over 1% of the gateway's requests fail."}
      - alert: SidecartGatewaySlow
        expr: histogram_quantile(0.99, sum by (le) (rate(sidecart_gateway_request_seconds_bucket{operation=~"latest|ask|post_events"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 1% of the gateway's requests take more than 250 ms."}
      - alert: SidecartGatewayStale
        expr: time() - (sidecart_gateway_synced_timestamp_seconds > 0) > 60
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A gateway's lists are over a minute behind Kafka."}
