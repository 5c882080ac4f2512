# For `promtool test rules`: how long each alert waits, when it ends, and what it must pass over.
rule_files: [../charts/tandem/monitoring/alerts.yaml]
evaluation_interval: 1m
group_eval_order: [tandem-ranks, tandem-serving, tandem-secrets, tandem-operator]
tests:
  - name: a failure fires for ten minutes
    interval: 1m
    input_series:
      - series: 'tandem_agent_rank_last_failure_timestamp_seconds{rank="1", reason="Killed"}'
        values: _ 60x20
      - series: 'tandem_agent_rank_last_failure_timestamp_seconds{rank="2", reason="Stuck"}'
        values: _ 60x20
    promql_expr_test:
      - expr: count by (rank) (ALERTS{alertstate="firing", alertname="TandemRankFailed"})
        eval_time: 10m
        exp_samples: [{labels: '{rank="1"}', value: 1}]
      - expr: count by (rank) (ALERTS{alertstate="firing", alertname="TandemRankHung"})
        eval_time: 10m
        exp_samples: [{labels: '{rank="2"}', value: 1}]
      - expr: count by (rank) (ALERTS{alertstate="firing", alertname="TandemRankFailed"})
        eval_time: 12m
        exp_samples: []

  - name: a failure outlasts its instance, and fires once whoever reports it
    interval: 1m
    input_series:
      - series: 'tandem_agent_rank_last_failure_timestamp_seconds{pod="d-0", rank="9", reason="Killed"}'
        values: _ 60 stale
      - series: 'tandem_operator_deployment_last_failure_timestamp_seconds{failed_pod="d-1", rank="9", reason="Killed"}'
        values: _ 60x20
      - series: 'tandem_operator_deployment_last_failure_timestamp_seconds{failed_pod="p-1", rank="3", reason="DeviceError"}'
        values: _ 60x20
      - series: 'tandem_operator_deployment_last_failure_timestamp_seconds{failed_pod="p-2", rank="0", reason="PodDeleted"}'
        values: _ 60x20
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertstate="firing", alertname="TandemRankFailed"})
        eval_time: 8m
        exp_samples: [{labels: '{pod="d-0"}', value: 1}, {labels: '{pod="p-1"}', value: 1}]

  - name: an old failure of the same rank and reason hides no new one
    interval: 1m
    input_series:
      - series: 'tandem_agent_rank_last_failure_timestamp_seconds{pod="d-0", rank="0", reason="Killed"}'
        values: _ 60x40
      - series: 'tandem_operator_deployment_last_failure_timestamp_seconds{failed_pod="d-1", rank="0", reason="Killed"}'
        values: _x30 1800x10
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertstate="firing", alertname="TandemRankFailed"})
        eval_time: 32m
        exp_samples: [{labels: '{pod="d-1"}', value: 1}]

  - name: a rank that waits for a stalled one is not named
    interval: 1m
    input_series:
      - series: 'tandem_agent_hang_timeout_seconds{pod="d"}'
        values: 600x10
      - series: 'tandem_agent_rank_progress_age_seconds{pod="d", rank="0"}'
        values: 0+60x10
      - series: 'tandem_agent_rank_progress_age_seconds{pod="d", rank="1"}'
        values: 0+60x10
      - series: 'tandem_agent_rank_waiting{pod="d", rank="0"}'
        values: 1x10
      - series: 'tandem_agent_rank_waiting{pod="d", rank="1"}'
        values: 0x10
    promql_expr_test:
      - expr: count by (rank) (ALERTS{alertstate="firing", alertname="TandemRankStalled"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (rank) (ALERTS{alertstate="firing", alertname="TandemRankStalled"})
        eval_time: 7m
        exp_samples: [{labels: '{rank="1"}', value: 1}]

  - name: a straggler is judged within its own group
    interval: 1m
    input_series:
      - series: 'tandem_agent_rank_steps_total{pod="d", rank="0", dp_rank="0"}'
        values: 0+600x20
      - series: 'tandem_agent_rank_step_seconds_total{pod="d", rank="0", dp_rank="0"}'
        values: 0+60x20
      - series: 'tandem_agent_rank_wait_seconds_total{pod="d", rank="0", dp_rank="0"}'
        values: 0+50x20
      - series: 'tandem_agent_rank_steps_total{pod="d", rank="1", dp_rank="0"}'
        values: 0+600x20
      - series: 'tandem_agent_rank_step_seconds_total{pod="d", rank="1", dp_rank="0"}'
        values: 0+60x20
      - series: 'tandem_agent_rank_wait_seconds_total{pod="d", rank="1", dp_rank="0"}'
        values: 0+0x20
      - series: 'tandem_agent_rank_steps_total{pod="d", rank="2", dp_rank="1"}'
        values: 0+600x20
      - series: 'tandem_agent_rank_step_seconds_total{pod="d", rank="2", dp_rank="1"}'
        values: 0+60x20
      - series: 'tandem_agent_rank_wait_seconds_total{pod="d", rank="2", dp_rank="1"}'
        values: 0+0x20
      - series: 'tandem_agent_rank_steps_total{pod="d", rank="3", dp_rank="1"}'
        values: 0+600x20
      - series: 'tandem_agent_rank_step_seconds_total{pod="d", rank="3", dp_rank="1"}'
        values: 0+60x20
      - series: 'tandem_agent_rank_wait_seconds_total{pod="d", rank="3", dp_rank="1"}'
        values: 0+30x20
    promql_expr_test:
      - expr: count by (rank) (ALERTS{alertstate="firing", alertname="TandemRankStraggling"})
        eval_time: 8m
        exp_samples: []
      - expr: count by (rank) (ALERTS{alertstate="firing", alertname="TandemRankStraggling"})
        eval_time: 15m
        exp_samples: [{labels: '{rank="1"}', value: 1}]

  - name: an instance that is soon replaced pages nobody
    interval: 1m
    input_series:
      - series: 'tandem_agent_given_up{pod="replaced"}'
        values: 0 1 stale
      - series: 'tandem_agent_given_up{pod="held"}'
        values: 0 1x10
      - series: 'up{pddeployment="chat", component="decode", pod="restarted"}'
        values: 1 0 0 1x10
      - series: 'up{pddeployment="chat", component="decode", pod="gone"}'
        values: 1 0x10
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertstate="firing", alertname="TandemInstanceGivenUp"})
        eval_time: 3m
        exp_samples: [{labels: '{pod="held"}', value: 1}]
      - expr: count by (pod) (ALERTS{alertstate="firing", alertname="TandemPodSilent"})
        eval_time: 4m
        exp_samples: [{labels: '{pod="gone"}', value: 1}]

  - name: a first load and a count of zero are no outage
    interval: 1m
    input_series:
      - series: 'tandem_operator_deployment_condition{pddeployment="down", condition="Available"}'
        values: 1 0x10
      - series: 'tandem_operator_deployment_condition{pddeployment="new", condition="Available"}'
        values: 0x10
      - series: 'tandem_operator_deployment_condition{pddeployment="zero", condition="Available"}'
        values: 1 0x10
      - series: 'tandem_operator_deployment_condition{pddeployment="zero", condition="Ready"}'
        values: 1x10
    promql_expr_test:
      - expr: count by (pddeployment) (ALERTS{alertstate="firing", alertname="TandemUnavailable"})
        eval_time: 2m
        exp_samples: []
      - expr: count by (pddeployment) (ALERTS{alertstate="firing", alertname="TandemUnavailable"})
        eval_time: 5m
        exp_samples: [{labels: '{pddeployment="down"}', value: 1}]

  - name: clients' mistakes are no failures
    interval: 1m
    input_series:
      - series: 'tandem_router_requests_total{pddeployment="sick", outcome="completed"}'
        values: 0+95x20
      - series: 'tandem_router_requests_total{pddeployment="sick", outcome="failed"}'
        values: 0+5x20
      - series: 'tandem_router_requests_total{pddeployment="well", outcome="refused"}'
        values: 0+100x20
      - series: 'tandem_router_requests_total{pddeployment="well", outcome="failed"}'
        values: 0x20
    promql_expr_test:
      - expr: count by (pddeployment) (ALERTS{alertstate="firing", alertname="TandemRequestsFailing"})
        eval_time: 10m
        exp_samples: [{labels: '{pddeployment="sick"}', value: 1}]

  - name: a drain's evictions are no failures
    interval: 1m
    input_series:
      - series: 'tandem_operator_deployment_last_failure_timestamp_seconds{reason="NodeLost"}'
        values: 0x10
      - series: 'tandem_operator_deployment_last_failure_timestamp_seconds{reason="PodDeleted"}'
        values: 0x10
    promql_expr_test:
      - expr: count by (reason) (ALERTS{alertstate="firing", alertname="TandemPodFailed"})
        eval_time: 5m
        exp_samples: [{labels: '{reason="NodeLost"}', value: 1}]

  - name: a router's death is a pod's failure, and no rank's
    interval: 1m
    input_series:
      - series: 'tandem_operator_deployment_last_failure_timestamp_seconds{reason="RouterDied"}'
        values: 0x10
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="TandemPodFailed"}', value: 1}]

  - name: secrets
    interval: 1m
    input_series:
      - series: 'tandem_certificate_expiry_timestamp_seconds{secret="infer"}'
        values: 500000x20
      - series: 'tandem_certificate_expiry_timestamp_seconds{secret="management"}'
        values: 700000x20
      - series: 'tandem_secret_broken{secret="infer"}'
        values: 0 1 0x10
      - series: 'tandem_secret_broken{secret="api-keys"}'
        values: 0 1x10
    promql_expr_test:
      - expr: count by (secret) (ALERTS{alertstate="firing", alertname="TandemCertificateExpiring"})
        eval_time: 16m
        exp_samples: [{labels: '{secret="infer"}', value: 1}]
      - expr: count by (secret) (ALERTS{alertstate="firing", alertname="TandemSecretBroken"})
        eval_time: 3m
        exp_samples: [{labels: '{secret="api-keys"}', value: 1}]

  - name: a change of leader passes, and an operator that has gone does not
    interval: 1m
    input_series:
      - series: 'tandem_operator_leader{namespace="well", pod="a"}'
        values: 1 stale
      - series: 'tandem_operator_leader{namespace="well", pod="b"}'
        values: 0 0 1x10
      - series: 'tandem_operator_leader{namespace="idle"}'
        values: 1 0x10
      - series: 'tandem_operator_leader{namespace="gone"}'
        values: 1 stale
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertstate="firing", alertname="TandemOperatorLeaderless"})
        eval_time: 8m
        exp_samples: [{labels: '{namespace="gone"}', value: 1}, {labels: '{namespace="idle"}', value: 1}]

  - name: a leader that cannot list is as good as none
    interval: 1m
    input_series:
      - series: 'tandem_operator_leader{namespace="blind"}'
        values: 1x10
      - series: 'tandem_operator_synced{namespace="blind"}'
        values: 0x10
      - series: 'tandem_operator_synced{namespace="well", pod="leader"}'
        values: 0 1x10
      - series: 'tandem_operator_synced{namespace="well", pod="standby"}'
        values: 0x10
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertstate="firing", alertname="TandemOperatorLeaderless"})
        eval_time: 8m
        exp_samples: [{labels: '{namespace="blind"}', value: 1}]

  - name: conflicts are routine
    interval: 1m
    input_series:
      - series: 'tandem_operator_api_requests_total{namespace="well", code="409"}'
        values: 0+10x30
      - series: 'tandem_operator_api_requests_total{namespace="cut-off", code="0"}'
        values: 0+10x30
      - series: 'tandem_operator_reconciles_total{namespace="refused", result="error"}'
        values: 0+2x30
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertstate="firing", alertname="TandemOperatorErrors"})
        eval_time: 20m
        exp_samples: [{labels: '{namespace="cut-off"}', value: 1}, {labels: '{namespace="refused"}', value: 1}]
