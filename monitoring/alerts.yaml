# Prometheus alert rules for kustos. docs/operating.md says how to load them.
# Flux's PodMonitor moves a Kustomization's namespace to the label `exported_namespace`.
groups:
  - name: kustos
    rules:
      - alert: KustosPruneAwaitsApproval
        expr: kustos_deferred_deletions{reason="AwaitingApproval"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The prune limit of Kustomization {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} holds {{ $value }} objects."
          description: "`kustos approve` shows them. Approve them, or restore them in the source."
      - alert: KustosDeletionDeferred
        expr: kustos_deferred_deletions{reason!="AwaitingApproval"} > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Kustomization {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has not pruned {{ $value }} objects for an hour ({{ $labels.reason }})."
          description: "`kustos why` names each object, and says what ends the wait."
      - alert: KustosStillPinned
        expr: kustos_pinned > 0
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: "Kustomization {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has been pinned for a day."
          description: "It applies no new revision. Once the source is fixed, `kustos unpin` returns to it."
      - alert: KustosObjectsDrifted
        expr: kustos_drifted_objects > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} objects of Kustomization {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} differ from their source."
          description: "It only reports drift. Its Drifted condition names the objects, and who changed them."
      - alert: KustosDriftContested
        expr: increase(kustos_drift_corrections_total[30m]) > 10
        labels:
          severity: warning
        annotations:
          summary: kustos keeps undoing changes.
          description: A DriftContested Event names the object and the other writer, if it is always the same object.
      - alert: KustosWatchesLoseEvents
        expr: increase(kustos_audit_repairs_total[1h]) > 5
        labels:
          severity: warning
        annotations:
          summary: "The watch of {{ $labels.kind }} keeps missing changes."
          description: kustos repairs each one, but late. Check the API server, and any proxy in front of it.
      - alert: KustosEventsDropped
        expr: increase(kustos_events_dropped_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Events for {{ $labels.sink }} are being lost ({{ $labels.cause }})."
          description: Alerts and commit statuses may be missing. Check that notification-controller runs.
      - alert: KustosEventLoopStalled
        expr: kustos_event_loop_longest_stall_seconds > 10 and changes(kustos_event_loop_longest_stall_seconds[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The controller was blocked for {{ $value | humanizeDuration }}."
          description: A stall as long as the lease's renew deadline costs the leadership. Give the Pod more CPU.
      - alert: KustosQueueBacklog
        expr: min_over_time(workqueue_depth{controller="kustomization"}[15m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The queue has not been empty for half an hour.
          description: Raise --concurrent, give the Pod more CPU, or add a shard.
