{{- /* `continuo check` cannot present a client certificate. */}}
{{- if not .Values.tls.clientCaSecret.name }}
{{- $files := dict }}
{{- $env := list }}
{{- if and .Values.tls.secretName .Values.test.caKey }}
  {{- $path := include "continuo.mount" (list $files "server" "ca.crt" (dict "name" .Values.tls.secretName "key" .Values.test.caKey)) }}
  {{- $env = list (dict "name" "SSL_CERT_FILE" "value" (printf "/etc/continuo/%s" $path)) }}
{{- end }}
{{- $args := list "check" (printf "--base-url=%s" (include "continuo.baseUrl" .)) }}
# Tries the Responses API as it would an upstream's, which costs no tokens. It goes second, since
# only the other test waits for the service.
{{ include "continuo.testPod" (dict "root" . "suffix" "test-http" "weight" "1" "name" "check-http" "args" $args "env" $env "keyVariable" "CONTINUO_UPSTREAM_API_KEY" "files" $files) }}
{{- end }}
