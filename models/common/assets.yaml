# What `prov get assets` lists. It finds the addons' files and images in their documents.
let:
  control_plane_images: >-
    ${['registry.k8s.io/${part}:v${cluster.kubernetesVersion}'
      for part in ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler']
        + (get(cluster.kubeProxy, 'enabled', true) ? ['kube-proxy'] : [])]}
  hook_images: ${[h.execContainer.image for g in members for h in hooks[g.name] if h.execContainer and not h.disabled]}

  assets:
    files: >-
      ${[file for g in members for file in programs[g.name] + systems[g.name].aptKeys] + unpinned_downloads}
    images: ${control_plane_images + [pause_image] + hook_images}
    addons: ${addons}
