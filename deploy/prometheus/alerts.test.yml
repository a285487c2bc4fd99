# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a busy, healthy shop
    interval: 1m
    input_series:
      - {series: 'up{job="sidecart-worker"}', values: 1x40}
      - {series: 'up{job="sidecart-learner"}', values: 1x40}
      - {series: 'up{job="sidecart-gateway"}', values: 1x40}
      - {series: 'process_start_time_seconds{job="sidecart-worker"}', values: 0x20 1200x20}
      - {series: 'sidecart_lag{job="sidecart-worker"}', values: 5000x40}
      - {series: 'sidecart_lag{job="sidecart-learner"}', values: 50000x40}
      - {series: 'sidecart_records_total{job="sidecart-worker"}', values: 0+60000x40}
      - {series: 'sidecart_records_total{job="sidecart-learner"}', values: 0+60000x40}
      - {series: 'sidecart_dead_letters_total{job="sidecart-worker"}', values: 0+10x40}
      - {series: 'sidecart_versions_total{verdict="held_back"}', values: 0+1x40}
      - {series: 'sidecart_versions_total{verdict="released"}', values: 0+50x40}
      - {series: 'sidecart_model_version{job="sidecart-worker"}', values: 0+50x40}
      - {series: 'sidecart_gateway_requests_total{status="200"}', values: 0+1000x40}
      - {series: 'sidecart_gateway_requests_total{status="404"}', values: 0+500x40}
      - {series: 'sidecart_gateway_synced_timestamp_seconds{job="sidecart-gateway"}', values: 0+60x40}
      - {series: 'sidecart_listed_items_total{placement="cart", intent="complements"}', values: 0+1000x40}
      - {series: 'sidecart_filler_items_total{placement="cart", intent="complements"}', values: 0+200x40}
      - {series: 'sidecart_listed_items_total{placement="home", intent="for_you"}', values: 0+1000x40}
      - {series: 'sidecart_filler_items_total{placement="home", intent="for_you"}', values: 0+900x40}
      - {series: 'sidecart_listed_items_total{placement="quiet", intent="next"}', values: 0+4x40}
      - {series: 'sidecart_filler_items_total{placement="quiet", intent="next"}', values: 0+4x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 40m, exp_samples: []}

  - name: processes are down or gone
    interval: 1m
    input_series:
      - {series: 'up{job="sidecart-worker"}', values: 0x40}
      - {series: 'process_start_time_seconds{job="sidecart-gateway"}', values: 0+60x40}
    alert_rule_test:
      - alertname: SidecartNoWorker
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No worker is running, so no list is being made."}
      - alertname: SidecartNoLearner
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The learner is not running, so the model is ageing."}
      - alertname: SidecartNoGateway
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No gateway is running."}
      - alertname: SidecartRestarting
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: sidecart-gateway}
            exp_annotations: {summary: "A process keeps restarting. Its last log line names the cause."}

  - name: records are lost at a process's start, and again much later
    interval: 1m
    input_series:
      - {series: 'sidecart_lost_offsets_total{topic="clicks", cause="retention"}', values: 40x100 50x20}
    alert_rule_test:
      - alertname: SidecartRecordsLost
        eval_time: 5m
        exp_alerts: &lost
          - exp_labels: {severity: critical, topic: clicks, cause: retention}
            exp_annotations: {summary: "Kafka deleted records before they were read, or lost some that it had acknowledged."}
      - {alertname: SidecartRecordsLost, eval_time: 90m, exp_alerts: []}
      - {alertname: SidecartRecordsLost, eval_time: 110m, exp_alerts: *lost}

  - name: the stream is in trouble
    interval: 1m
    input_series:
      - {series: 'sidecart_lag{job="sidecart-worker"}', values: 5000x40}
      - {series: 'sidecart_lag{job="sidecart-learner"}', values: 50000x40}
      - {series: 'sidecart_records_total{job="sidecart-worker"}', values: 0+600x40}
      - {series: 'sidecart_records_total{job="sidecart-learner"}', values: 0x40}
      - {series: 'sidecart_dead_letters_total{job="sidecart-worker"}', values: 0+10x40}
      - {series: 'sidecart_rollbacks_total{job="sidecart-worker"}', values: 0+1x40}
      - {series: 'sidecart_versions_total{verdict="held_back"}', values: 0+1x40}
    alert_rule_test:
      - alertname: SidecartWorkersBehind
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Workers need over 30 s to catch up. Add workers, up to one for each lane."}
      - alertname: SidecartLearnerBehind
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The learner needs over 10 minutes to catch up."}
      - alertname: SidecartDeadLetters
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over 1% of records can't be read. `sidecart dead-letters list` says why."}
      - alertname: SidecartRollingBack
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: sidecart-worker}
            exp_annotations: {summary: "Kafka trouble keeps sending a process back to its last commit."}
      - alertname: SidecartModelHeldBack
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The learner is holding back every new version. `sidecart status` says why."}

  - name: a worker has the wrong model store
    interval: 1m
    input_series:
      - {series: 'sidecart_model_version{job="sidecart-worker"}', values: 0x40}
    alert_rule_test:
      - alertname: SidecartNoModel
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: sidecart-worker}
            exp_annotations: {summary: "A process has no model. Its log says where it is looking for one."}

  - name: the gateway is in trouble
    interval: 1m
    input_series:
      - {series: 'sidecart_gateway_requests_total{status="200"}', values: 0+1000x40}
      - {series: 'sidecart_gateway_requests_total{status="503"}', values: 0+50x40}
      - {series: 'sidecart_gateway_request_seconds_bucket{operation="ask", le="0.25"}', values: 0+900x40}
      - {series: 'sidecart_gateway_request_seconds_bucket{operation="ask", le="0.5"}', values: 0+1000x40}
      - {series: 'sidecart_gateway_request_seconds_bucket{operation="ask", le="+Inf"}', values: 0+1000x40}
      - {series: 'sidecart_gateway_synced_timestamp_seconds{job="sidecart-gateway"}', values: 60x40}
      - {series: 'sidecart_model_version{job="sidecart-gateway"}', values: 7x40}
      - {series: 'sidecart_versions_total{verdict="released"}', values: 0+50x40}
    alert_rule_test:
      - alertname: SidecartGatewayFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Over 1% of the gateway's requests fail."}
      - alertname: SidecartGatewaySlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over 1% of the gateway's requests take more than 250 ms."}
      - alertname: SidecartGatewayStale
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: sidecart-gateway}
            exp_annotations: {summary: "A gateway's lists are over a minute behind Kafka."}
      - alertname: SidecartModelNotFollowed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: info, job: sidecart-gateway}
            exp_annotations: {summary: "A process is not taking up new versions. Is it frozen or pinned, or cut off from the store?"}

  - name: a placement shows little but best sellers
    interval: 1m
    input_series:
      - {series: 'sidecart_listed_items_total{placement="cart", intent="complements"}', values: 0+1000x40}
      - {series: 'sidecart_filler_items_total{placement="cart", intent="complements"}', values: 0+800x40}
    alert_rule_test:
      - alertname: SidecartMostlyFiller
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, placement: cart}
            exp_annotations: {summary: "Over half of a placement's items are mere best sellers. Does the model know the events' item ids, and are the rules too tight?"}
