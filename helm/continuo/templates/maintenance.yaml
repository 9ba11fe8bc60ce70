{{- if .Values.maintenance }}
{{- $pod := include "continuo.pod" . | fromYaml }}
{{- $labels := set (include "continuo.releaseLabels" . | fromYaml) "app.kubernetes.io/component" "maintenance" }}
{{- $_ := mergeOverwrite $pod.metadata.labels $labels }}
{{- $container := omit (first $pod.spec.containers) "ports" "startupProbe" "readinessProbe" "livenessProbe" "lifecycle" }}
{{- /* The image has no `sleep`. The simulator waits just as well, and listens on loopback only. */}}
{{- $_ := set $pod.spec "containers" (list (set $container "args" (list "simulate"))) }}
{{- $_ := unset $pod.spec "initContainers" }}
# The service's pod with its store closed, for `kubectl exec` to export and import in.
apiVersion: apps/v1
kind: Deployment
{{ include "continuo.metadata" (dict "root" . "suffix" "maintenance") }}
spec:
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- toYaml $labels | nindent 6 }}
  template: {{- toYaml $pod | nindent 4 }}
{{- end }}
