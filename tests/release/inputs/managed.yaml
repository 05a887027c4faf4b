# A ROSA HCP pool with emptyDir data and a budget that allows nothing, and a group that must grow to be drained.
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: a, labels: {hypershift.openshift.io/nodePool: workers}}
    status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
  - metadata: {name: b, labels: {hypershift.openshift.io/nodePool: workers}}
    status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
  - metadata: {name: c, labels: {pool: tight}}
    status: {allocatable: {cpu: "16", memory: 16Gi, pods: "110"}}
---
apiVersion: berth.dev/v1alpha1
kind: NodeGroup
metadata: {name: tight}
spec: {nodeSelector: {matchLabels: {pool: tight}}, maxSize: 3}
---
apiVersion: apps/v1
kind: DeploymentList
items:
  - metadata: {name: cache}
    spec:
      replicas: 2
      selector: {matchLabels: {app: cache}}
      template:
        metadata: {labels: {app: cache}}
        spec:
          containers: [{name: main, image: app, resources: {requests: {cpu: "1"}}}]
          volumes: [{name: scratch, emptyDir: {}}]
  - metadata: {name: large}
    spec:
      selector: {matchLabels: {app: large}}
      template:
        metadata: {labels: {app: large}}
        spec: {containers: [{name: main, image: app, resources: {requests: {cpu: "12"}}}]}
  - metadata: {name: single}
    spec:
      selector: {matchLabels: {app: single}}
      template:
        metadata: {labels: {app: single}}
        spec: {nodeSelector: {hypershift.openshift.io/nodePool: workers}, containers: [{name: main, image: app}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: single}
spec: {selector: {matchLabels: {app: single}}, minAvailable: 1}
