{{- if .Values.scalingPolicy }}
{{- $policy := include "towpath.qualifiedName" . }}
# The annotation that lets the StatefulSet shrink names one generation of it, so it serves once, and not for a rollback.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $policy }}
  labels: {{- include "towpath.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote .Release.Namespace }}
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [statefulsets, statefulsets/scale]
        resourceNames: [{{ include "towpath.name" . }}]
  variables:
    # A Scale leaves out a count of 0.
    - name: added
      expression: object.?spec.?replicas.orValue(0) - oldObject.?spec.?replicas.orValue(0)
  validations:
    - expression: >-
        variables.added >= 0 ||
        object.metadata.?annotations[?'towpath/may-shrink-generation'].orValue('') == string(oldObject.metadata.?generation.orValue(0))
      message: >-
        These pods hold replicas of partitions. Run "towpath node remove" for each node that is to go, and then lower
        replicas with "helm upgrade".
    {{- if or .Values.external.address (eq (int .Values.replicas) 1) (include "towpath.lacksZoneLabels" .) }}
    - expression: variables.added <= 0 || object.kind != 'Scale'
      message: A new node needs more than its pod here. Raise replicas with "helm upgrade".
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $policy }}
  labels: {{- include "towpath.labels" . | nindent 4 }}
spec:
  policyName: {{ $policy }}
  validationActions: [Deny]
{{- end }}
