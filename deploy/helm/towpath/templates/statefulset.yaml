{{- /* One StatefulSet for all zones. With one for each, an upgrade would restart a pod in every zone at once. */}}
{{- $name := include "towpath.name" . }}
{{- $host := printf "%s-$(TOWPATH_NODE_ID).%s" $name (include "towpath.domain" .) }}
{{- $scheme := include "towpath.scheme" . | upper }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "towpath.labels" . | nindent 4 }}
  annotations:
    towpath/replicas: {{ quote .Values.replicas }}
    {{- with include "towpath.shrinkingGeneration" . }}
    towpath/may-shrink-generation: {{ quote . }}
    {{- end }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-nodes
  # A pod's index is its node's id.
  ordinals:
    start: 1
  # No node is ready without a quorum, so none may wait for another to be.
  podManagementPolicy: Parallel
  # Time for a node to get its leaderships back before the next one stops.
  minReadySeconds: 10
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Retain
    whenScaled: Retain
  selector:
    matchLabels: {{- include "towpath.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "towpath.selector" . | fromYaml) .Values.podLabels | toJson }}
      # Not in a ConfigMap, so that a change reaches one pod at a time, and a wrong one stops at the first.
      annotations: {{- merge (dict "towpath/settings" (include "towpath.settings" .)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "towpath.pod" . | nindent 6 }}
      affinity: {{ toJson .Values.affinity }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      # Two strict rules could contradict each other, where a zone has fewer machines than the others.
      topologySpreadConstraints:
        {{- $keys := ternary (list "topology.kubernetes.io/zone") list .Values.zones.enabled }}
        {{- range $index, $key := append $keys "kubernetes.io/hostname" }}
        - topologyKey: {{ $key }}
          maxSkew: 1
          whenUnsatisfiable: {{ eq $index 0 | ternary "DoNotSchedule" "ScheduleAnyway" }}
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {{- include "towpath.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: towpath
          {{- include "towpath.container" . | nindent 10 }}
          resources: {{ toJson .Values.resources }}
          env:
            - name: TOWPATH_CONFIG
              value: /etc/towpath/settings/towpath.yaml
            # Below the volume's top, which root owns, and whose mode tells Kubernetes that the volume is set up.
            - name: TOWPATH_DATA_DIR
              value: /var/lib/towpath/data
            - name: TOWPATH_NODE_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - name: TOWPATH_MACHINE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- if .Values.zones.enabled }}
            - name: TOWPATH_ZONE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['topology.kubernetes.io/zone']
            {{- end }}
            - name: TOWPATH_ADVERTISE
              value: {{ $host }}:7400
            - name: TOWPATH_ADVERTISE_HTTP
              value: {{ $host }}:7401
            - name: TOWPATH_ADVERTISE_PEER
              value: {{ $host }}:7402
            {{- with .Values.external.address }}
            - name: TOWPATH_ADVERTISE_PUBLIC
              value: {{ replace "{id}" "$(TOWPATH_NODE_ID)" . | quote }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: client, containerPort: 7400 }
            - { name: http, containerPort: 7401 }
            - { name: peer, containerPort: 7402 }
            {{- if .Values.external.address }}
            - { name: public, containerPort: 7403 }
            {{- end }}
          # A rolling update and a drain wait for this, so the next node stops only when this one has caught up.
          # A restart would not speed that up, so it may take a day.
          startupProbe:
            exec:
              command: {{ include "towpath.checkCommand" (list . "127.0.0.1" "caught-up") }}
            periodSeconds: 5
            timeoutSeconds: 15
            failureThreshold: 17280
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - name: data
              mountPath: /var/lib/towpath
            - name: settings
              mountPath: /etc/towpath/settings
              readOnly: true
            {{- include "towpath.secretMounts" . | trim | nindent 12 }}
      volumes:
        - name: settings
          downwardAPI:
            items:
              - path: towpath.yaml
                fieldRef:
                  fieldPath: metadata.annotations['towpath/settings']
        {{- include "towpath.secretVolumes" . | trim | nindent 8 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size }}
