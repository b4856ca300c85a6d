# A public network that several clusters can share.
apiVersion: prov.local/v1alpha1
kind: Stack
metadata:
  name: network
spec:
  region: us-east-1
  parameters:
    range: 10.0.0.0/16
    subnets:
      - {name: a, zone: us-east-1a, cidr: 10.0.0.0/20}
      - {name: b, zone: us-east-1b, cidr: 10.0.16.0/20}
    # With the ARN of a bucket here, the VPC's traffic is logged. With a transit gateway's id, it is attached.
    log_bucket: ""
    transit_gateway: ""
  resources:
    vpc:
      kind: aws.vpc
      spec: {cidr: "${parameters.range}", dns_support: true, dns_hostnames: true}
    gateway:
      kind: aws.internet_gateway
      spec: {vpc: "${task.vpc.id}"}
    table:
      kind: aws.route_table
      spec: {vpc: "${task.vpc.id}"}
    routes:
      kind: aws.routes
      spec:
        route_table: ${task.table.id}
        routes: {0.0.0.0/0: "${task.gateway.id}"}
    subnet:
      kind: aws.subnet
      for_each: {subnet: "${parameters.subnets}"}
      spec: {vpc: "${task.vpc.id}", zone: "${subnet.zone}", cidr: "${subnet.cidr}", route_table: "${task.table.id}"}
    s3:
      kind: aws.vpc_endpoint
      spec:
        vpc: ${task.vpc.id}
        service: com.amazonaws.${stack.region}.s3
        endpoint_type: Gateway
        route_tables: ["${task.table.id}"]
    flow_log:
      kind: aws.flow_log
      when: ${parameters.log_bucket}
      spec: {vpc: "${task.vpc.id}", bucket: "${parameters.log_bucket}", traffic_type: ALL}
    attachment:
      kind: aws.transit_attachment
      when: ${parameters.transit_gateway}
      spec:
        vpc: ${task.vpc.id}
        transit_gateway: ${parameters.transit_gateway}
        subnets: ${[task.subnet[subnet.name].id for subnet in parameters.subnets]}
  outputs:
    vpc: ${task.vpc.id}
    subnets: "${{subnet.name: task.subnet[subnet.name].id for subnet in parameters.subnets}}"
