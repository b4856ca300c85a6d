# Helm charts. The control plane renders a `prov/v1 Chart` document with the release of helm that the document names.
let:
  helm_version: v4.2.0
  # A model adds `release`, `namespace`, `values` as JSON text, and either `source` or `files`.
  chart_document:
    apiVersion: prov/v1
    kind: Chart
    helm: >-
      ${{architecture: {'url': '${mirror or 'https://get.helm.sh'}/${path}', 'sha256': checksums[path]}
        for architecture in unique([g.architecture for g in slots])
        for path in ['helm-${helm_version}-linux-${architecture}.tar.gz']}}

  # `pull` is what the control plane gives `helm pull` when there is no mirror, or the mirror lacks the chart.
  chart_addons: >-
    ${{'chart-' + release: yaml(chart_document + {'release': release, 'namespace': chart.namespace, 'values': chart.valuesText,
        'source': {'url': chart.mirrorUrl, 'pull': chart.pullArguments, 'sha256': chart.checksum}})
      for release in cluster.prov.charts for chart in [cluster.prov.charts[release]]}}
