# Lets the pool grow. With no template, a new node is a copy of node-a, attach limit included.
apiVersion: berth.dev/v1alpha1
kind: NodeGroup
metadata: {name: general}
spec:
  nodeSelector: {matchLabels: {pool: general}}
  maxSize: 10
  pricePerHour: 0.384
