{{- /* A template, not in crds/, so that an upgrade updates it. It is kept, since deleting it deletes every run. */}}
{{- if .Values.crd.install }}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $keep := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{ merge $crd $keep | toYaml }}
{{- end }}
