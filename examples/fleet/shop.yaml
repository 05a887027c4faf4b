# A database, which a composition would usually make, and a workload that names only its Secret.
apiVersion: rds.aws.m.upbound.io/v1beta1
kind: Instance
metadata: {name: orders, namespace: team-a}
spec:
  forProvider: {region: eu-central-1}
  writeConnectionSecretToRef: {name: orders-conn}
---
apiVersion: berth.dev/v1alpha1
kind: FleetWorkload
metadata: {name: shop, namespace: team-a}
spec:
  policyName: standard
  replicas: 2
  uses: [{name: orders, secretRef: {name: orders-conn}}]
  manifests:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: "${instance.name}"}
      spec:
        selector: {matchLabels: {app: "${instance.name}"}}
        template:
          metadata: {labels: {app: "${instance.name}"}}
          spec:
            containers:
              - name: shop
                image: "nginx:1.29"
                env: [{name: CURRENCY, value: "${values.currency}"}]
                envFrom: [{secretRef: {name: orders-conn}}]
                resources: {requests: {cpu: 500m, memory: 256Mi}}
