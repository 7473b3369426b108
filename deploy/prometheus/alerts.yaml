# Alerts for one cluster, scraped as the job "towpath". Each names its entry in docs/monitoring.md.
groups:
  - name: towpath
    rules:
      - alert: TowpathNodeDown
        expr: up{job="towpath"} == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: '{{ $labels.instance }} does not answer.'
          runbook: docs/monitoring.md#towpathnodedown

      - alert: TowpathNoQuorum
        expr: towpath_has_quorum == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: '{{ $labels.instance }} is not part of a quorum.'
          runbook: docs/monitoring.md#towpathnoquorum

      - alert: TowpathLeaderlessPartitions
        expr: max(towpath_leaderless_partitions) > 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: 'Some partitions take no writes.'
          runbook: docs/monitoring.md#towpathleaderlesspartitions

      - alert: TowpathUnderReplicatedPartitions
        expr: sum(towpath_under_replicated_partitions) > 0
        for: 10m
        labels: { severity: warn }
        annotations:
          summary: 'Some partitions have a replica that is down or behind.'
          runbook: docs/monitoring.md#towpathunderreplicatedpartitions

      - alert: TowpathUnsoundReplicas
        expr: towpath_unsound_replicas > 0
        for: 10m
        labels: { severity: warn }
        annotations:
          summary: '{{ $labels.instance }} has replicas that are not being repaired.'
          runbook: docs/monitoring.md#towpathunsoundreplicas

      - alert: TowpathDiskFull
        expr: towpath_disk_full == 1
        for: 1m
        labels: { severity: page }
        annotations:
          summary: '{{ $labels.instance }} refuses writes for want of space.'
          runbook: docs/monitoring.md#towpathdiskfull

      - alert: TowpathDiskFilling
        expr: towpath_disk_free_bytes / towpath_disk_size_bytes < 0.15
        for: 5m
        labels: { severity: warn }
        annotations:
          summary: '{{ $labels.instance }} has less than 15% of its disk free.'
          runbook: docs/monitoring.md#towpathdiskfilling

      - alert: TowpathSlowDisk
        expr: histogram_quantile(0.99, rate(towpath_fsync_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: { severity: warn }
        annotations:
          summary: '{{ $labels.instance }} takes over half a second to fsync.'
          runbook: docs/monitoring.md#towpathslowdisk

      - alert: TowpathEventLoopStalls
        expr: towpath_event_loop_delay_seconds > 0.5
        for: 5m
        labels: { severity: warn }
        annotations:
          summary: '{{ $labels.instance }} stalls for over half a second.'
          runbook: docs/monitoring.md#towpatheventloopstalls

      - alert: TowpathElectionsGoOn
        expr: sum(increase(towpath_elections_won_total[5m])) > 0
        for: 20m
        labels: { severity: warn }
        annotations:
          summary: 'Leaders have kept changing for 20 minutes.'
          runbook: docs/monitoring.md#towpathelectionsgoon

      - alert: TowpathAuditFailing
        expr: towpath_audit_failing == 1
        for: 1m
        labels: { severity: warn }
        annotations:
          summary: '{{ $labels.instance }} cannot write its audit log.'
          runbook: docs/monitoring.md#towpathauditfailing

      - alert: TowpathReplicasTogether
        expr: max(towpath_placement_warnings) > 0
        for: 15m
        labels: { severity: warn }
        annotations:
          summary: 'The loss of one zone or machine would take several replicas of a partition.'
          runbook: docs/monitoring.md#towpathreplicastogether

      - alert: TowpathQuotaNearlyUsed
        expr: |
          sum by (application, quota) (towpath_quota_used{quota=~"storage|connections"})
          > 0.9 * max by (application, quota) (towpath_quota_limit)
        for: 5m
        labels: { severity: warn }
        annotations:
          summary: '{{ $labels.application }} has used over 90% of its {{ $labels.quota }} quota.'
          runbook: docs/monitoring.md#towpathquotanearlyused

      # The three rules on lag share two clauses. The "unless" passes over a node that is cut off while the others lead
      # every partition, since its figures are out of date. The "or" keeps an alert from ending while some partition
      # has no leader that can be scraped, since figures may then be missing.
      - alert: TowpathSubscriptionLagging
        expr: |
          max by (topic, subscription) (
            towpath_lag_seconds
            unless on (instance) (towpath_has_quorum == 0 and on () sum(towpath_led_partitions) >= max(towpath_partitions))
          ) > 600
          or max by (topic, subscription) (ALERTS{alertname="TowpathSubscriptionLagging"}) and on () (
            sum(towpath_led_partitions) < max(towpath_partitions)
            or max(towpath_leaderless_partitions) > 0
            or min(up{job="towpath"}) == 0 unless max(towpath_partitions)
          )
        for: 10m
        labels: { severity: warn }
        annotations:
          summary: '{{ $labels.subscription }} on {{ $labels.topic }} is over 10 minutes behind.'
          runbook: docs/monitoring.md#towpathsubscriptionlagging

      - alert: TowpathMessagesAboutToExpire
        expr: |
          min by (topic, subscription) (
            towpath_retention_headroom_seconds < 3600 and towpath_retention_headroom_seconds < towpath_lag_seconds
            unless on (instance) (towpath_has_quorum == 0 and on () sum(towpath_led_partitions) >= max(towpath_partitions))
          )
          or max by (topic, subscription) (ALERTS{alertname="TowpathMessagesAboutToExpire"}) and on () (
            sum(towpath_led_partitions) < max(towpath_partitions)
            or max(towpath_leaderless_partitions) > 0
            or min(up{job="towpath"}) == 0 unless max(towpath_partitions)
          )
        for: 1m
        labels: { severity: page }
        annotations:
          summary: '{{ $labels.subscription }} on {{ $labels.topic }} is about to miss messages.'
          runbook: docs/monitoring.md#towpathmessagesabouttoexpire

      - alert: TowpathPushesFailing
        expr: sum by (topic, subscription) (rate(towpath_push_failures_total[10m])) > sum by (topic, subscription) (rate(towpath_push_successes_total[10m]))
        for: 5m
        labels: { severity: warn }
        annotations:
          summary: 'Most pushes of {{ $labels.subscription }} on {{ $labels.topic }} fail.'
          runbook: docs/monitoring.md#towpathpushesfailing

      - alert: TowpathDeadLetters
        expr: |
          sum by (topic, subscription) (
            towpath_waiting_dead_letters
            unless on (instance) (towpath_has_quorum == 0 and on () sum(towpath_led_partitions) >= max(towpath_partitions))
          ) > 0
          or max by (topic, subscription) (ALERTS{alertname="TowpathDeadLetters"}) and on () (
            sum(towpath_led_partitions) < max(towpath_partitions)
            or max(towpath_leaderless_partitions) > 0
            or min(up{job="towpath"}) == 0 unless max(towpath_partitions)
          )
        for: 5m
        labels: { severity: warn }
        annotations:
          summary: '{{ $labels.subscription }} on {{ $labels.topic }} has dead letters.'
          runbook: docs/monitoring.md#towpathdeadletters

      # The consumer groups of Kafka's clients, with the same two clauses as for subscriptions.
      - alert: TowpathGroupLagging
        expr: |
          max by (topic, group) (
            towpath_group_lag_seconds
            unless on (instance) (towpath_has_quorum == 0 and on () sum(towpath_led_partitions) >= max(towpath_partitions))
          ) > 600
          or max by (topic, group) (ALERTS{alertname="TowpathGroupLagging"}) and on () (
            sum(towpath_led_partitions) < max(towpath_partitions)
            or max(towpath_leaderless_partitions) > 0
            or min(up{job="towpath"}) == 0 unless max(towpath_partitions)
          )
        for: 10m
        labels: { severity: warn }
        annotations:
          summary: 'Group {{ $labels.group }} on {{ $labels.topic }} is over 10 minutes behind.'
          runbook: docs/monitoring.md#towpathgrouplagging

      - alert: TowpathGroupMessagesAboutToExpire
        expr: |
          min by (topic, group) (
            towpath_group_retention_headroom_seconds < 3600 and towpath_group_retention_headroom_seconds < towpath_group_lag_seconds
            unless on (instance) (towpath_has_quorum == 0 and on () sum(towpath_led_partitions) >= max(towpath_partitions))
          )
          or max by (topic, group) (ALERTS{alertname="TowpathGroupMessagesAboutToExpire"}) and on () (
            sum(towpath_led_partitions) < max(towpath_partitions)
            or max(towpath_leaderless_partitions) > 0
            or min(up{job="towpath"}) == 0 unless max(towpath_partitions)
          )
        for: 1m
        labels: { severity: page }
        annotations:
          summary: 'Group {{ $labels.group }} on {{ $labels.topic }} is about to miss messages.'
          runbook: docs/monitoring.md#towpathgroupmessagesabouttoexpire
