# What ExternalDNS needs of Route 53. The iam phase reads no zone, so a zone that is not named by its id is held by the
# names of its records.
let:
  external_dns_suffix: ${join([label for label in split(cluster.dnsZone or cluster.name, '.') if label], '.')}
  cloud_external_dns_arguments:
    - --provider=aws
    - "--aws-zone-type=${private_dns ? 'private' : 'public'}"
    - {when: "${not dns_zone_is_id}", item: "--domain-filter=${external_dns_suffix}"}
    - {when: "${not cluster.dnsZone}", item: --aws-zone-match-parent}

  external_dns_zones: "${arn}:route53:::hostedzone/${dns_zone_is_id ? last(split(cluster.dnsZone, '/')) : '*'}"
  external_dns_names:
    Condition:
      ForAllValues:StringLike:
        route53:ChangeResourceRecordSetsNormalizedRecordNames: ["${external_dns_suffix}", "*.${external_dns_suffix}"]
  external_dns_accounts:
    - when: ${cluster.externalDns}
      item:
        name: external-dns
        rights:
          - {Effect: Allow, Action: "route53:ListHostedZones", Resource: "*"}
          - {Effect: Allow, Action: [route53:ListResourceRecordSets, route53:ListTagsForResources], Resource: "${external_dns_zones}"}
          - >-
            ${{'Effect': 'Allow', 'Action': 'route53:ChangeResourceRecordSets', 'Resource': external_dns_zones}
              + (dns_zone_is_id ? {} : external_dns_names)}
