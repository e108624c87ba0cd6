{{- define "lockstep.name" -}}
{{- ternary .Release.Name (printf "%s-lockstep" .Release.Name) (contains "lockstep" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "lockstep.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Not empty when the chart brings its own Postgres. */}}
{{- define "lockstep.bundled" -}}
{{- if not .Values.database.existingSecret }}
{{- if not .Values.postgres.enabled }}
{{- fail "with postgres.enabled=false, set database.existingSecret to a Secret whose key `url` names your Postgres" }}
{{- end }}true
{{- end }}
{{- end }}

{{- define "lockstep.databaseSecret" -}}
{{ .Values.database.existingSecret | default (printf "%s-database" (include "lockstep.name" .)) }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "lockstep.labels" -}}
app.kubernetes.io/name: lockstep
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "lockstep.metadata" -}}
name: {{ include "lockstep.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "lockstep.labels" . | nindent 2 }}
{{- end }}

{{/* Takes (list $ VALUES USER). */}}
{{- define "lockstep.podSettings" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with (index . 1).nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with (index . 1).tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes the component's values. */}}
{{- define "lockstep.containerSettings" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources:
  {{- toYaml .resources | nindent 2 }}
{{- end }}
