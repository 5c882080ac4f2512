# Prometheus rules. Each alert has a section in docs/runbooks.md, which its `runbook` names.
groups:
  - name: tandem-ranks
    # At the default hang timeout, a stall shows for only 30 s before the rank is restarted.
    interval: 10s
    rules:
      # An instance may be replaced before its leader's next scrape. The operator then still knows.
      - record: rank:tandem_failure_timestamp_seconds:max
        expr: |
          max by (namespace, pddeployment, component, pod, rank, member, device, reason) (
            max_over_time(tandem_agent_rank_last_failure_timestamp_seconds[10m])
              > time() - 600
          )
          or on (namespace, pddeployment, rank, reason)
          max by (namespace, pddeployment, pod, rank, reason) (
            label_replace(
              tandem_operator_deployment_last_failure_timestamp_seconds{
                reason!~"OOMKilled|AgentDied|RouterDied|NodeLost|PodFailed|PodDeleted"
              }, "pod", "$1", "failed_pod", "(.*)"
            )
          )

      - alert: TandemRankFailed
        expr: time() - rank:tandem_failure_timestamp_seconds:max{reason!~"Frozen|Stuck"} < 600
        labels: {severity: warning}
        annotations:
          summary: >-
            Rank {{ $labels.rank }} of {{ $labels.namespace }}/{{ $labels.pod }} failed:
            {{ $labels.reason }}
          description: >-
            {{ with $labels.member }}It is in pod {{ . }} of its instance. {{ end }}{{ with
            $labels.device }}Its device is {{ . }}. {{ end }}The ranks that depend on it are restarted with it.
          runbook: docs/runbooks.md#tandemrankfailed

      - alert: TandemRankHung
        expr: time() - rank:tandem_failure_timestamp_seconds:max{reason=~"Frozen|Stuck"} < 600
        labels: {severity: warning}
        annotations:
          summary: >-
            Rank {{ $labels.rank }} of {{ $labels.namespace }}/{{ $labels.pod }} hung:
            {{ $labels.reason }}
          description: >-
            {{ with $labels.member }}It is in pod {{ . }} of its instance. {{ end }}{{ with
            $labels.device }}Its device is {{ . }}. {{ end }}The ranks that waited for it are not at fault.
          runbook: docs/runbooks.md#tandemrankhung

      - alert: TandemRankStalled
        expr: |
          tandem_agent_rank_heartbeat_age_seconds
            > on (namespace, pod) group_left tandem_agent_hang_timeout_seconds / 2
          or
          (tandem_agent_rank_progress_age_seconds unless tandem_agent_rank_waiting == 1)
            > on (namespace, pod) group_left tandem_agent_hang_timeout_seconds / 2
        for: 10s
        labels: {severity: warning}
        annotations:
          summary: >-
            Rank {{ $labels.rank }} of {{ $labels.namespace }}/{{ $labels.pod }} has stood still for
            over half of the hang timeout
          runbook: docs/runbooks.md#tandemrankstalled

      # The time in a step that a rank does not spend waiting is its own.
      - record: rank:tandem_agent_own_seconds_per_step:mean5m
        expr: |
          (
            rate(tandem_agent_rank_step_seconds_total[5m])
            - rate(tandem_agent_rank_wait_seconds_total[5m])
          ) / (rate(tandem_agent_rank_steps_total[5m]) > 0)

      # A group's first rank also samples, so some difference is normal.
      - alert: TandemRankStraggling
        expr: |
          rank:tandem_agent_own_seconds_per_step:mean5m
            > on (namespace, pod, dp_rank) group_left
          3 * min by (namespace, pod, dp_rank) (rank:tandem_agent_own_seconds_per_step:mean5m) + 0.005
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Rank {{ $labels.rank }} of {{ $labels.namespace }}/{{ $labels.pod }} takes over three
            times as long as the fastest of its group
          runbook: docs/runbooks.md#tandemrankstraggling

      - alert: TandemInstanceGivenUp
        expr: tandem_agent_given_up == 1
        # The operator replaces such an instance at once, unless that budget is spent too.
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} restarts its ranks no more"
          runbook: docs/runbooks.md#tandeminstancegivenup

  - name: tandem-serving
    rules:
      # It spares a deployment that is loading for the first time, and one that is Ready at zero.
      - alert: TandemUnavailable
        expr: |
          max by (namespace, pddeployment) (
            tandem_operator_deployment_condition{condition="Available"}
          ) == 0
          and
          max by (namespace, pddeployment) (
            max_over_time(tandem_operator_deployment_condition{condition="Available"}[7d])
          ) == 1
          unless
          max by (namespace, pddeployment) (
            tandem_operator_deployment_condition{condition="Ready"}
          ) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pddeployment }} serves nothing"
          runbook: docs/runbooks.md#tandemunavailable

      - alert: TandemRequestsFailing
        expr: |
          sum by (namespace, pddeployment) (rate(tandem_router_requests_total{outcome="failed"}[5m]))
            / sum by (namespace, pddeployment) (rate(tandem_router_requests_total[5m]))
          > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the requests to
            {{ $labels.namespace }}/{{ $labels.pddeployment }} fail
          runbook: docs/runbooks.md#tandemrequestsfailing

      - alert: TandemPodFailed
        expr: |
          time() - max by (namespace, pddeployment, reason, failed_pod, failed_node) (
            tandem_operator_deployment_last_failure_timestamp_seconds{
              reason=~"OOMKilled|AgentDied|RouterDied|NodeLost|PodFailed"
            }
          ) < 600
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.namespace }}/{{ $labels.failed_pod }} failed{{ with $labels.failed_node }} on
            {{ . }}{{ end }}: {{ $labels.reason }}
          runbook: docs/runbooks.md#tandempodfailed

      - alert: TandemPodSilent
        expr: up{pddeployment!="", component=~"prefill|decode|router"} == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} does not answer Prometheus"
          runbook: docs/runbooks.md#tandempodsilent

  - name: tandem-secrets
    rules:
      - alert: TandemCertificateExpiring
        expr: |
          min by (namespace, pddeployment, secret) (tandem_certificate_expiry_timestamp_seconds)
            - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            The {{ $labels.secret }} certificate of {{ $labels.namespace }}/{{ $labels.pddeployment }}
            has less than a week left
          runbook: docs/runbooks.md#tandemcertificateexpiring

      - alert: TandemSecretBroken
        expr: max by (namespace, pddeployment, secret) (tandem_secret_broken) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            The {{ $labels.secret }} Secret of {{ $labels.namespace }}/{{ $labels.pddeployment }}
            cannot be used, so no new pod can start
          runbook: docs/runbooks.md#tandemsecretbroken

  - name: tandem-operator
    rules:
      # The last part is for when no replica answers at all.
      - alert: TandemOperatorLeaderless
        expr: |
          max by (namespace) (tandem_operator_leader) == 0
          or
          max by (namespace) (tandem_operator_synced) == 0
          or
          max by (namespace) (max_over_time(tandem_operator_leader[1d]))
            unless max by (namespace) (tandem_operator_leader)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No operator in {{ $labels.namespace }} is at work
          runbook: docs/runbooks.md#tandemoperatorleaderless

      # Conflicts and missing objects are routine.
      - alert: TandemOperatorErrors
        expr: |
          sum by (namespace) (rate(tandem_operator_api_requests_total{code=~"0|401|429|5.."}[10m]))
            / sum by (namespace) (rate(tandem_operator_api_requests_total[10m]))
          > 0.5
          or
          sum by (namespace) (rate(tandem_operator_reconciles_total{result="error"}[10m]))
            / sum by (namespace) (rate(tandem_operator_reconciles_total[10m]))
          > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most of what the operator in {{ $labels.namespace }} tries fails
          runbook: docs/runbooks.md#tandemoperatorerrors
