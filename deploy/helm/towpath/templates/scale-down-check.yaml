{{- if include "towpath.shrinkingGeneration" . }}
{{- $host := printf "%s-1.%s" (include "towpath.name" .) (include "towpath.domain" .) }}
# Fails the upgrade unless the nodes whose pods would go have been removed from the cluster. Helm keeps a refused
# upgrade as a revision, so a rollback to it is checked too.
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "towpath.name" . }}-remove-nodes-first
  labels: {{ merge (include "towpath.labels" . | fromYaml) .Values.podLabels | toJson }}
  annotations:
    helm.sh/hook: pre-upgrade,pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  {{- include "towpath.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: check
      {{- include "towpath.container" . | nindent 6 }}
      command: {{ include "towpath.checkCommand" (list . $host "fits" (toString .Values.replicas)) }}
      resources:
        requests: { cpu: 100m, memory: 128Mi }
        limits: { cpu: '1', memory: 256Mi }
      {{- if and .Values.tls.secret .Values.tls.hasCa }}
      env:
        - name: NODE_EXTRA_CA_CERTS
          value: /etc/towpath/tls/ca.crt
      {{- end }}
      volumeMounts: {{- include "towpath.secretMounts" . | trim | nindent 8 }}
  volumes: {{- include "towpath.secretVolumes" . | trim | nindent 4 }}
{{- end }}
