# Prometheus alert rules for ibmcast. Add this file to `rule_files`.
groups:
  - name: ibmcast
    rules:
      - alert: IbmcastDown
        expr: ibmcast_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The daemon does not answer, so the kernel joins groups with no policy. See `systemctl status ibmcast`.

      - alert: IbmcastNotReady
        expr: ibmcast_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A gate is not attached or a pin is not held. `ibmcast wait --timeout 0s` says which.

      - alert: IbmcastOutage
        expr: ibmcast_problem{severity="outage"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Multicast fails on {{ $labels.place }}: {{ $labels.code }}. Run `ibmcast doctor`."

      - alert: IbmcastReloadFailed
        expr: ibmcast_problem{code="reload-failed"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The settings files were refused, so older settings are in force and a restart would fail. Run `ibmcast config check`.

      - alert: IbmcastSettingsUnmatched
        expr: ibmcast_problem{code=~"section-without-interface|pin-without-interface"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A section or a pin matches no interface, and so has no effect. `ibmcast status` says which.

      - alert: IbmcastGroupsFailed
        expr: ibmcast_groups{state="failed"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Memberships do not work. `ibmcast status` names the groups and the cause.

      - alert: IbmcastNearGroupLimit
        expr: ibmcast_created_groups / (ibmcast_created_groups_limit > 0) >= 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Senders have taken 90% of max_created_groups. `ibmcast status` names them.

      - alert: IbmcastNearMlidReserve
        expr: ibmcast_mlids_in_use / (ibmcast_mlids_limit > 0) >= 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The fabric's multicast table is close to mlid_reserve, where senders stop creating groups.

      # A job can fill the table within seconds, so these do not wait long.
      - alert: IbmcastManyReceivedGroups
        expr: ibmcast_problem{code="many-received-groups"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: This node receives over an eighth of the groups that the fabric can have. `ibmcast status` names the job.

      - alert: IbmcastManyUnaccountedGroups
        expr: ibmcast_problem{code="unaccounted-groups",severity="warning"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Pods or RDMA programs here are in over an eighth of the groups that the fabric can have. `ibmcast status` lists some.

      # A closed gate drops what the policy says it should, so that reason is left out.
      - alert: IbmcastLosingPackets
        expr: rate(ibmcast_packets_dropped_total{reason!="refused"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Senders start flows faster than their packets can be kept. `ibmcast status` names them.

      - alert: IbmcastSaRequestsFailing
        expr: |
          sum without (result) (rate(ibmcast_sa_requests_total{result=~"refused|unanswered"}[10m]))
            / sum without (result) (rate(ibmcast_sa_requests_total[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The subnet administrator refuses or ignores over a quarter of the requests. Run `ibmcast doctor`.

      - alert: IbmcastSlowJoins
        expr: histogram_quantile(0.9, rate(ibmcast_join_latency_seconds_bucket[10m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the joins take more than a second. Check the subnet manager's load.

      - alert: IbmcastRepeatedRepairs
        expr: increase(ibmcast_repairs_total[1h]) > 3
        labels: {severity: warning}
        annotations:
          summary: The subnet administrator keeps losing memberships. Give its log to `ibmcast explain`.

      - alert: IbmcastSmFlapping
        expr: increase(ibmcast_sm_changes_total[1h]) > 3
        labels: {severity: warning}
        annotations:
          summary: The port had to join anew more than three times in an hour. Check the subnet managers and the link.
