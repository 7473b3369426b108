# For "promtool test rules". In each case all is well for 30 minutes, and then it is not.
rule_files: [alerts.yaml]

tests:
  - interval: 1m
    input_series:
      - series: 'up{job="towpath",instance="a"}'
        values: 1x29 0x30
    alert_rule_test:
      - { alertname: TowpathNodeDown, eval_time: 30m }
      - alertname: TowpathNodeDown
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: page, instance: a, job: towpath }
            exp_annotations:
              summary: a does not answer.
              runbook: docs/monitoring.md#towpathnodedown

  - interval: 1m
    input_series:
      - series: 'towpath_has_quorum{instance="a"}'
        values: 1x29 0x30
    alert_rule_test:
      - { alertname: TowpathNoQuorum, eval_time: 30m }
      - alertname: TowpathNoQuorum
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: page, instance: a }
            exp_annotations:
              summary: a is not part of a quorum.
              runbook: docs/monitoring.md#towpathnoquorum

  - interval: 1m
    input_series:
      - series: 'towpath_leaderless_partitions{instance="a"}'
        values: 0x29 2x30
    alert_rule_test:
      - { alertname: TowpathLeaderlessPartitions, eval_time: 30m }
      - alertname: TowpathLeaderlessPartitions
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: Some partitions take no writes.
              runbook: docs/monitoring.md#towpathleaderlesspartitions

  - interval: 1m
    input_series:
      - series: 'towpath_under_replicated_partitions{instance="a"}'
        values: 0x29 2x30
    alert_rule_test:
      - { alertname: TowpathUnderReplicatedPartitions, eval_time: 30m }
      - alertname: TowpathUnderReplicatedPartitions
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warn }
            exp_annotations:
              summary: Some partitions have a replica that is down or behind.
              runbook: docs/monitoring.md#towpathunderreplicatedpartitions

  - interval: 1m
    input_series:
      - series: 'towpath_unsound_replicas{instance="a"}'
        values: 0x29 1x30
    alert_rule_test:
      - { alertname: TowpathUnsoundReplicas, eval_time: 30m }
      - alertname: TowpathUnsoundReplicas
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warn, instance: a }
            exp_annotations:
              summary: a has replicas that are not being repaired.
              runbook: docs/monitoring.md#towpathunsoundreplicas

  - interval: 1m
    input_series:
      - series: 'towpath_disk_full{instance="a"}'
        values: 0x29 1x30
    alert_rule_test:
      - { alertname: TowpathDiskFull, eval_time: 30m }
      - alertname: TowpathDiskFull
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: page, instance: a }
            exp_annotations:
              summary: a refuses writes for want of space.
              runbook: docs/monitoring.md#towpathdiskfull

  - interval: 1m
    input_series:
      - series: 'towpath_disk_free_bytes{instance="a"}'
        values: 50x29 10x30
      - series: 'towpath_disk_size_bytes{instance="a"}'
        values: 100x60
    alert_rule_test:
      - { alertname: TowpathDiskFilling, eval_time: 30m }
      - alertname: TowpathDiskFilling
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warn, instance: a }
            exp_annotations:
              summary: a has less than 15% of its disk free.
              runbook: docs/monitoring.md#towpathdiskfilling

  - interval: 1m
    input_series:
      - series: 'towpath_fsync_seconds_bucket{instance="a",le="0.5"}'
        values: 0+100x29 2900x30
      - series: 'towpath_fsync_seconds_bucket{instance="a",le="1"}'
        values: 0+100x60
      - series: 'towpath_fsync_seconds_bucket{instance="a",le="+Inf"}'
        values: 0+100x60
    alert_rule_test:
      - { alertname: TowpathSlowDisk, eval_time: 30m }
      - alertname: TowpathSlowDisk
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warn, instance: a }
            exp_annotations:
              summary: a takes over half a second to fsync.
              runbook: docs/monitoring.md#towpathslowdisk

  - interval: 1m
    input_series:
      - series: 'towpath_event_loop_delay_seconds{instance="a"}'
        values: 0x29 1x30
    alert_rule_test:
      - { alertname: TowpathEventLoopStalls, eval_time: 30m }
      - alertname: TowpathEventLoopStalls
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warn, instance: a }
            exp_annotations:
              summary: a stalls for over half a second.
              runbook: docs/monitoring.md#towpatheventloopstalls

  - interval: 1m
    input_series:
      - series: 'towpath_elections_won_total{instance="a"}'
        values: 0x29 1+1x30
    alert_rule_test:
      - { alertname: TowpathElectionsGoOn, eval_time: 30m }
      - alertname: TowpathElectionsGoOn
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warn }
            exp_annotations:
              summary: Leaders have kept changing for 20 minutes.
              runbook: docs/monitoring.md#towpathelectionsgoon

  - interval: 1m
    input_series:
      - series: 'towpath_audit_failing{instance="a"}'
        values: 0x29 1x30
    alert_rule_test:
      - { alertname: TowpathAuditFailing, eval_time: 30m }
      - alertname: TowpathAuditFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warn, instance: a }
            exp_annotations:
              summary: a cannot write its audit log.
              runbook: docs/monitoring.md#towpathauditfailing

  - interval: 1m
    input_series:
      - series: 'towpath_placement_warnings{instance="a"}'
        values: 0x29 2x30
    alert_rule_test:
      - { alertname: TowpathReplicasTogether, eval_time: 30m }
      - alertname: TowpathReplicasTogether
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warn }
            exp_annotations:
              summary: The loss of one zone or machine would take several replicas of a partition.
              runbook: docs/monitoring.md#towpathreplicastogether

  - interval: 1m
    input_series:
      - series: 'towpath_quota_limit{application="shop",quota="storage",instance="a"}'
        values: 100x60
      - series: 'towpath_quota_used{application="shop",quota="storage",instance="a"}'
        values: 50x60
      - series: 'towpath_quota_used{application="shop",quota="storage",instance="b"}'
        values: 30x29 45x30
    alert_rule_test:
      - { alertname: TowpathQuotaNearlyUsed, eval_time: 30m }
      - alertname: TowpathQuotaNearlyUsed
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warn, application: shop, quota: storage }
            exp_annotations:
              summary: shop has used over 90% of its storage quota.
              runbook: docs/monitoring.md#towpathquotanearlyused

  - interval: 1m
    input_series:
      - series: 'towpath_lag_seconds{topic="orders",subscription="billing",instance="a"}'
        values: 5x29 700x30
    alert_rule_test:
      - { alertname: TowpathSubscriptionLagging, eval_time: 30m }
      - alertname: TowpathSubscriptionLagging
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warn, topic: orders, subscription: billing }
            exp_annotations:
              summary: billing on orders is over 10 minutes behind.
              runbook: docs/monitoring.md#towpathsubscriptionlagging

  - interval: 1m
    input_series:
      - series: 'towpath_retention_headroom_seconds{topic="orders",subscription="billing",instance="a"}'
        values: 1000x60
      - series: 'towpath_lag_seconds{topic="orders",subscription="billing",instance="a"}'
        values: 5x29 2000x30
    alert_rule_test:
      - { alertname: TowpathMessagesAboutToExpire, eval_time: 30m }
      - alertname: TowpathMessagesAboutToExpire
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: page, topic: orders, subscription: billing }
            exp_annotations:
              summary: billing on orders is about to miss messages.
              runbook: docs/monitoring.md#towpathmessagesabouttoexpire

  - interval: 1m
    input_series:
      - series: 'towpath_push_failures_total{topic="orders",subscription="billing",instance="a"}'
        values: 0x29 10+10x30
      - series: 'towpath_push_successes_total{topic="orders",subscription="billing",instance="a"}'
        values: 0+1x60
    alert_rule_test:
      - { alertname: TowpathPushesFailing, eval_time: 30m }
      - alertname: TowpathPushesFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warn, topic: orders, subscription: billing }
            exp_annotations:
              summary: Most pushes of billing on orders fail.
              runbook: docs/monitoring.md#towpathpushesfailing

  - interval: 1m
    input_series:
      - series: 'towpath_waiting_dead_letters{topic="orders",subscription="billing",instance="a"}'
        values: 0x29 3x30
    alert_rule_test:
      - { alertname: TowpathDeadLetters, eval_time: 30m }
      - alertname: TowpathDeadLetters
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warn, topic: orders, subscription: billing }
            exp_annotations:
              summary: billing on orders has dead letters.
              runbook: docs/monitoring.md#towpathdeadletters

  # The only node of a partition is down from minute 20 to minute 200, and the subscription then catches up.
  - interval: 1m
    input_series:
      - series: 'towpath_lag_seconds{topic="orders",subscription="billing",instance="a"}'
        values: 2000x19 stale _x179 0x20
      - series: 'towpath_retention_headroom_seconds{topic="orders",subscription="billing",instance="a"}'
        values: 1000x19 stale _x179 9000x20
      - series: 'towpath_waiting_dead_letters{topic="orders",subscription="billing",instance="a"}'
        values: 3x19 stale _x179 0x20
      - series: 'towpath_led_partitions{instance="a"}'
        values: 1x19 stale _x179 1x20
      - series: 'towpath_led_partitions{instance="b"}'
        values: 1x220
      - series: 'towpath_partitions{instance="b"}'
        values: 2x220
    alert_rule_test:
      - alertname: TowpathSubscriptionLagging
        eval_time: 190m
        exp_alerts:
          - exp_labels: { severity: warn, topic: orders, subscription: billing }
            exp_annotations:
              summary: billing on orders is over 10 minutes behind.
              runbook: docs/monitoring.md#towpathsubscriptionlagging
      - alertname: TowpathMessagesAboutToExpire
        eval_time: 190m
        exp_alerts:
          - exp_labels: { severity: page, topic: orders, subscription: billing }
            exp_annotations:
              summary: billing on orders is about to miss messages.
              runbook: docs/monitoring.md#towpathmessagesabouttoexpire
      - alertname: TowpathDeadLetters
        eval_time: 190m
        exp_alerts:
          - exp_labels: { severity: warn, topic: orders, subscription: billing }
            exp_annotations:
              summary: billing on orders has dead letters.
              runbook: docs/monitoring.md#towpathdeadletters
      - { alertname: TowpathSubscriptionLagging, eval_time: 205m }
      - { alertname: TowpathMessagesAboutToExpire, eval_time: 205m }
      - { alertname: TowpathDeadLetters, eval_time: 205m }

  # A node is cut off, and what it says of the partitions that another now leads is out of date.
  - interval: 1m
    input_series:
      - series: 'towpath_lag_seconds{topic="orders",subscription="billing",instance="a"}'
        values: 2000x60
      - series: 'towpath_retention_headroom_seconds{topic="orders",subscription="billing",instance="a"}'
        values: 1000x60
      - series: 'towpath_waiting_dead_letters{topic="orders",subscription="billing",instance="a"}'
        values: 3x60
      - series: 'towpath_has_quorum{instance="a"}'
        values: 0x60
      - series: 'towpath_led_partitions{instance="b"}'
        values: 2x60
      - series: 'towpath_partitions{instance="b"}'
        values: 2x60
    alert_rule_test:
      - { alertname: TowpathSubscriptionLagging, eval_time: 55m }
      - { alertname: TowpathMessagesAboutToExpire, eval_time: 55m }
      - { alertname: TowpathDeadLetters, eval_time: 55m }

  - interval: 1m
    input_series:
      - series: 'towpath_group_lag_seconds{topic="orders",group="billing",instance="a"}'
        values: 5x29 700x30
    alert_rule_test:
      - { alertname: TowpathGroupLagging, eval_time: 30m }
      - alertname: TowpathGroupLagging
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warn, topic: orders, group: billing }
            exp_annotations:
              summary: Group billing on orders is over 10 minutes behind.
              runbook: docs/monitoring.md#towpathgrouplagging

  - interval: 1m
    input_series:
      - series: 'towpath_group_retention_headroom_seconds{topic="orders",group="billing",instance="a"}'
        values: 1000x60
      - series: 'towpath_group_lag_seconds{topic="orders",group="billing",instance="a"}'
        values: 5x29 2000x30
    alert_rule_test:
      - { alertname: TowpathGroupMessagesAboutToExpire, eval_time: 30m }
      - alertname: TowpathGroupMessagesAboutToExpire
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: page, topic: orders, group: billing }
            exp_annotations:
              summary: Group billing on orders is about to miss messages.
              runbook: docs/monitoring.md#towpathgroupmessagesabouttoexpire

  # A group has no coordinator from minute 20 to minute 200. Another node then takes over, and the group catches up.
  - interval: 1m
    input_series:
      - series: 'towpath_group_lag_seconds{topic="orders",group="billing",instance="a"}'
        values: 2000x19 stale
      - series: 'towpath_group_retention_headroom_seconds{topic="orders",group="billing",instance="a"}'
        values: 1000x19 stale
      - series: 'towpath_group_lag_seconds{topic="orders",group="billing",instance="b"}'
        values: _x200 0x20
      - series: 'towpath_led_partitions{instance="a"}'
        values: 1x19 stale
      - series: 'towpath_led_partitions{instance="b"}'
        values: 1x199 2x20
      - series: 'towpath_partitions{instance="b"}'
        values: 2x220
    alert_rule_test:
      - alertname: TowpathGroupLagging
        eval_time: 190m
        exp_alerts:
          - exp_labels: { severity: warn, topic: orders, group: billing }
            exp_annotations:
              summary: Group billing on orders is over 10 minutes behind.
              runbook: docs/monitoring.md#towpathgrouplagging
      - alertname: TowpathGroupMessagesAboutToExpire
        eval_time: 190m
        exp_alerts:
          - exp_labels: { severity: page, topic: orders, group: billing }
            exp_annotations:
              summary: Group billing on orders is about to miss messages.
              runbook: docs/monitoring.md#towpathgroupmessagesabouttoexpire
      - { alertname: TowpathGroupLagging, eval_time: 205m }
      - { alertname: TowpathGroupMessagesAboutToExpire, eval_time: 205m }

  # A node is cut off, and what it says of a group that another now coordinates is out of date.
  - interval: 1m
    input_series:
      - series: 'towpath_group_lag_seconds{topic="orders",group="billing",instance="a"}'
        values: 2000x60
      - series: 'towpath_group_retention_headroom_seconds{topic="orders",group="billing",instance="a"}'
        values: 1000x60
      - series: 'towpath_has_quorum{instance="a"}'
        values: 0x60
      - series: 'towpath_led_partitions{instance="b"}'
        values: 2x60
      - series: 'towpath_partitions{instance="b"}'
        values: 2x60
    alert_rule_test:
      - { alertname: TowpathGroupLagging, eval_time: 55m }
      - { alertname: TowpathGroupMessagesAboutToExpire, eval_time: 55m }
