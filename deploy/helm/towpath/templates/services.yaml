{{- $name := include "towpath.name" . }}
# Where clients begin. It leads to any node that is ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "towpath.labels" . | nindent 4 }}
spec:
  selector: {{- include "towpath.selector" . | nindent 4 }}
  ports:
    - { name: client, port: 7400, targetPort: client }
    - { name: http, port: 7401, targetPort: http }
---
# Gives each pod its name. Nodes must find each other before any is ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-nodes
  labels: {{- include "towpath.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "towpath.selector" . | nindent 4 }}
  ports:
    - { name: client, port: 7400, targetPort: client }
    - { name: http, port: 7401, targetPort: http }
    - { name: peer, port: 7402, targetPort: peer }
{{- with .Values.external }}
{{- range $index := until (empty .address | ternary 0 $.Values.replicas | int) }}
{{- $id := add1 $index | toString }}
{{- $port := replace "{id}" $id $.Values.external.address | splitList ":" | last | atoi }}
---
# A node may lead partitions before it is ready, and then its clients have nowhere else to go.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ $id }}
  labels: {{- include "towpath.labels" $ | nindent 4 }}
  annotations: {{ toJson $.Values.external.annotations | replace "{id}" $id }}
spec:
  type: {{ $.Values.external.type }}
  publishNotReadyAddresses: true
  {{- with $.Values.external.sourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector:
    {{- include "towpath.selector" $ | nindent 4 }}
    apps.kubernetes.io/pod-index: {{ quote $id }}
  ports:
    - name: public
      port: {{ $port }}
      targetPort: public
      {{- if eq $.Values.external.type "NodePort" }}
      nodePort: {{ $port }}
      {{- end }}
{{- end }}
{{- end }}
