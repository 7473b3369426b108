{{- if .Values.monitoring.enabled }}
{{- $job := include "towpath.qualifiedName" . }}
{{- $labels := merge (include "towpath.labels" . | fromYaml) .Values.monitoring.labels | toJson }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "towpath.name" . }}
  labels: {{ $labels }}
spec:
  selector:
    matchLabels: {{- include "towpath.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.monitoring.interval }}
      scheme: {{ include "towpath.scheme" . }}
      authorization:
        credentials: { name: {{ include "towpath.secretName" . | quote }}, key: metrics-token }
      {{- with .Values.tls.secret }}
      tlsConfig:
        serverName: {{ include "towpath.serviceHost" $ }}
        {{- if $.Values.tls.hasCa }}
        ca:
          secret: { name: {{ quote . }}, key: ca.crt }
        {{- end }}
      {{- end }}
      relabelings:
        - { action: replace, targetLabel: job, replacement: {{ $job }} }
        # A pod's address changes when it restarts, and its name does not.
        - { action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name] }
---
{{- /* The project's alerts are for one cluster. Here each is narrowed to this one's job. */}}
{{- $alerts := fromYaml .Values.monitoring.alerts }}
{{- range required "Monitoring needs its alerts. Add --set-file monitoring.alerts=deploy/prometheus/alerts.yaml." $alerts.groups }}
  {{- range .rules }}
    {{- $own := printf "job=%q" $job }}
    {{- $expr := regexReplaceAll "\\b(towpath_\\w+|ALERTS)\\b" .expr (printf "${1}{%s}" $own) }}
    {{- $_ := set . "expr" ($expr | replace "\"}{" "\"," | replace "job=\"towpath\"" $own) }}
    {{- $_ := set . "labels" (merge (dict "job" $job) (.labels | default dict)) }}
  {{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "towpath.name" . }}
  labels: {{ $labels }}
spec: {{- toYaml $alerts | nindent 2 }}
{{- end }}
