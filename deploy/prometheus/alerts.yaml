# The alarms of the stack that come from Joiner's own metrics, for Prometheus. docs/guides/troubleshooting.md has the remedies.
groups:
  - name: joiner
    rules:
      # Every other rule falls silent with the metrics. Only a cluster that has sent some in the last day is missed.
      - alert: JoinerSilent
        expr: group by (cluster) (last_over_time(joiner_functions_silent[1d])) unless group by (cluster) (joiner_functions_silent)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Joiner has stopped sending the metrics of {{ $labels.cluster }}"}
      - alert: JoinerFunctionsSilent
        expr: joiner_functions_silent > 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} of Joiner's functions have stopped sweeping {{ $labels.cluster }}"}
      - alert: JoinerPodsPending
        expr: joiner_pods_longest_wait_seconds > 900
        labels: {severity: critical}
        annotations: {summary: "A pod in {{ $labels.cluster }} has waited {{ $value | humanizeDuration }} for a node"}
      - alert: JoinerLaunchesBackingOff
        expr: joiner_nodepools_backing_off > 0
        labels: {severity: critical}
        annotations: {summary: "Launches in {{ $labels.cluster }} back off for {{ $labels.reason }}"}
      - alert: JoinerLaunchesFailing
        expr: joiner_nodepools_launches_failing{reason=~"QuotaExceeded|LaunchRefused"} > 0
        labels: {severity: critical}
        annotations: {summary: "Launches in {{ $labels.cluster }} fail with {{ $labels.reason }}"}
      - alert: JoinerNodeClassUnresolved
        expr: joiner_nodeclasses_unresolved > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A node class in {{ $labels.cluster }} does not resolve, and its last working spec is in use"}
      - alert: JoinerRemovalsBlocked
        expr: joiner_nodes_blocked_too_long > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} nodes of {{ $labels.cluster }} must go, and have long been blocked"}
      - alert: JoinerStandingBack
        expr: joiner_standing_back > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Joiner does nothing in {{ $labels.cluster }}, because Karpenter holds its lease"}
      - alert: JoinerGarbageCollectionHalted
        expr: joiner_garbage_collection_halted > 0
        labels: {severity: critical}
        annotations: {summary: "Garbage collection has halted in {{ $labels.cluster }}"}
      - alert: JoinerErrors
        expr: increase(joiner_errors_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Joiner's {{ $labels.function }} keeps logging errors in {{ $labels.cluster }}"}
      - alert: JoinerNodePoolNearItsLimit
        expr: karpenter_nodepools_usage / (karpenter_nodepools_limit > 0) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "NodePool {{ $labels.nodepool }} uses over 90% of its limit on {{ $labels.resource_type }}"}
