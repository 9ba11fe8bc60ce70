{{- $tls := .Values.tls.secretName }}
{{- $files := dict }}
{{- $server := .Values.test.address | default (include "continuo.address" .) }}
{{- $args := list "list" "--limit=1" "--retry-for=30s" (printf "--server=%s%s" (ternary "" "https://" (empty $tls)) $server) }}
{{- if and $tls .Values.test.caKey }}
  {{- $path := include "continuo.mount" (list $files "server" "ca.crt" (dict "name" $tls "key" .Values.test.caKey)) }}
  {{- $args = append $args (printf "--ca-cert=/etc/continuo/%s" $path) }}
{{- end }}
{{- with .Values.test.clientSecretName }}
  {{- range $flag, $file := dict "client-cert" "tls.crt" "client-key" "tls.key" }}
    {{- $path := include "continuo.mount" (list $files "client" $file (dict "name" $.Values.test.clientSecretName)) }}
    {{- $args = append $args (printf "--%s=/etc/continuo/%s" $flag $path) }}
  {{- end }}
{{- end }}
# Lists runs, which takes the Service, a key and the store, and costs no tokens.
{{ include "continuo.testPod" (dict "root" . "suffix" "test" "weight" "0" "name" "list-runs" "args" $args "keyVariable" "CONTINUO_API_KEY" "files" $files) }}
