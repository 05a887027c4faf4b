# A full node. One pod preempts, one gets a new node, and the others wait, each for another reason.
apiVersion: berth.dev/v1alpha1
kind: NodeGroup
metadata: {name: general}
spec: {nodeSelector: {matchLabels: {pool: general}}, maxSize: 2, pricePerHour: 0.2}
---
apiVersion: v1
kind: Node
metadata:
  name: full
  labels: {pool: general, node.kubernetes.io/instance-type: m5.xlarge, topology.kubernetes.io/zone: a}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata: {name: reserved}
spec: {taints: [{key: dedicated, value: batch, effect: NoSchedule}]}
status: {allocatable: {cpu: "1", memory: 16Gi, pods: "110"}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 1000
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: filler}
spec: {selector: {matchLabels: {app: filler}}, minAvailable: 1}
---
apiVersion: v1
kind: PodList
items:
  - metadata: {name: filler, labels: {app: filler}}
    spec: {nodeName: full, containers: [{name: main, image: app, resources: {requests: {cpu: "4"}}}]}
    status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
  - metadata: {name: too-big}
    spec: {nodeName: reserved, containers: [{name: main, image: app, resources: {requests: {cpu: "2"}}}]}
  - metadata: {name: urgent}
    spec:
      priorityClassName: high
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [full]}]}]
      containers: [{name: main, image: app, resources: {requests: {cpu: "3"}}}]
  - metadata: {name: plain}
    spec: {containers: [{name: main, image: app, resources: {limits: {cpu: "3", memory: 1Gi}}}]}
  - metadata: {name: huge}
    spec: {containers: [{name: main, image: app, resources: {requests: {cpu: "64"}}}]}
  - metadata: {name: lost}
    spec:
      containers: [{name: main, image: app}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: absent}}]
  - metadata: {name: gated, annotations: {berth.dev/share-burstable-limits: "true"}}
    spec:
      schedulingGates: [{name: example.com/quota}]
      initContainers:
        - {name: setup, image: app}
        - {name: proxy, image: app, restartPolicy: Always, resources: {limits: {memory: 64Mi}}}
      containers: [{name: main, image: app}]
