# Six nodes and three apps. The budget of `legacy` allows nothing, which stalls an updater that does not look ahead.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: a1, labels: {topology.kubernetes.io/zone: a}}
    status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: a2, labels: {topology.kubernetes.io/zone: a}}
    status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: b1, labels: {topology.kubernetes.io/zone: b}}
    status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: b2, labels: {topology.kubernetes.io/zone: b}}
    status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: c1, labels: {topology.kubernetes.io/zone: c}}
    status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: c2, labels: {topology.kubernetes.io/zone: c}}
    status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: api}
    spec:
      replicas: 12
      selector: {matchLabels: {app: api}}
      template:
        metadata: {labels: {app: api}}
        spec: {containers: [{name: api, image: example.com/api, resources: {requests: {cpu: "1"}}}]}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: api}
    spec: {selector: {matchLabels: {app: api}}, maxUnavailable: 25%}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: cache}
    spec:
      replicas: 3
      selector: {matchLabels: {app: cache}}
      template:
        metadata: {labels: {app: cache}}
        spec: {containers: [{name: cache, image: example.com/cache, resources: {requests: {cpu: "1"}}}]}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: cache}
    spec: {selector: {matchLabels: {app: cache}}, maxUnavailable: 1}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: legacy}
    spec:
      replicas: 1
      selector: {matchLabels: {app: legacy}}
      template:
        metadata: {labels: {app: legacy}}
        spec: {containers: [{name: legacy, image: example.com/legacy, resources: {requests: {cpu: "1"}}}]}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: legacy}
    spec: {selector: {matchLabels: {app: legacy}}, minAvailable: 1}
