# Three nodes of one pool. Only node-a has reported its attach limit:
# node-b has no CSINode yet, and node-c's does not list the EBS driver yet.
# The annotations tell `berth sandbox` each node's true limit, and when its driver registers.
---
apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels: {pool: general, kubernetes.io/hostname: node-a, topology.kubernetes.io/zone: us-east-1a}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
  annotations: {sandbox.berth.dev/csi-drivers: ebs.csi.aws.com=25, sandbox.berth.dev/driver-delay: 2m}
  labels: {pool: general, kubernetes.io/hostname: node-b, topology.kubernetes.io/zone: us-east-1a}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: node-c
  annotations: {sandbox.berth.dev/csi-drivers: ebs.csi.aws.com=25, sandbox.berth.dev/driver-delay: 2m}
  labels: {pool: general, kubernetes.io/hostname: node-c, topology.kubernetes.io/zone: us-east-1a}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: node-a}
spec:
  drivers:
    - {name: ebs.csi.aws.com, nodeID: node-a, allocatable: {count: 25}}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: node-c}
spec: {drivers: []}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: gp3
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
