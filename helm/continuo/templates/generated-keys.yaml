{{- range $section := list "tenants" "operators" }}
{{- range $name, $holder := get $.Values $section | default dict }}
{{- if not $holder.keySecret }}
{{- $secret := include "continuo.keySecret" (list $ $section $name) | fromYaml }}
{{- $existing := lookup "v1" "Secret" $.Release.Namespace $secret.name }}
---
apiVersion: v1
kind: Secret
{{ include "continuo.metadata" (dict "root" $ "name" $secret.name) }}
# Argo CD and `helm template` cannot read the key back, and render a new one each time. The cluster
# refuses that one, so callers keep their access. With those tools, set {{ $section }}.{{ $name }}.keySecret.
immutable: true
data:
  {{ $secret.key }}: {{ dig "data" $secret.key (randAlphaNum 43 | b64enc) $existing | quote }}
{{- end }}
{{- end }}
{{- end }}
