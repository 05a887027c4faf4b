# A pool with no nodes, and 100 pods with a disk each.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: general
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "10"
    capacity.cluster-autoscaler.kubernetes.io/cpu: "16"
    capacity.cluster-autoscaler.kubernetes.io/memory: 64Gi
    capacity.cluster-autoscaler.kubernetes.io/csi-driver: ebs.csi.aws.com=25
spec:
  clusterName: example
  replicas: 0
  selector: {matchLabels: {pool: general}}
  template:
    metadata: {labels: {pool: general}}
    spec:
      clusterName: example
      failureDomain: us-east-1a
      bootstrap: {dataSecretName: general}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSMachineTemplate, name: general}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: gp3}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 100
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      schedulerName: berth
      containers:
        - {name: db, image: "postgres:17", resources: {requests: {cpu: 100m, memory: 256Mi}}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {storageClassName: gp3, accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
