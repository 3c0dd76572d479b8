# For `promtool test rules`. In each case the node `sick` must fire the alert, and `well` must not.
rule_files: [alerts.yml]

tests:
  - name: IbmcastDown
    interval: 1m
    input_series:
      - {series: 'ibmcast_up{instance="sick"}', values: 0x30}
      - {series: 'ibmcast_up{instance="well"}', values: 1x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastDown",alertstate="firing",instance="sick",severity="warning"}'
            value: 1

  - name: IbmcastNotReady
    interval: 1m
    input_series:
      - {series: 'ibmcast_ready{instance="sick"}', values: 0x30}
      - {series: 'ibmcast_ready{instance="well"}', values: 0x5 1x25}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastNotReady",alertstate="firing",instance="sick",severity="warning"}'
            value: 1

  - name: IbmcastOutage
    interval: 1m
    input_series:
      - {series: 'ibmcast_problem{instance="sick",code="no-sm",severity="outage"}', values: 1x30}
      - {series: 'ibmcast_problem{instance="well",code="no-sm",severity="advice"}', values: 1x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastOutage",alertstate="firing",instance="sick",severity="critical",code="no-sm"}'
            value: 1

  - name: IbmcastReloadFailed
    interval: 1m
    input_series:
      - {series: 'ibmcast_problem{instance="sick",code="reload-failed",severity="warning"}', values: 1x30}
      - {series: 'ibmcast_problem{instance="well",code="no-gate",severity="warning"}', values: 1x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastReloadFailed",alertstate="firing",instance="sick",severity="warning",code="reload-failed"}'
            value: 1

  - name: IbmcastSettingsUnmatched
    interval: 1m
    input_series:
      - {series: 'ibmcast_problem{instance="sick",code="section-without-interface",severity="warning"}', values: 1x30}
      - {series: 'ibmcast_problem{instance="sick",code="pin-without-interface",severity="warning"}', values: 1x30}
      - {series: 'ibmcast_problem{instance="well",code="no-gate",severity="warning"}', values: 1x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastSettingsUnmatched",alertstate="firing",instance="sick",severity="warning",code="section-without-interface"}'
            value: 1
          - labels: 'ALERTS{alertname="IbmcastSettingsUnmatched",alertstate="firing",instance="sick",severity="warning",code="pin-without-interface"}'
            value: 1

  - name: IbmcastGroupsFailed
    interval: 1m
    input_series:
      - {series: 'ibmcast_groups{instance="sick",state="failed"}', values: 2x30}
      - {series: 'ibmcast_groups{instance="well",state="failed"}', values: 0x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastGroupsFailed",alertstate="firing",instance="sick",severity="critical",state="failed"}'
            value: 1

  - name: IbmcastNearGroupLimit
    interval: 1m
    input_series:
      - {series: 'ibmcast_created_groups{instance="sick"}', values: 950x30}
      - {series: 'ibmcast_created_groups_limit{instance="sick"}', values: 1024x30}
      - {series: 'ibmcast_created_groups{instance="well"}', values: 900x30}
      - {series: 'ibmcast_created_groups_limit{instance="well"}', values: 1024x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastNearGroupLimit",alertstate="firing",instance="sick",severity="warning"}'
            value: 1

  - name: IbmcastNearMlidReserve
    interval: 1m
    input_series:
      - {series: 'ibmcast_mlids_in_use{instance="sick"}', values: 470x30}
      - {series: 'ibmcast_mlids_limit{instance="sick"}', values: 512x30}
      - {series: 'ibmcast_mlids_in_use{instance="well"}', values: 450x30}
      - {series: 'ibmcast_mlids_limit{instance="well"}', values: 512x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastNearMlidReserve",alertstate="firing",instance="sick",severity="warning"}'
            value: 1

  - name: IbmcastLosingPackets
    interval: 1m
    input_series:
      - {series: 'ibmcast_packets_dropped_total{instance="sick",reason="overflow"}', values: 0+5x30}
      - {series: 'ibmcast_packets_dropped_total{instance="sick",reason="refused"}', values: 0+5x30}
      - {series: 'ibmcast_packets_dropped_total{instance="well",reason="overflow"}', values: 7x30}
      - {series: 'ibmcast_packets_dropped_total{instance="well",reason="refused"}', values: 0+5x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastLosingPackets",alertstate="firing",instance="sick",severity="warning",reason="overflow"}'
            value: 1

  - name: IbmcastSaRequestsFailing
    interval: 1m
    input_series:
      - {series: 'ibmcast_sa_requests_total{instance="sick",result="unanswered"}', values: 0+4x30}
      - {series: 'ibmcast_sa_requests_total{instance="sick",result="not_found"}', values: 0+6x30}
      - {series: 'ibmcast_sa_requests_total{instance="well",result="unanswered"}', values: 0+1x30}
      - {series: 'ibmcast_sa_requests_total{instance="well",result="not_found"}', values: 0+9x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastSaRequestsFailing",alertstate="firing",instance="sick",severity="warning"}'
            value: 1

  - name: IbmcastSlowJoins
    interval: 1m
    input_series:
      - {series: 'ibmcast_join_latency_seconds_bucket{instance="sick",le="1"}', values: 0+5x30}
      - {series: 'ibmcast_join_latency_seconds_bucket{instance="sick",le="4"}', values: 0+20x30}
      - {series: 'ibmcast_join_latency_seconds_bucket{instance="sick",le="+Inf"}', values: 0+20x30}
      - {series: 'ibmcast_join_latency_seconds_bucket{instance="well",le="1"}', values: 0+19x30}
      - {series: 'ibmcast_join_latency_seconds_bucket{instance="well",le="4"}', values: 0+20x30}
      - {series: 'ibmcast_join_latency_seconds_bucket{instance="well",le="+Inf"}', values: 0+20x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastSlowJoins",alertstate="firing",instance="sick",severity="warning"}'
            value: 1

  - name: IbmcastRepeatedRepairs
    interval: 1m
    input_series:
      - {series: 'ibmcast_repairs_total{instance="sick"}', values: 0+1x30}
      - {series: 'ibmcast_repairs_total{instance="well"}', values: 0x10 1x20}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastRepeatedRepairs",alertstate="firing",instance="sick",severity="warning"}'
            value: 1

  - name: IbmcastSmFlapping
    interval: 1m
    input_series:
      - {series: 'ibmcast_sm_changes_total{instance="sick"}', values: 0+1x30}
      - {series: 'ibmcast_sm_changes_total{instance="well"}', values: 0x10 1x20}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastSmFlapping",alertstate="firing",instance="sick",severity="warning"}'
            value: 1

  - name: IbmcastManyReceivedGroups
    interval: 1m
    input_series:
      - {series: 'ibmcast_problem{instance="sick",code="many-received-groups",severity="warning"}', values: 1x30}
      - {series: 'ibmcast_problem{instance="well",code="no-gate",severity="warning"}', values: 1x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 2m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastManyReceivedGroups",alertstate="firing",code="many-received-groups",instance="sick",severity="warning"}'
            value: 1

  - name: IbmcastManyUnaccountedGroups
    interval: 1m
    input_series:
      - {series: 'ibmcast_problem{instance="sick",code="unaccounted-groups",severity="warning"}', values: 1x30}
      - {series: 'ibmcast_problem{instance="well",code="unaccounted-groups",severity="advice"}', values: 1x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 2m
        exp_samples:
          - labels: 'ALERTS{alertname="IbmcastManyUnaccountedGroups",alertstate="firing",code="unaccounted-groups",instance="sick",severity="warning"}'
            value: 1
