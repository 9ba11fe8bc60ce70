{{/* The part of a pod's spec that the service and the test share. */}}
{{- define "continuo.podBasics" -}}
serviceAccountName: {{ include "continuo.serviceAccountName" . | quote }}
automountServiceAccountToken: false
# A Service named continuo would put CONTINUO_* variables among the program's own settings.
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "continuo.containerBasics" -}}
image: {{ include "continuo.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}

{{/*
A pod of `helm test`. Takes `root`, `suffix`, `weight`, its container's `name`, `args` and `env`,
`keyVariable`, which gets a tenant's key, and `files`, a map of paths in /etc/continuo to Secrets.
*/}}
{{- define "continuo.testPod" -}}
{{- $root := .root -}}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-weight" .weight "helm.sh/hook-delete-policy" "before-hook-creation" -}}
{{- $env := .env | default list -}}
{{- with include "continuo.firstTenant" $root -}}
  {{- $key := include "continuo.keySecret" (list $root "tenants" .) | fromYaml -}}
  {{- $env = append $env (dict "name" $.keyVariable "valueFrom" (dict "secretKeyRef" $key)) -}}
{{- end -}}
apiVersion: v1
kind: Pod
{{ include "continuo.metadata" (dict "root" $root "suffix" .suffix "labels" (dict "app.kubernetes.io/component" "test") "annotations" $hook) }}
spec:
  restartPolicy: Never
  {{- include "continuo.podBasics" $root | nindent 2 }}
  {{- /* Only that part: a rule that keeps replicas apart could leave the test no node. */}}
  {{- with ($root.Values.affinity).nodeAffinity }}
  affinity:
    nodeAffinity: {{- toYaml . | nindent 6 }}
  {{- end }}
  containers:
    - name: {{ .name }}
      {{- include "continuo.containerBasics" $root | nindent 6 }}
      args: {{- toYaml .args | nindent 8 }}
      {{- with $env }}
      env: {{- toYaml . | nindent 8 }}
      {{- end }}
      resources:
        requests: { cpu: 10m, memory: 32Mi }
        limits: { cpu: 500m, memory: 128Mi }
  {{- with .files }}
      volumeMounts:
        - name: tls
          mountPath: /etc/continuo
          readOnly: true
  volumes:
    - name: tls
      projected:
        defaultMode: 288 # 0440
        sources: {{- include "continuo.secretSources" . | trim | nindent 10 }}
  {{- end }}
{{- end -}}

{{/* The service's pod. */}}
{{- define "continuo.pod" -}}
{{- $postgres := include "continuo.postgres" . -}}
{{- $config := include "continuo.config" . | fromJson -}}
{{- /* Time for callers to be sent elsewhere before the drain. A lone pod has no elsewhere. */ -}}
{{- $pause := ternary 0 5 (empty $postgres) -}}
{{- $labels := include "continuo.selector" . | fromYaml -}}
{{- if .Values.azureWorkloadIdentity.clientId -}}
{{- $_ := set $labels "azure.workload.identity/use" "true" -}}
{{- end -}}
{{- /* Both are read only as a pod starts, so a change to either has to replace the pods. */ -}}
{{- $checksum := list $config.toml .Values.azureWorkloadIdentity | toJson | sha256sum -}}
metadata:
  labels: {{- merge $labels (.Values.podLabels | default dict) | toYaml | nindent 4 }}
  annotations: {{- merge (dict "checksum/config" $checksum) (.Values.podAnnotations | default dict) | toYaml | nindent 4 }}
spec:
  {{- include "continuo.podBasics" . | nindent 2 }}
  # The pause, the drain, and time to close the connections and the store.
  terminationGracePeriodSeconds: {{ add $pause .Values.drainSeconds 15 }}
  {{- with .Values.affinity }}
  affinity: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- if $postgres }}
  topologySpreadConstraints:
    {{- with .Values.topologySpreadConstraints }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "continuo.selector" $ | nindent 10 }}
      matchLabelKeys: [pod-template-hash]
    {{- end }}
    {{- end }}
  {{- end }}
  {{- with .Values.sidecars }}
  # Of this kind, they start before the service and stop only after its drain.
  initContainers:
    {{- range . }}
    {{- $sidecar := set (deepCopy .) "restartPolicy" "Always" }}
    {{- $security := mergeOverwrite (deepCopy ($.Values.securityContext | default dict)) (.securityContext | default dict) }}
    - {{ set $sidecar "securityContext" $security | toYaml | indent 6 | trim }}
    {{- end }}
  {{- end }}
  containers:
    - name: continuo
      {{- include "continuo.containerBasics" . | nindent 6 }}
      args:
        - serve
        - --listen={{ .Values.listenHost }}:50051
        - --health-listen={{ .Values.listenHost }}:50052
        {{- if .Values.metrics.enabled }}
        - --metrics-listen={{ .Values.listenHost }}:9464
        {{- end }}
        - --drain-grace={{ .Values.drainSeconds | int }}s
        {{- if .Values.tls.secretName }}
        - --tls-cert=/etc/continuo/tls/tls.crt
        - --tls-key=/etc/continuo/tls/tls.key
        {{- end }}
        {{- if .Values.tls.clientCaSecret.name }}
        - --tls-client-ca=/etc/continuo/tls/ca.crt
        {{- end }}
        {{- if .Values.allowUnauthenticated }}
        - --allow-unauthenticated
        {{- end }}
        {{- range $name, $value := .Values.settings }}
        - --{{ kebabcase $name }}={{ $value }}
        {{- end }}
      env:
        # A variable, so that `kubectl exec ... continuo check` finds the file too.
        - name: CONTINUO_CONFIG
          value: /etc/continuo/continuo.toml
        - name: CONTINUO_STORE
          {{- if $postgres }}
          valueFrom:
            secretKeyRef: {{- toYaml .Values.postgres.urlSecret | nindent 14 }}
          {{- else }}
          # Below the volume's root, which belongs to root and may hold lost+found or snapshots.
          value: /var/lib/continuo/store
          {{- end }}
        {{- if .Values.postgres.caSecret.name }}
        - name: PGSSLROOTCERT
          value: /etc/continuo/postgres/ca.crt
        {{- end }}
        {{- /* Variables, since an older image would refuse the flags. */}}
        {{- if not .Values.tenants }}
        - name: CONTINUO_ALLOWED_HOSTS
          value: {{ include "continuo.allowedHosts" . | quote }}
        {{- end }}
        {{- with .Values.allowedOrigins }}
        - name: CONTINUO_ALLOWED_ORIGINS
          value: {{ join "," . | quote }}
        {{- end }}
        {{- if not (include "continuo.hasConsole" .) }}
        - name: CONTINUO_NO_CONSOLE
          value: "true"
        {{- end }}
        {{- with .Values.tracing.endpoint }}
        - name: OTEL_EXPORTER_OTLP_ENDPOINT
          value: {{ quote . }}
        {{- end }}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      ports:
        - name: grpc
          containerPort: 50051
        # The kubelet's gRPC probes cannot speak TLS.
        - name: health
          containerPort: 50052
        {{- if .Values.metrics.enabled }}
        - name: metrics
          containerPort: 9464
        {{- end }}
      {{- /* `liveness` answers while the store opens, so that a slow recovery is not killed. */}}
      {{- range $probe, $service := dict "startup" "liveness" "liveness" "liveness" "readiness" "continuo.v1.RunService" }}
      {{ $probe }}Probe:
        grpc:
          port: 50052
          service: {{ $service }}
        {{- with get $.Values.probes $probe }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
      {{- if $pause }}
      lifecycle:
        preStop:
          sleep:
            seconds: {{ $pause }}
      {{- end }}
      resources: {{- toYaml .Values.resources | nindent 8 }}
      volumeMounts:
        - name: config
          mountPath: /etc/continuo
          readOnly: true
        {{- if not $postgres }}
        - name: data
          mountPath: /var/lib/continuo
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: config
      projected:
        defaultMode: 288 # 0440
        sources:
          - configMap:
              name: {{ include "continuo.fullname" . }}
          {{- include "continuo.secretSources" $config.secrets | trim | nindent 10 }}
    {{- if not $postgres }}
    - name: data
      persistentVolumeClaim:
        claimName: {{ include "continuo.claimName" . | quote }}
    {{- end }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
