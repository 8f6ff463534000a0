# Prometheus alert rules. docs/operations.md says what to do about each.
groups:
  - name: oncebook
    rules:
      - alert: OncebookDown
        expr: absent(oncebook_position)
        for: 2m
        labels: {severity: page, owner: engineering}
        annotations: {summary: No server reaches the database}
      - alert: OncebookHistoryDamaged
        expr: oncebook_monitor_findings{monitor="integrity"} > 0
        labels: {severity: page, owner: engineering}
        annotations: {summary: The book has been changed from outside}
      - alert: OncebookProjectionRebuilt
        expr: oncebook_monitor_findings{monitor="drift"} > 0
        labels: {severity: page, owner: engineering}
        annotations: {summary: Something derived had drifted from the journal}
      - alert: OncebookMonitorsStopped
        expr: oncebook_monitors_stopped == 1
        for: 5m
        labels: {severity: page, owner: engineering}
        annotations: {summary: The monitors are not running}
      - alert: OncebookUnknownOutcome
        expr: oncebook_unknown_outcomes > 0
        for: 15m
        labels: {severity: page, owner: finance}
        annotations: {summary: A payment may or may not have been made}
      - alert: OncebookPaused
        expr: oncebook_paused == 1
        for: 1h
        labels: {severity: ticket, owner: finance}
        annotations: {summary: A restored book has not been resumed}
      - alert: OncebookFinding
        expr: oncebook_monitor_findings{monitor=~"limits|invariants|duplicates"} > 0
        labels: {severity: ticket, owner: finance}
        annotations: {summary: "The monitor of {{ $labels.monitor }} has found something"}
      - alert: OncebookBreaksOverdue
        expr: oncebook_missed_service_levels > 0
        labels: {severity: ticket, owner: finance}
        annotations: {summary: Breaks are past their deadline}
      - alert: OncebookSuspenseAgeing
        expr: oncebook_suspense_age_seconds > 7 * 86400
        labels: {severity: ticket, owner: finance}
        annotations: {summary: Money has been in suspense or clearing for over a week}
      - alert: OncebookMatchRateFell
        expr: oncebook_automatic_match_ratio < (oncebook_automatic_match_ratio offset 1d) - 0.02
        for: 1h
        labels: {severity: ticket, owner: engineering}
        annotations: {summary: Rules match less than they did yesterday}
      - alert: OncebookOutboxLagging
        expr: min_over_time(oncebook_outbox_lag[15m]) > 1000
        labels: {severity: ticket, owner: engineering}
        annotations: {summary: A subscriber is not keeping up}
      - alert: OncebookCommitsSlow
        expr: histogram_quantile(0.99, rate(oncebook_commit_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: ticket, owner: engineering}
        annotations: {summary: Commits take over a second}
