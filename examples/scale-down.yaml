# Three nodes for a load that two can carry. One of them has a pod that must not be moved.
apiVersion: berth.dev/v1alpha1
kind: NodeGroup
metadata: {name: general}
spec: {nodeSelector: {matchLabels: {pool: general}}, maxSize: 10, pricePerHour: 0.192}
---
apiVersion: v1
kind: NodeList
items:
  - {metadata: {name: node-a, labels: {pool: general}}, status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}}
  - {metadata: {name: node-b, labels: {pool: general}}, status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}}
  - {metadata: {name: node-c, labels: {pool: general}}, status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}}
---
apiVersion: v1
kind: PodList
items:
  - metadata: {name: web-1, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]}
    spec: {nodeName: node-a, containers: [{name: web, image: "nginx:1.29", resources: {requests: {cpu: "2"}}}]}
  - metadata: {name: web-2, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]}
    spec: {nodeName: node-b, containers: [{name: web, image: "nginx:1.29", resources: {requests: {cpu: "2"}}}]}
  - metadata: {name: debug}
    spec: {nodeName: node-c, containers: [{name: debug, image: "busybox:1.37", resources: {requests: {cpu: "1"}}}]}
